//go:build live

package test

import (
	"os/exec"
	"path/filepath"
	"testing"
)

// firstRelease is the commit that wrote version 1 of every stored format.
const firstRelease = "7b3308a"

// TestDrillUpgrade lets this orca take over what the first release has made.
func TestDrillUpgrade(t *testing.T) {
	t.Parallel()
	l := newLab(t, "upgrade", 85)
	source := t.TempDir()
	l.tool("sh", "-ec", `git -C .. archive "$0" | tar -x -C "$1"; cd "$1"; go build ./cmd/orca`, firstRelease, source)
	released := func(args ...string) {
		t.Helper()
		cmd := exec.Command(filepath.Join(source, "orca"), append(args, "--env=prod", "--yes")...)
		cmd.Dir, cmd.Env = l.dir, l.command().Env
		l.expect(l.finish(cmd), 0)
	}
	l.vm("edge", 10, `volumes.data = { size_gb = 2, mount = "/var/lib/docker" }`)
	l.vm("back", 20)
	l.service("edge", "web", "1", `domain = "www.upgrade.test"`, "replicas = 2")
	l.service("edge", "db", "1", `volume.path = "/data"`, "replicas = 2")
	l.service("back", "api", "1", `domain = "api.upgrade.test"`)
	released("apply")
	l.service("edge", "db", "1", `volume.path = "/data"`)
	released("apply", "--allow-destroy=service/db")

	running := func() string {
		return l.on("edge", "docker ps -q") + l.on("back", "docker ps -q") + l.controllerStart()
	}
	before := running()
	l.expect(l.apply(), 0, "its certificates are to come back", "it takes few connections", "it runs on the volume orca-db-0-data")
	l.equal(running(), before)

	l.service("edge", "db", "2", `volume.path = "/data"`)
	l.expect(l.orca("apply", "--yes"), 1, "--allow-destroy service/db")
	l.apply("--allow-destroy=service/db")
	l.reboot("edge")
	l.serves("www/", "1")
	l.serves("api/", "1")
	l.destroy()
}
