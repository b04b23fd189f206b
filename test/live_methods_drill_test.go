//go:build live

package test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// withOtherDatabases describes one VM with MariaDB, MongoDB, and a service that is dumped by a command.
func (l *lab) withOtherDatabases(password string) {
	l.vm("edge", 10)
	l.write("secrets.env", "DB_PASSWORD='"+password+"'\n")
	l.write("manifests/edge/databases.toml", fmt.Sprintf(`[[service]]
name = "maria"
image = "%[1]s/mariadb:10.11"
placement.node = "edge"
port = 3306
resources.memory = "512Mi"
volume.path = "/var/lib/mysql"
backup.method = "mariadb"
env.MARIADB_ROOT_PASSWORD = "${secrets.DB_PASSWORD}"
env.MARIADB_PASSWORD = "${secrets.DB_PASSWORD}"
env.MARIADB_USER = "shop"
env.MARIADB_DATABASE = "shop"

[[service]]
name = "mongo"
image = "%[1]s/mongo:8"
placement.node = "edge"
port = 27017
resources.memory = "512Mi"
volume.path = "/data/db"
backup.method = "mongodb"
env.MONGO_INITDB_ROOT_USERNAME = "root"
env.MONGO_INITDB_ROOT_PASSWORD = "${secrets.DB_PASSWORD}"

[[service]]
name = "plain"
image = "%[1]s/postgres:15"
placement.node = "edge"
cmd = ["sleep", "infinity"]
resources.memory = "64Mi"
volume.path = "/data"
mounts = ["/srv/beside:/beside"]
backup = { method = "command", dump = "tar -C /data -cf - .", load = ["tar", "-C", "/data", "-xf", "-"], paths = ["/beside"] }
`, os.Getenv("LAB_REGISTRY")))
}

// Each of these signs in with the password that its service has in the tree.

func (l *lab) maria(query string) string {
	const client = `docker exec -i orca-maria sh -c 'MYSQL_PWD=$MARIADB_PASSWORD mariadb -h 127.0.0.1 -u shop -Ns shop' 2>&1`
	return l.on("edge", "echo \""+query+"\" | "+client+" || true")
}

func (l *lab) mongo(tool, input string) string {
	const flags = `--quiet -u root -p "$MONGO_INITDB_ROOT_PASSWORD" --authenticationDatabase admin -d shop -c rows`
	return l.on("edge", "echo '"+input+"' | docker exec -i orca-mongo sh -c '"+tool+" "+flags+"' 2>&1 || echo failed")
}

func TestDrillMethods(t *testing.T) {
	t.Parallel()
	l := newLab(t, "methods", 96)
	l.withOtherDatabases(`canary "odd" \ $password`)
	l.withBackups("0 0 1 1 *")
	l.apply()
	const document = `{"_id":1,"word":"grün"}`
	l.eventually("MariaDB", "1", func() string { return l.maria("select 1") })
	l.equal(l.maria("create table t as select seq, unhex(md5(seq)) as word from seq_1_to_5000; create view v as select * from t"), "")
	l.eventually("MongoDB", "", func() string { return l.mongo("mongoimport", document) })
	l.plant("edge", volumeOf("plain"))
	l.plant("edge", "/srv/beside")
	all := func(l *lab) string {
		return strings.Join([]string{
			l.maria("select count(*), sum(crc32(word)) from v; show tables"), l.mongo("mongoexport", ""),
			l.inventory("edge", volumeOf("plain")), l.inventory("edge", "/srv/beside"),
		}, "\n")
	}
	saved := all(l)
	if !strings.HasPrefix(saved, "5000\t") || !strings.Contains(saved, document) {
		t.Fatalf("the databases have %s", saved)
	}
	l.expect(l.backup("now"), 0)
	l.expect(l.backup("check"), 0, "backup/maria: snapshot", "backup/mongo: snapshot", "backup/plain: snapshot")

	l.step("each is restored")
	l.equal(l.maria("drop table t; create table later (n int)")+l.mongo("mongoimport", `{"_id":2}`), "")
	l.on("edge", "rm /srv/beside/link; touch "+volumeOf("plain")+"/later")
	restore := []string{"maria", "mongo", "plain", "--yes"}
	for _, service := range restore[:3] {
		restore = append(restore, "--allow-destroy=service/"+service)
	}
	l.expect(l.orca("restore", restore...), 0)
	l.eventually("the data", saved, func() string { return all(l) })

	l.step("and fills an environment with other passwords")
	stage := newLab(t, "methods2", 97)
	stage.withOtherDatabases("canary-stage-password")
	stage.withSource(l)
	stage.apply()
	stage.expect(stage.orca("restore", append(restore, "--from=source")...), 0)
	stage.eventually("the data", saved, func() string { return all(stage) })
	stage.destroy()
	l.destroy()
}
