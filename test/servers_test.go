package test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/guest"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

const (
	serverOverlay = "overlays/prod/overlay.toml"
	dockerVolume  = `volumes.docker = { size_gb = 1, mount = "/var/lib/docker" }`
)

// serverWorld has one VM, a, in a cloud and with SSH.
func serverWorld(t *testing.T, keys ...string) *world {
	t.Parallel()
	w := emptyWorld(t)
	w.write(serverOverlay, fmt.Sprintf(`[env]
cluster = "one"
[ssh]
[controller]
settle = "0s"
version = "v0.3.2"
sha256 = %q
[cloud]
cidr = "10.0.1.0/24"
`, hosts.Checksum()))
	w.describeServer(keys...)
	w.describeService("web")
	w.use("prod")
	return w
}

func (w *world) describeServer(keys ...string) {
	w.write("vms/a.toml", `[vm]
flavor = "m2.small"
image = "Ubuntu Noble 24.04"
private_ip = "10.0.1.10"
public_ip = true
role = "master"
firewall.ssh = { ports = [22], source = ["198.51.100.0/24"] }
`+strings.Join(keys, "\n"))
}

func (w *world) describeService(name string, keys ...string) {
	const format = "name = %q\nimage = \"app:1\"\nplacement.node = \"a\"\nresources.memory = \"64Mi\"\n%s\n"
	w.write("manifests/a/"+name+".toml", fmt.Sprintf(format, name, strings.Join(keys, "\n")))
}

// bootServer builds the server, and leaves it as a run would that was killed then.
func (w *world) bootServer() *hosts.Host {
	w.must("apply", "--yes", "--only=vm")
	w.must("plan")
	return w.controller.Host("a")
}

func TestFilesOfTheImage(t *testing.T) {
	const motd = `files."/etc/motd".content = "ours"`
	w := serverWorld(t, motd)
	w.bootServer()
	w.expect(w.run("plan"), 0, "the server came with such a file")
	w.converge()
	w.must("apply", "--yes", "--replace=vm/a", "--allow-destroy=vm/a")
	host := w.controller.Host("a")

	t.Log("what someone has written since is still in the way")
	host.Write("/etc/notes", "theirs")
	w.describeServer(motd, `files."/etc/notes".content = "ours"`)
	w.expect(w.run("plan"), 1, "/etc/notes exists on a, and was not written by orca")

	w.describeServer()
	w.converge()
	if got := host.Find("/etc/motd"); got != "ours" {
		t.Errorf("after it has left the tree, /etc/motd is %q", got)
	}
}

func TestFailedCloudInit(t *testing.T) {
	w := serverWorld(t)
	host := w.bootServer()
	host.Fail("cloud-init")
	w.expect(w.run("apply", "--yes"), 1, "vm/a: cloud-init has failed", "--exclude vm/a")
	host.FailWith("cloud-init", 2)
	w.must("plan")

	t.Log("a server that has been put to work is not held up")
	host.Fail("cloud-init")
	w.must("apply", "--yes", "--exclude=vm/a")
	w.converge()
	host.Mkdir("/var/lib/orca-tree/.list.json") // which counts as no list
	w.expect(w.run("plan"), 0, "it runs containers, but cloud-init has failed")
}

func TestVolumesOfARunningServer(t *testing.T) {
	w := serverWorld(t, dockerVolume)
	w.converge()
	host := w.controller.Host("a")
	expectMounted := func(want ...string) {
		t.Helper()
		now := host.Mounted()
		if err := host.Reboot(); err != nil || !slices.Equal(now, want) || !slices.Equal(host.Mounted(), want) {
			t.Fatalf("mounted: %q, and after a reboot %q (%v); want %q", now, host.Mounted(), err, want)
		}
	}
	data := func(gb int, path string) string {
		return fmt.Sprintf("volumes.data = { size_gb = %d, mount = %q }", gb, path)
	}

	host.Write("/srv/old", "data")
	w.describeServer(dockerVolume, data(1, "/srv"))
	w.expect(w.run("apply", "--yes"), 1, "it would hide the files that are there", "--only file/a"+guest.ScriptPath)

	w.describeServer(dockerVolume, data(1, "/data"))
	w.describeService("db", `mounts = ["/data/db:/db"]`)
	host.Fail("mount_volume")
	w.expect(w.run("apply", "--yes"), 1, "mounting /data")
	if w.running("db") {
		t.Fatal("db runs without its volume")
	}
	host.Fail("")
	w.converge()
	expectMounted("/data", "/var/lib/docker")
	if plan := w.must("plan").String(); strings.Contains(plan, "Notices") {
		t.Errorf("the plan is\n%s", plan)
	}

	t.Log("a file system that does not grow fails each apply, until it does")
	w.describeServer(dockerVolume, data(2, "/data"))
	host.Fail("grow_volume")
	w.expect(w.run("apply", "--yes"), 1, "file system at /data: 1 GB -> 2 GB", "has not grown to 2 GB")
	w.expect(w.run("apply", "--yes"), 1, "has not grown to 2 GB")
	host.Fail("")
	w.converge()

	w.describeServer(dockerVolume, data(2, "/elsewhere"))
	w.expect(w.run("plan"), 1, "it is mounted at /data")

	t.Log("a volume that has left the tree stays mounted until it is pruned")
	w.describeServer()
	w.must("plan", "--detailed-exitcode")
	w.expect(w.run("plan", "--prune"), 1, "since Docker has its data in /var/lib/docker")
	w.describeServer(dockerVolume)
	prune := []string{"--prune", "--allow-destroy=volume/a/data", "--allow-destroy=service/db"}
	w.expect(w.run("apply", append(prune, "--yes")...), 1, "orca-db still uses /data")
	expectMounted("/data", "/var/lib/docker")
	w.describeService("db")
	w.converge(prune...)
	expectMounted("/var/lib/docker")

	t.Log("an earlier orca has left a pruned volume in the script")
	host.Write(guest.ScriptPath, host.Find(guest.ScriptPath)+"mount_volume 'gone' '/gone'\n")
	w.expect(w.run("plan"), 0, "- mount: /gone")
	w.converge()
	expectMounted("/var/lib/docker")
}

