//go:build live

package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"al.essio.dev/pkg/shellescape"
)

// withDatabase adds the VMs edge and data, and a real PostgreSQL on the second.
func (l *lab) withDatabase(keys ...string) {
	l.vm("edge", 10)
	l.vm("data", 20)
	l.write("secrets.env", "DB_PASSWORD=canary-db-password\n")
	l.postgres("data", "db", keys...)
}

func (l *lab) postgres(vm, name string, keys ...string) {
	l.write("manifests/"+vm+"/"+name+".toml", fmt.Sprintf(`name = %q
image = "%s/postgres:15"
placement.node = %q
port = 5432
resources.memory = "256Mi"
volume.path = "/var/lib/postgresql/data"
env.POSTGRES_PASSWORD = "${secrets.DB_PASSWORD}"
%s
`, name, os.Getenv("LAB_REGISTRY"), vm, strings.Join(keys, "\n")))
}

// sql asks the PostgreSQL of a service, past orca.
func (l *lab) sql(vm, service, query string) string {
	l.t.Helper()
	return l.on(vm, fmt.Sprintf(`docker exec orca-%s psql -U postgres -Atc "%s" 2>&1 || true`, service, query))
}

const liveJobs = `[[service]]
name = "api"
image = "%s/postgres:15"
placement.node = "edge"
port = 8080
domain = "api.jobs.test"
depends_on = ["db"]
resources.memory = "128Mi"
cmd = ["sh", "-ec", "gunzip </program.gz >/tmp/program; chmod +x /tmp/program; exec /tmp/program"]
files."/program.gz".source = "program.gz"
env.DATABASE = "postgres://postgres:${secrets.DB_PASSWORD|url}@${service.db.address}/postgres"
env.STEP = "first"

[[job]]
name = "migrate"
from = "api"
before = ["api"]
cmd = ["sh", "-ec", '''
until psql "$DATABASE" -qc 'create table if not exists steps (tag text, step text)'; do sleep 1; done
[ "$STEP" != broken ] || psql "$DATABASE" -c 'alter table nowhere add column n int'
psql "$DATABASE" -qc "insert into steps values ('$TAG', '$STEP')"
[ "$STEP" != slow ] || until psql "$DATABASE" -qc 'select from go_on' 2>/dev/null; do sleep 0.3; done
''']

[[job]]
name = "hangs"
from = "api"
entrypoint = "sh"
cmd = ["-c", "trap 'exit 0' TERM; echo begun; sleep 600 & wait"]
timeout = "3s"
`

const liveNightly = `[[job]]
name = "nightly"
from = "db"
schedule = "* * * * *"
entrypoint = ["sh", "-ec"]
cmd = ['printf %s "$KEY" | sha256sum | cut -c1-64 >>/out/fired; sleep 3']
mounts = ["/var/lib/nightly:/out"]
env.KEY = "${secrets.KEY}"

[[job]]
name = "yearly"
from = "db"
schedule = "0 0 1 1 *"
cmd = ["true"]
`

