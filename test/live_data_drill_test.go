//go:build live

package test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/store"
)

func (l *lab) repository() string {
	return regexp.MustCompile(`url = "(s3://.*)"`).FindStringSubmatch(l.read(liveOverlay))[1] + "/" + l.cluster
}

// restic runs restic alone, as the manual does.
func (l *lab) restic(args ...string) string {
	l.t.Helper()
	cmd := exec.Command(os.Getenv("LAB_RESTIC"), append([]string{"--no-cache", "--retry-lock=2m"}, args...)...)
	cmd.Env = []string{
		"RESTIC_REPOSITORY=s3:" + os.Getenv("LAB_S3_ENDPOINT") + strings.TrimPrefix(l.repository(), "s3:/"),
		"RESTIC_PASSWORD=canary backup $password",
		"AWS_ACCESS_KEY_ID=" + os.Getenv("LAB_S3_ACCESS_KEY"), "AWS_SECRET_ACCESS_KEY=" + os.Getenv("LAB_S3_SECRET_KEY"),
	}
	r := l.finish(cmd)
	l.expect(r, 0)
	return r.stdout
}

func (l *lab) bucket() store.Store {
	return store.NewS3(l.repository(), store.S3Config{
		Endpoint: os.Getenv("LAB_S3_ENDPOINT"), AccessKey: os.Getenv("LAB_S3_ACCESS_KEY"),
		SecretKey: secret.New(os.Getenv("LAB_S3_SECRET_KEY")),
		Transport: new(http.Transport),
	})
}

// withSource adds the environment "source", which has the backups of another lab.
func (l *lab) withSource(other *lab) {
	_, table, _ := strings.Cut(other.read(liveOverlay), "[backup]")
	l.write("source.env", other.read("secrets.env"))
	l.write("overlays/source/overlay.toml",
		fmt.Sprintf("[env]\ncluster = %q\n[ssh]\n[secrets]\nfile = \"source.env\"\n[backup]%s", other.cluster, table))
}

// killAt runs a command, and kills it a while after it has printed some words. It reports whether it has.
func (l *lab) killAt(words string, after time.Duration, command string, args ...string) bool {
	l.t.Helper()
	cmd := l.command(append([]string{command, "--env=prod", "--yes"}, args...)...)
	stderr, err := cmd.StderrPipe()
	l.check(err)
	l.check(cmd.Start())
	defer func() { _ = cmd.Wait() }()
	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if said = append(said, lines.Text()); strings.Contains(lines.Text(), words) {
			time.Sleep(after)
			return cmd.Process.Kill() == nil
		}
	}
	l.test.Logf("it never said %q:\n%s", words, strings.Join(said, "\n"))
	return false
}