func TestBridgesFitTheNetwork(t *testing.T) {
	w := serverWorld(t, dockerVolume)
	w.converge()
	w.describeService("db", `network = "later"`, "internal = true")
	w.converge("--only=service/db")
	host := w.controller.Host("a")
	if got := fmt.Sprint(host.Bridges()); got != "map[orca-a:1450 orca-internal:1450 orca-later:1450]" {
		t.Errorf("bridges: %s", got)
	}

	t.Log("what an earlier orca has left is a notice, and restarts nothing")
	w.describeService("old", `network = "old"`)
	host.Fail("ip") // so the controller makes the network
	w.converge()
	host.Fail("")
	host.Mkdir("/var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/1")
	w.expect(w.run("plan", "--detailed-exitcode"), 0, "network orca-old has a larger MTU than the VM's 1450", "images are on the root disk")
}

func TestAMirrorHasTheCAOfItsRegistry(t *testing.T) {
	w := serverWorld(t)
	const ca = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	w.write("ca.pem", ca)
	w.write(serverOverlay, w.read(serverOverlay)+`[registry]
"r.test" = { ca = "ca.pem", mirror = "https://m.test:8443/v2" }
"docker.io" = { ca = "ca.pem", mirror = "https://m.test:8443" }
"plain.test" = { mirror = "https://other.test" }
`)
	w.converge()
	for name, want := range map[string]string{
		"m.test:8443/ca.crt":    ca,
		"plain.test/hosts.toml": "[host.\"https://other.test\"]\ncapabilities = [\"pull\", \"resolve\"]\n",
		"r.test/hosts.toml": `ca = "/etc/docker/certs.d/r.test/ca.crt"
[host."https://m.test:8443/v2"]
capabilities = ["pull", "resolve"]
ca = "/etc/docker/certs.d/m.test:8443/ca.crt"
`,
	} {
		if got := w.controller.Host("a").Find("/certs.d/" + name); got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestResolversAreValidated(t *testing.T) {
	w := serverWorld(t)
	overlay := w.read(serverOverlay)
	w.write(serverOverlay, overlay+"dns_servers = [\n\"9.9.9.9\",\n\"dns.test\",\n\"9.9.9.9\"]\n")
	w.expect(w.run("validate"), 1, "overlay.toml:12", `a resolver cannot be "dns.test"`, "overlay.toml:13", "has 9.9.9.9 twice")
	w.write(serverOverlay, overlay+"dns_servers = []\n")
	w.expect(w.run("validate"), 1, "overlay.toml:10", "dns_servers is empty")
}

// onConsole has f decide the fate of each request for a console log.
func (w *world) onConsole(f func() sandbox.Fault) {
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.HasSuffix(r.Path, "/action") {
			return f()
		}
		return sandbox.None
	})
}

// The waits below would last for the default timeout of 15 minutes, which is more than a test gets.
func TestAConsoleLogThatFails(t *testing.T) {
	w := serverWorld(t)
	w.onConsole(func() sandbox.Fault { return sandbox.Error })
	w.expect(w.run("apply", "--yes"), 1, "is unknown, and its console log cannot be read", "--accept-new-host-keys")

	t.Log("one error is borne")
	next := sandbox.Error
	w.onConsole(func() (now sandbox.Fault) {
		now, next = next, sandbox.None
		return now
	})
	w.expect(w.run("apply", "--yes", "--replace=vm/a", "--allow-destroy=vm/a"), 0, "trusted on its console log")
}

func TestAConsoleLogWithoutKeys(t *testing.T) {
	w := serverWorld(t)
	w.onConsole(func() sandbox.Fault {
		w.Cloud.SetConsole(w.Cloud.Servers()[0].ID, "Cloud-init v. 24.1 finished at Mon, 01 Sep 2025\n")
		return sandbox.None
	})
	w.expect(w.run("apply", "--yes"), 1, "is unknown", "--accept-new-host-keys")
}

func TestASignalEndsTheWaitForABoot(t *testing.T) {
	w := serverWorld(t)
	signals, sent := make(chan os.Signal, 1), false
	w.onConsole(func() sandbox.Fault {
		w.Cloud.SetConsole(w.Cloud.Servers()[0].ID, "booting\n")
		if !sent {
			signals <- syscall.SIGTERM
			sent = true
		}
		return sandbox.None
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	r := w.runApp(ctx, func(app *cli.App) { app.Interrupts = signals }, "apply", "--env=prod", "--yes")
	if r.status == 0 || !strings.Contains(r.stderr, "the run was interrupted") || ctx.Err() != nil {
		t.Errorf("exit %d\n%s", r.status, r)
	}
}
