package test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/bootstrap"
	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

func (w *world) running(service string) bool {
	return slices.ContainsFunc(w.controller.Containers(), func(c controller.Container) bool {
		return c.Service == service && c.State == controller.Running
	})
}

func (w *world) setBootstrap(name, value string) result {
	typeValue := func(app *cli.App) { app.Stdin = strings.NewReader(value) }
	return w.runApp(context.Background(), typeValue, "secrets", "set", "--env", w.env.Name, name)
}

func TestDayOne(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	const certifai = "manifests/vm-data/certifai.toml"
	w.write(certifai, w.read(certifai)+"[service.files.\"/x\"]\ncontent = \"${secrets.QDRANT_API_KEY}\"\n")
	for name := range bootstrap.SecretUses(w.env) {
		w.Infisical.Delete("prod", "/", name)
	}
	w.expect(w.run("secrets bootstrap"), 1, "exists, and stays as it is")
	w.expect(w.run("plan"), 0, "+ controller/vm-edge", "+ service/portal", "+ dns/portal.yourplatform.com/A", "forecast")
	w.expect(w.run("plan", "--out=saved"), 1, "cannot be saved")

	w.expect(w.run("apply", "--yes"), 1, "is empty", "Open https://secrets.yourplatform.com", "PORTAL_SESSION_SECRET", "REGISTRY_PASSWORD")
	if !w.running("infisical") || w.running("portal") || len(w.DNS.Lookup("secrets.yourplatform.com", "A")) != 1 {
		t.Fatalf("after the first apply: %v", w.controller.Containers())
	}
	w.certified("vm-edge", "secrets.yourplatform.com")
	if known := w.read("overlays/prod/known_hosts"); strings.Count(known, "platform-prod-vm-") != 3 {
		t.Errorf("known_hosts:\n%s", known)
	}
	w.expect(w.run("secrets list"), 1, "yes, bootstrap", "unknown")

	// Wrong credentials are tried once, however many rounds there are.
	w.variables["INFISICAL_TOKEN"] = ""
	w.variables["INFISICAL_UNIVERSAL_AUTH_CLIENT_ID"] = sandbox.ClientID
	w.variables["INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET"] = "wrong"
	w.replace("manifests/vm-edge/redis-infisical.toml", "-alpine", "-bookworm")
	w.expect(w.run("apply", "--yes"), 1, "service/redis-infisical: updated", "cannot be read")
	if w.Infisical.Logins() != 1 {
		t.Errorf("%d logins", w.Infisical.Logins())
	}

	w.use("prod")
	w.InventSecrets(w.env)
	w.converge()
	w.expect(w.run("secrets list"), 0, "service/portal")
	w.must("plan", "--only=file", "--detailed-exitcode")
	edge := w.controller.Host("vm-edge")
	config, logins := edge.Find("/var/lib/docker/orca-controller/orca/cluster.toml"), edge.Find("/.docker/config.json")
	if !strings.Contains(config, `name = "platform-prod"`) || !strings.Contains(logins, "registry.yourplatform.com") {
		t.Errorf("vm-edge has %v", edge.Files())
	}

	// The same way repairs a platform whose Infisical is down.
	w.must("stop", "infisical")
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.System == "infisical" && !w.running("infisical") {
			return sandbox.Drop
		}
		return sandbox.None
	})
	w.converge()

	// And one whose controller is down, or whose master has been rebuilt.
	_, err := edge.Run("systemctl", "stop", "orca.service")
	w.check(err)
	w.expect(w.run("plan"), 0, "it is not running", "the controller is not up")
	w.converge()
	w.must("apply", "--yes", "--replace=vm/vm-edge", "--allow-destroy=vm/vm-edge")
	w.must("plan", "--detailed-exitcode")

	w.controller.Host("vm-data").ChangeKey()
	w.expect(w.run("plan", "--accept-new-host-keys"), 1, "its host key has changed")
	w.write("overlays/prod/known_hosts", "")
	w.expect(w.run("plan", "--accept-new-host-keys"), 1, "not among those in its console log")
	w.destroy()
	if servers := w.Cloud.Servers(); len(servers) > 0 {
		t.Errorf("after destroy: %v", servers)
	}
}