func TestLiveJobs(t *testing.T) {
	t.Parallel()
	l := newLab(t, "jobs", 87)
	const manifest, key = "manifests/edge/api.toml", "canary-line-one 'quoted' $HOME\n\tcanary-line-two\\n\n"
	l.withDatabase()
	l.service("edge", "web", "1", `domain = "web.`+l.zone+`"`, `depends_on = ["db"]`)
	l.write("program.gz", l.finish(exec.Command("gzip", "-c", "../bin/lab-app")).stdout)
	l.write(manifest, fmt.Sprintf(liveJobs, os.Getenv("LAB_REGISTRY")))
	l.write("manifests/data/nightly.toml", liveNightly)
	l.write("secrets.env", l.read("secrets.env")+`KEY="canary-line-one 'quoted' \$HOME\n`+"\t"+`canary-line-two\\n\n"`+"\n")
	steps := func() string { return l.sql("data", "db", "select string_agg(tag || '/' || step, ' ') from steps") }

	l.step("the first migration runs before its service, and a new image's once")
	l.apply()
	l.serves("api/", "15")
	l.replace(manifest, "postgres:15", "postgres:15-b")
	r := l.apply()
	if job, service := strings.Index(r.stderr, "job/migrate: succeeded"), strings.Index(r.stderr, "service/api: "); job < 0 ||
		service < job {
		t.Fatalf("the job did not end before its service began:\n%s", r)
	}
	l.apply()
	l.equal(steps(), "15/first 15-b/first")
	l.serves("api/", "15-b")

	l.step("a failing one leaves the old version serving")
	container := l.on("edge", "docker inspect -f '{{.Id}}' orca-api")
	l.replace(manifest, `"first"`, `"broken"`)
	l.expect(l.orca("apply", "--yes"), 1, `relation "nowhere" does not exist`, "it waits for job/migrate")
	l.equal(l.on("edge", "docker inspect -f '{{.Id}}' orca-api"), container)
	l.serves("api/env/STEP", "first")
	l.expect(l.orca("logs", "migrate"), 0, `relation "nowhere" does not exist`)
	l.expect(l.orca("status", "--check"), 1, "job/migrate")

	l.step("orca is killed during a migration")
	l.replace(manifest, `STEP = "broken"`, `STEP = "slow"`)
	killed := l.command("apply", "--env=prod", "--yes")
	l.check(killed.Start())
	l.eventually("the rows", "15/first 15-b/first 15-b/slow", steps)
	l.check(killed.Process.Kill())
	_ = killed.Wait()
	var output lockedBuffer
	next := l.command("apply", "--env=prod", "--yes")
	next.Stdout, next.Stderr = &output, &output
	l.check(next.Start())
	l.eventually("the next apply waits", "true",
		func() string { return fmt.Sprint(strings.Contains(output.String(), "waiting for the run")) })
	l.serves("api/env/STEP", "first")
	l.sql("data", "db", "create table go_on ()")
	if err := next.Wait(); err != nil {
		t.Fatalf("%v\n%s", err, &output)
	}
	l.equal(steps(), "15/first 15-b/first 15-b/slow")
	l.serves("api/env/STEP", "slow")
	l.expect(l.orca("plan", "--detailed-exitcode"), 0)

	l.step("by hand")
	l.expect(l.orca("run", "hangs"), 124, "begun", "timeout of 3s")
	l.equal(l.on("edge", "docker inspect -f '{{.State.Running}}' job.hangs"), "false")
	r = l.orca("run", "db", "--", "sh", "-c", `cat "$PGDATA/PG_VERSION"; echo "$POSTGRES_PASSWORD" >&2; exit 7`)
	l.expect(r, 7)
	if r.stdout != "15\n" || r.stderr == "" || strings.Contains(r.stderr, "canary") {
		t.Fatalf("a command in a new container gave %q and %q", r.stdout, r.stderr)
	}
	l.equal(l.on("data", "ls /var/lib/orca-tree/.tasks | xargs; docker ps -aq -f name=job._"), "job.nightly job.yearly")

	l.step("a new schedule does not fire for a time that has passed")
	l.on("data", "touch -d '2 days ago' /var/lib/systemd/timers/stamp-orca-job.yearly.timer")
	hour := (time.Now().UTC().Hour() + 22) % 24
	l.replace("manifests/data/nightly.toml", "0 0 1 1 *", fmt.Sprintf("0 %d * * *", hour))
	l.replace(manifest, "sleep 600", "sleep 0")
	l.apply()
	l.expect(l.orca("run", "hangs"), 0)
	l.equal(l.on("data", "ls /var/lib/orca-tree/.tasks/job.yearly"), "run")

	checkOnCall(l)

	l.step("the schedule fires after a reboot, with a secret that is whole and on no command line")
	l.on("data", "rm /var/lib/nightly/fired") // so it has fired before
	l.reboot("data")
	// The brackets keep the watcher from finding its own command line.
	watch := `until cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac 'canary[-]line'; [ -s /var/lib/nightly/fired ]; do :; done | sort -u`
	l.on("data", "rm -f /var/lib/nightly/fired")
	l.equal(l.on("data", "timeout 150 sh -c "+shellescape.Quote(watch)), "0")
	l.equal(l.on("data", "head -1 /var/lib/nightly/fired"), fmt.Sprintf("%x", sha256.Sum256([]byte(key))))
	l.equal(l.on("data", "journalctl | grep -c canary-line; grep -rl canary-line /etc/systemd || true"), "0")
	l.expect(l.orca("status"), 0, "nightly", "* * * * * UTC")

	l.step("jobs that leave the tree leave the VM")
	l.remove("manifests/data/nightly.toml")
	l.apply()
	l.equal(l.on("data", "ls /var/lib/orca-tree/.tasks /etc/systemd/system | grep -c 'job[.]'; docker ps -aq -f name=job."), "0")
	l.destroy()
}