// Promise 12: what goes wrong is said, stops no service, and costs no snapshot.
func TestDrillBackupFaults(t *testing.T) {
	t.Parallel()
	l := newLab(t, "faults", 91)
	l.withDatabase(`backup = { method = "postgres", keep.last = 1 }`)
	l.vm("data", 20, `volumes.small = { size_gb = 1, mount = "/srv/small" }`)
	l.service("data", "files", "1", `mounts = ["/srv/small:/small"]`, `backup.paths = ["/small"]`)
	l.service("data", "blank", "1", `volume.path = "/data"`)
	l.service("edge", "notes", "1", `volume.path = "/data"`, `backup.method = "stopped"`, `domain = "notes.`+l.zone+`"`)
	l.withBackups("0 0 1 1 *")
	l.apply()
	rows := l.writeRows("data", "db")
	l.plant("data", "/srv/small")
	l.plant("edge", volumeOf("notes"))
	l.on("data", "head -c 60000000 /dev/urandom >/srv/small/big")
	planted := l.inventory("data", "/srv/small")
	l.expect(l.backup("now"), 0)
	l.serves("notes/", "1")
	good, running := l.snapshots("db")[0].ID, l.startedAt("edge", "data")
	unharmed := func() {
		t.Helper()
		l.equal(l.startedAt("edge", "data"), running)
		l.equal(fmt.Sprint(len(l.snapshots("db")), " ", l.snapshots("db")[0].ID), "1 "+good)
		l.equal(l.inventory("data", "/srv/small"), planted)
	}
	l.expect(l.backup("check", "blank"), 1, "is empty")
	if dump := l.restic("dump", "--host=db", "--tag=good", "latest", "/dump"); !strings.Contains(dump, "CREATE TABLE public.rows") {
		t.Fatalf("restic alone gives %.200q", dump)
	}

	l.step("a failing dump")
	l.sql("data", "db", "create database broken")
	const oid = `$(docker exec orca-db psql -U postgres -Atc "select oid from pg_database where datname = 'broken'")`
	l.on("data", "rm -r "+volumeOf("db")+"/base/"+oid)
	l.expect(l.backup("now", "db"), 1, "the dump has failed", "broken")
	l.expect(l.orca("status", "--check"), 1, "backup/db is unhealthy: its last run failed with status 1: the dump has failed")
	unharmed()
	l.sql("data", "db", "drop database broken")

	l.step("a wrong password")
	secrets := l.read("secrets.env")
	l.replace("secrets.env", "canary backup", "wrong backup")
	l.expect(l.orca("apply", "--yes"), 1, "the password does not open the backups")
	l.expect(l.orca("restore", "db", "--yes", "--allow-destroy=service/db"), 1, "the password does not open the backups")
	l.write("secrets.env", secrets)
	l.on("edge", "sed -i 's/canary backup/wrong backup/' /var/lib/orca-tree/.tasks/backup.notes/run")
	l.expect(l.backup("now", "notes"), 1, "the password does not open the repository")
	l.apply()
	unharmed()

	l.step("a bucket that cannot be reached")
	_, port, _ := strings.Cut(strings.TrimPrefix(os.Getenv("LAB_S3_ENDPOINT"), "http://"), ":")
	l.on("edge", "iptables -I OUTPUT -p tcp --dport "+port+" -j DROP")
	l.expect(l.backup("now", "notes"), 1, "the bucket cannot be reached")
	l.on("edge", "iptables -D OUTPUT -p tcp --dport "+port+" -j DROP")
	unharmed()

	l.step("a full disk")
	l.on("data", "fallocate -l $(($(stat -f -c '%a * %S' /srv/small) - 20000000)) /srv/small/.orca-data-ballast")
	l.expect(l.orca("restore", "files", "--yes", "--allow-destroy=service/files"), 1, "has no room for /srv/small")
	l.on("data", "rm /srv/small/.orca-data-ballast")
	const task = "/var/lib/orca-tree/.tasks/backup.db"
	l.on("data", "cp -a "+task+" /tmp/task; mount -t tmpfs -o size=1m,mode=700 full "+task+"; cp -a /tmp/task/* "+task+
		"; head -c 2000000 /dev/zero >"+task+"/ballast; true")
	l.expect(l.backup("now", "db"), 1, "full disk")
	l.on("data", "umount "+task)
	unharmed()

	l.step("a folder that is a mount point is restored in place")
	l.on("data", "rm -r '/srv/small/a dir'; echo extra >/srv/small/extra")
	l.expect(l.orca("restore", "files", "--yes", "--allow-destroy=service/files"), 0)
	l.equal(l.inventory("data", "/srv/small"), planted)

	l.step("retention counts good snapshots of one service")
	l.expect(l.backup("now", "db", "_controller"), 0)
	l.equal(fmt.Sprint(len(l.snapshots("db")), len(l.snapshots("notes")), l.snapshots("db")[0].ID == good), "1 1 false")
	l.equal(strings.TrimSpace(l.restic("snapshots", "--json", "--host=db", "--tag=unfinished")), "[]")

	l.step("another environment, with another password, is filled from this one")
	stage := newLab(t, "stage", 92)
	stage.vm("edge", 10)
	stage.write("secrets.env", "DB_PASSWORD=canary-stage-password\n")
	stage.postgres("edge", "db")
	stage.withSource(l)
	stage.apply()
	objects := func() string {
		keys, err := l.bucket().List(context.Background(), "")
		l.check(err)
		return strings.Join(keys, " ")
	}
	before := objects()
	stage.expect(stage.orca("restore", "db", "--from=source", "--yes", "--allow-destroy=service/db"), 0)
	stage.hasRows("edge", "db", rows)
	login := `docker exec orca-db sh -c 'PGPASSWORD=$POSTGRES_PASSWORD psql -h "$HOSTNAME" -U postgres -Atc "select 1"'`
	stage.equal(stage.on("edge", login), "1")
	l.equal(objects(), before)
	stage.destroy()

	l.step("an overdue backup, and a damaged one")
	l.restic("rewrite", "--host=notes", "--forget", "--new-time=2020-01-01 00:00:00")
	l.expect(l.backup("check", "notes"), 1, "it is overdue")
	l.expect(l.orca("status", "--check"), 1, "backup/notes is unhealthy: it is overdue")
	keys, err := l.bucket().List(context.Background(), "data")
	l.check(err)
	for _, key := range keys {
		pack, err := l.bucket().Get(context.Background(), key)
		l.check(err)
		if len(pack.Data) > 100_000 {
			pack.Data[len(pack.Data)/2] ^= 1
			_, err = l.bucket().Put(context.Background(), key, pack.Data, pack.Version)
			l.check(err)
		}
	}
	running = l.startedAt("edge", "data")
	l.expect(l.backup("check", "files"), 1, "does not restore")
	l.expect(l.orca("restore", "files", "--yes", "--allow-destroy=service/files"), 1, "nothing was stopped or changed")
	l.equal(l.startedAt("edge", "data"), running)
	l.equal(l.inventory("data", "/srv/small"), planted)
	l.destroy()
}