func TestBootstrapIsValidated(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	w.write("manifests/vm-edge/redis-infisical.toml", w.read("manifests/vm-edge/redis-infisical.toml")+"EXTRA = \"${secrets.EXTRA}\"\n")
	w.expect(w.run("validate"), 1, "redis-infisical.toml:", "needs EXTRA before Infisical runs")
	key := w.variables["SOPS_AGE_KEY_FILE"]
	w.variables["SOPS_AGE_KEY_FILE"] = ""
	w.expect(w.run("validate"), 1, "needs EXTRA before Infisical runs")
	w.expect(w.setBootstrap("EXTRA", "x"), 1, "no age key")
	w.variables["SOPS_AGE_KEY_FILE"] = key
	w.expect(w.setBootstrap("EXTRA", "it's $1 \"canary\"\n"), 0, "Set EXTRA")
	w.must("validate", "--strict")
	w.converge()
	if !slices.ContainsFunc(w.controller.Containers(), func(c controller.Container) bool { return c.Env["EXTRA"] == `it's $1 "canary"` }) {
		t.Error("the value has not arrived")
	}

	// A secret in a file: a new version, a restart, and the old version goes.
	stored := func() []string {
		files := w.controller.Host("vm-edge").Files()
		return slices.DeleteFunc(files, func(name string) bool { return !strings.Contains(name, "/pg-infisical/") })
	}
	before := stored()
	w.expect(w.setBootstrap("INFISICAL_DB_PASSWORD", "another-canary"), 0)
	w.expect(w.run("apply", "--yes"), 1, "init_only", "--rotated INFISICAL_DB_PASSWORD")
	w.converge("--rotated=INFISICAL_DB_PASSWORD")
	after := stored()
	if len(after) != 1 || slices.Equal(after, before) || w.controller.Host("vm-edge").Find(after[0]) != "another-canary" {
		t.Errorf("the files were %v, and are %v", before, after)
	}
}

func TestGateSeesACrashLoop(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	w.use("stage")
	w.setSecret("PORTAL_SESSION_SECRET", "canary-session-secret")
	w.controller.Break(w.env.Service("portal").Image, controller.CrashLoops)
	r := w.run("apply", "--yes")
	w.expect(r, 1, "service/portal: it is in a crash loop", "starting with SESSION_SECRET=(secret)")
	w.controller.Mend(w.env.Service("portal").Image)
	w.converge()

	// Start sends no spec, and still has to know the secrets in order to show a log.
	w.must("stop", "portal")
	w.controller.Break(w.env.Service("portal").Image, controller.CrashLoops)
	w.expect(w.run("start", "portal"), 1, "starting with SESSION_SECRET=(secret)")

	// A service that does not come back fails the resize that took it down.
	w.controller.Mend(w.env.Service("portal").Image)
	w.converge()
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.HasSuffix(r.Path, "/action") {
			w.controller.Break(w.env.Service("portal").Image, controller.CrashLoops)
			w.call("POST", "/services/portal/redeploy", "")
		}
		return sandbox.None
	})
	w.replace("vms/stage.toml", "m2.small", "m2.medium")
	w.expect(w.run("apply", "--yes"), 1, "service/portal has not come back")
	w.controller.Mend(w.env.Service("portal").Image)
	w.converge()

	w.controller.SetLogs("portal", "one\nthe key is canary-session-secret\n")
	logs := w.run("logs", "portal", "-f")
	w.expect(logs, 0, "one\nthe key is (secret)\n")
	if strings.Contains(r.String()+logs.String(), "canary") {
		t.Errorf("%s%s", r, logs)
	}
}

// 25% of nine VMs is three at a time, and a failed batch stops the rest.
func TestProfileConcurrency(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	const overlay = `[ssh]
[profile.all]
concurrency = "25%%"
flavor = "f"
image = "i"
firewall.x = { action = "deny", ports = [%d] }
`
	w.write("overlays/prod/overlay.toml", fmt.Sprintf(overlay, 25))
	w.write("manifests/.keep", "")
	for i := range 9 {
		w.write(fmt.Sprintf("vms/n%d.toml", i), fmt.Sprintf("[vm]\nprofile = \"all\"\nprivate_ip = \"10.0.1.%d\"\n", 10+i))
	}
	w.use("prod")
	w.variables["ORCA_API_URL"] = w.controller.URL
	w.expect(w.run("plan"), 1, "is unknown", "--accept-new-host-keys")
	w.converge("--accept-new-host-keys")

	w.write("overlays/prod/overlay.toml", fmt.Sprintf(overlay, 26))
	w.controller.Host("n4").Fail("nft -f")
	w.expect(w.run("apply", "--yes"), 1, "+ rule: deny in tcp 26", "5 done, 1 failed, 3 not tried")
	w.controller.Host("n4").Fail("")
	w.expect(w.run("plan"), 0, "the last apply did not finish it", "4 to update")
	w.converge()

	w.write("overlays/prod/overlay.toml", fmt.Sprintf(overlay, 22))
	w.expect(w.run("validate"), 1, "would cut off orca's own SSH")
}

func TestRebuildsTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	w.must("apply", "--yes")
	log := w.must("apply", "--yes", "--replace=vm/vm-control", "--replace=vm/vm-data",
		"--allow-destroy=vm/vm-control", "--allow-destroy=vm/vm-data").stderr
	back, next := strings.Index(log, "controller/vm-control: created"), strings.Index(log, "vm/vm-data: deleting")
	if back < 0 || next < back {
		t.Errorf("the second server went before the first was back:\n%s", log)
	}
	w.must("plan", "--detailed-exitcode")
}

func TestAVMMovesWhileItIsReachedOverSSH(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	w.must("apply", "--yes")
	w.replace("vms/vm-data.toml", "10.0.1.30", "10.0.1.31")
	w.expect(w.run("plan"), 0, "10.0.1.30 -> 10.0.1.31", "vm-data cannot be reached yet")
	w.converge()
}

func TestFilesOnAHost(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	overlay := fmt.Sprintf("[ssh]\n[controller]\nsettle = \"0s\"\nversion = \"v0.3.2\"\nsha256 = %q\n", hosts.Checksum())
	const vm = "[vm]\nflavor = \"f\"\nimage = \"i\"\nprivate_ip = \"10.0.1.10\"\nrole = \"master\"\n"
	w.write("overlays/prod/overlay.toml", overlay)
	w.write("vms/a.toml", vm)
	w.write("manifests/a/db.toml", `name = "db"
image = "db:1"
placement.node = "a"
resources.memory = "64Mi"
init_only = ["PASSWORD_FILE"]
env.PASSWORD_FILE = "/password"
files."/password".content = "${secrets.PASSWORD}"
files."/config".content = "text"
`)
	w.use("prod")
	w.converge("--accept-new-host-keys")
	host := w.controller.Host("a")

	t.Log("Docker has put folders where the files were, and the container has those")
	for _, name := range host.Files() {
		if strings.Contains(name, "/orca-tree/db/") {
			host.Mkdir(name)
		}
	}
	w.expect(w.run("plan"), 0, "a file that it mounts is written anew")
	w.converge()

	t.Log("a file that was there before stays, and one of ours goes")
	w.write("vms/a.toml", vm+"files.\"/etc/group\".content = \"root:x:0:\"\nfiles.\"/etc/motd\".content = \"hello\"\n")
	w.must("import", "file/a/etc/group", "--yes")
	w.converge()
	w.write("vms/a.toml", vm)
	w.expect(w.run("plan"), 0, "/etc/group was there before orca, and stays")
	w.converge()
	if host.Find("/etc/group") != "root:x:0:" || host.Find("/etc/motd") != "" {
		t.Errorf("the host has %v", host.Files())
	}

	t.Log("no file has two owners, and no version another's checksum")
	w.write("vms/a.toml", vm+"files.\"/usr/local/bin/orca\".content = \"x\"\n")
	w.replace("overlays/prod/overlay.toml", "v0.3.2", "v0.3.3")
	w.expect(w.run("plan"), 1, "/usr/local/bin/orca is written by controller/a too", "sha256 is still that of v0.3.2")
}