// Promise 13. After each kill the next apply has no flag, and a row is added whenever the database runs.
func TestDrillMovesSurviveKills(t *testing.T) {
	t.Parallel()
	l := newLab(t, "moves", 93)
	l.withDatabase(`backup.method = "postgres"`)
	l.service("edge", "web", "1", `domain = "web.`+l.zone+`"`, `env.DB = "${service.db.address}"`)
	l.withBackups("0 0 1 1 *")
	l.apply()
	vm, name := "data", "db"
	rows := l.writeRows(vm, name)
	settled := func() {
		t.Helper()
		l.apply()
		l.hasRows(vm, name, rows)
		l.sql(vm, name, "insert into rows select max(n) + 1, 'more' from rows")
		rows = l.sql(vm, name, rowsDigest)
		l.equal(l.on(vm, "ls /var/lib/orca-tree/.data; docker volume ls -q | grep -c ^new || true"), "0")
	}
	become := func(toVM, toName string, keys ...string) {
		l.remove("manifests/" + vm + "/" + name + ".toml")
		l.postgres(toVM, toName, append(keys, `backup.method = "postgres"`)...)
		l.replace("manifests/edge/web.toml", "service."+name+".", "service."+toName+".")
		vm, name = toVM, toName
	}
	type moment struct {
		words string
		after time.Duration
	}
	for _, at := range []moment{{"fetching", 2 * time.Second}, {"stopping", 0}, {"saving what", time.Second}, {"starting", 0}} {
		l.step("a restore is killed at: " + at.words)
		l.expect(l.backup("now", name), 0)
		if !l.killAt(at.words, at.after, "restore", name, "--allow-destroy=service/"+name) {
			t.Fatal("orca was not killed")
		}
		settled()
	}
	for i, at := range []moment{
		{"stopping", 0}, {"copying", 100 * time.Millisecond}, {"checking the copy", 0}, {"checking the copy", 600 * time.Millisecond},
		{"data/%s: updated", 0}, {"service/%s: ", 700 * time.Millisecond}, {"service/%s: waiting", 0},
	} {
		l.step("a move and a rename are killed at: " + at.words)
		become(map[string]string{"data": "edge", "edge": "data"}[vm], name)
		killed := l.killAt(strings.Replace(at.words, "%s", name, 1), at.after, "apply", "--keep-data=service/"+name)
		settled()
		become(vm, fmt.Sprint("db", i), fmt.Sprintf("renamed_from = %q", name))
		if !l.killAt(strings.Replace(at.words, "%s", name, 1), at.after, "apply") || !killed {
			t.Fatal("orca was not killed")
		}
		settled()
	}
	l.destroy()
}

func TestDrillDataOutlivesItsServerAndItsVersion(t *testing.T) {
	t.Parallel()
	l := newLab(t, "rebuilds", 94)
	l.withDatabase(`backup.method = "postgres"`)
	l.service("edge", "notes", "1", `volume.path = "/data"`, `domain = "notes.`+l.zone+`"`)
	l.withBackups("0 0 1 1 *")
	l.apply()
	rows := l.writeRows("data", "db")
	l.plant("edge", volumeOf("notes"))
	planted := l.inventory("edge", volumeOf("notes"))

	l.step("an agent is rebuilt, and the apply is killed when its server has gone")
	if !l.killAt("vm/data: building", 0, "apply", "--replace=vm/data", "--allow-destroy=vm/data", "--keep-data=service/db") {
		t.Fatal("orca was not killed")
	}
	l.eventually("the next apply", "0", func() string { return fmt.Sprint(l.orca("apply", "--yes").status) }) // the server is still booting
	l.hasRows("data", "db", rows)

	l.step("another volume.path, and then the master is rebuilt")
	l.replace("manifests/edge/notes.toml", `"/data"`, `"/srv"`)
	l.apply("--keep-data=service/notes")
	l.serves("notes/file/srv/.hidden", "y\n")
	l.apply("--replace=vm/edge", "--allow-destroy=vm/edge", "--keep-data=service/notes")
	l.equal(l.inventory("edge", volumeOf("notes")), planted)
	l.hasRows("data", "db", rows)

	l.step("a new major version")
	l.replace("manifests/data/db.toml", "postgres:15", "postgres:"+nextPostgres)
	l.expect(l.orca("plan"), 0, "may not start on the volume of version 15")
	l.apply("--keep-data=service/db")
	l.hasRows("data", "db", rows)
	l.equal(l.on("data", "cat "+volumeOf("db")+"/PG_VERSION /var/lib/docker/volumes/old.orca-db-data.*/_data/PG_VERSION | xargs"),
		nextPostgres+" 15")
	l.destroy()
}

const nextPostgres = "17"
