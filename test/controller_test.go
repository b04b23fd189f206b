package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

// pairWorld has the master a and the agent b, both public, and no service yet. Orca
// installs the controller that people can get.
func pairWorld(t *testing.T) *world {
	t.Parallel()
	w := emptyWorld(t)
	w.write("overlays/prod/overlay.toml", fmt.Sprintf(`[env]
cluster = "pair"
[ssh]
jump = "a"
[cloud]
cidr = "10.0.1.0/24"
[secrets]
file = "secrets.env"
[dns.zone."pair.test"]
[controller]
settle = "0s"
timeout = "20s"
version = "v0.3.0"
sha256 = %q
`, hosts.Checksum()))
	w.write("cluster.toml.tmpl", "[cluster]\nname = \"pair\"\nacme_email = \"ops@pair.test\"\n")
	w.write("secrets.env", "KEY=a-value\n")
	w.write("manifests/.keep", "")
	w.machine("a", 10, `role = "master"`, `volumes.data = { size_gb = 1, mount = "/var/lib/docker" }`)
	w.machine("b", 20)
	w.use("prod")
	return w
}

func (w *world) machine(name string, host int, keys ...string) {
	w.write("vms/"+name+".toml", fmt.Sprintf(`[vm]
flavor = "m2.small"
image = "Ubuntu Noble 24.04"
private_ip = "10.0.1.%d"
public_ip = true
firewall.ssh = { ports = [22], source = ["0.0.0.0/0"] }
%s
`, host, strings.Join(keys, "\n")))
}

func (w *world) manifest(vm, name, image string, keys ...string) {
	const format = "name = %q\nimage = %q\nplacement.node = %q\nport = 8080\nresources.memory = \"64Mi\"\n%s\n"
	w.write("manifests/"+vm+"/"+name+".toml", fmt.Sprintf(format, name, image, vm, strings.Join(keys, "\n")))
}

func (w *world) remove(files ...string) {
	w.t.Helper()
	for _, file := range files {
		w.check(os.Remove(filepath.Join(w.dir, file)))
	}
}

func (w *world) equal(got, want string) {
	w.t.Helper()
	if got != want {
		w.t.Fatalf("got %q, want %q", got, want)
	}
}

// has checks what Docker has, each container as name@node:image, and :volume if it has one.
func (w *world) has(want string) {
	w.t.Helper()
	var got []string
	for _, c := range w.controller.Containers() {
		container := fmt.Sprintf("%s@%s:%s:%s", strings.TrimPrefix(c.Name, "orca-"), c.Node, c.Image, c.Volume)
		got = append(got, strings.TrimSuffix(container, ":"))
	}
	w.equal(strings.Join(got, " "), want)
}

// replaces returns the names of the containers that do makes.
func (w *world) replaces(do func()) string {
	before := w.controller.Containers()
	do()
	var made []string
	for _, c := range w.controller.Containers() {
		if !slices.ContainsFunc(before, func(old controller.Container) bool { return old.ID == c.ID }) {
			made = append(made, c.Name)
		}
	}
	return strings.Join(made, " ")
}

// restarts counts the restarts of the master's controller since it was last called.
func (w *world) restarts() string {
	return fmt.Sprint(strings.Count(strings.Join(w.controller.Host("a").Commands(), "\n"), "systemctl restart orca.service"))
}

func (w *world) certified(node, domain string) {
	w.t.Helper()
	if cert := w.controller.Certificate(node, domain); cert == nil || resource.IsFallback(cert) {
		w.t.Fatalf("%s has no certificate on %s", domain, node)
	}
}

func TestCertificatesOutliveARestart(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web", `domain = "www.pair.test"`)
	w.manifest("b", "blog", "blog", `domain = "blog.pair.test"`)
	w.converge()
	w.certified("a", "www.pair.test")
	w.certified("b", "blog.pair.test")
	w.equal(w.restarts(), "1")
	if env := w.controller.Host("b").Find("/agent.env"); !strings.Contains(env, `ORCA_ACME_EMAIL="ops@pair.test"`) {
		t.Errorf("the agent starts with %q", env)
	}

	t.Log("a domain comes and one goes, and the controller runs on")
	w.manifest("a", "web", "web:2", `domain = "new.pair.test"`)
	w.converge()
	w.equal(w.restarts(), "0")
	if w.controller.Routed("a", "www.pair.test") || !w.controller.Routed("a", "new.pair.test") {
		t.Error("the routes are not the tree's")
	}

	t.Log("a service that stays although it has left the tree keeps its certificate too")
	w.remove("manifests/a/web.toml")
	w.converge()
	w.controller.RestartMaster()
	w.certified("a", "new.pair.test")

	w.controller.ExpireSoon("b", "blog.pair.test")
	w.expect(w.run("status"), 0, "blog.pair.test is served with a certificate that expires on")
}

func TestARecordComesBeforeItsService(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web", `domain = "www.pair.test"`)
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.System == "powerdns" && r.Writes() {
			return sandbox.Error
		}
		return sandbox.None
	})
	w.expect(w.run("apply", "--yes"), 1, "service/web: it waits for")
	w.Tap.Intercept(nil)
	w.has("")

	t.Log("without it the CA fails, and status says so")
	w.must("apply", "--yes", "--exclude=dns")
	w.expect(w.run("status"), 0, "www.pair.test is served with the controller's self-signed certificate")
	w.converge()
}

func TestOwnCertificate(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web", `domain = "www.pair.test"`)
	w.converge()
	w.manifest("a", "web", "web", `domain = "www.pair.test"`, ownCertificate)
	w.expect(w.run("apply", "--yes"), 1, "service/web: tls_cert: /etc/own.pem is not on a")

	w.machine("a", 10, `role = "master"`, `volumes.data = { size_gb = 1, mount = "/var/lib/docker" }`, certificateFiles)
	for _, issuer := range []string{"new", "renewed"} {
		w.issue(issuer, "www.pair.test", year)
		w.expect(w.run("plan"), 0, "restarts the controller", "it does not serve /etc/own.pem")
		w.equal(w.replaces(func() { w.converge() }), "")
		w.equal(w.controller.Certificate("a", "www.pair.test").Issuer.CommonName, issuer)
	}
	w.controller.RestartMaster()
	w.equal(w.controller.Certificate("a", "www.pair.test").Issuer.CommonName, "renewed")

	cert, _ := w.selfSigned("another", "www.pair.test", year)
	w.write("own.pem", cert)
	w.expect(w.run("plan"), 1, "are not a certificate and its key")
	w.issue("elsewhere", "other.test", year)
	w.converge()
	w.expect(w.run("status"), 0, "www.pair.test is served with a certificate for other.test")
}

func TestAnotherCA(t *testing.T) {
	w := pairWorld(t)
	w.converge()
	const account = "/var/lib/docker/orca-controller/.orca/acme-account.json"
	master, overlay := w.controller.Host("a"), w.read("overlays/prod/overlay.toml")
	master.Write(account, "with the first CA")

	w.write("overlays/prod/overlay.toml", overlay+`acme_directory = "ftp://ca.test"`)
	w.expect(w.run("validate"), 1, "overlay.toml:15:", "not an https URL")
	w.write("overlays/prod/overlay.toml", overlay+`acme_directory = "https://ca.test/100%25"`)
	w.converge()
	_, kept := master.Read(account)
	agentUnit := w.controller.Host("b").Find("orca-agent.service")
	if kept || !strings.Contains(agentUnit, "=https://ca.test/100%%25") {
		t.Errorf("the account is kept: %t; the agent has %s", kept, agentUnit)
	}
	w.write("overlays/prod/overlay.toml", overlay)
	w.converge()
	w.equal(master.Find(account), "with the first CA")
}

// Whatever the hour at which an agent reports, a healthy deploy passes and leaves an empty plan.
func TestAHeartbeatInTheSwap(t *testing.T) {
	withSSH := pairWorld(t)
	without := emptyWorld(t)
	without.write("overlays/prod/overlay.toml", "[controller]\nsettle = \"0s\"\n")
	without.manifest("b", "api", "api")
	without.use("prod")
	for _, w := range []*world{withSSH, without} {
		w.controller.HeartbeatInSwap(true)
		for i := range 4 {
			w.manifest("b", "api", fmt.Sprint("api:", i))
			w.converge()
		}
	}
}

func TestACrashLoopIsNotWaitedFor(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web", `depends_on = ["api"]`)
	w.manifest("b", "api", "api")
	w.converge()
	w.controller.SlowCrashLoops(true)
	w.controller.Break("bad", controller.CrashLoops)
	w.manifest("b", "api", "bad")
	w.equal(w.replaces(func() {
		w.expect(w.run("apply", "--yes"), 1, "it is in a crash loop", "the old version no longer serves")
	}), "orca-api")
	w.expect(w.run("status"), 0, "restarting", "last failure: CrashLoopBackOff")
	w.must("rollback", "api", "--yes")
	w.has("api@b:api web@a:web")
	w.must("plan", "--detailed-exitcode")
}

func TestAFailureSaysWhatServes(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web")
	w.manifest("b", "api", "api")
	w.converge()
	w.controller.Break("absent", controller.PullFails)
	w.controller.Break("stuck", controller.CannotStart)
	for _, c := range []struct{ vm, name, image, want string }{
		{"a", "web", "absent", "before it changed any service"}, {"a", "web", "stuck", "the old version still serves"},
		{"b", "api", "absent", "before it changed any service"}, {"b", "api", "stuck", "the old version no longer serves"},
	} {
		w.manifest(c.vm, c.name, c.image)
		w.expect(w.run("apply", "--yes"), 1, c.want)
		w.manifest(c.vm, c.name, c.name)
		w.converge()
	}
}

func TestRemovalWithoutARouteForIt(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web", `domain = "www.pair.test"`, `env.KEY = "${secrets.KEY}"`)
	w.manifest("b", "api", "api", "host_port = 8000")
	w.manifest("b", "worker", "worker", `depends_on = ["api"]`)
	w.converge()

	w.must("stop", "worker")
	w.expect(w.run("stop", "worker"), 0, "it is paused already")
	w.controller.RestartAgent("b")
	w.has("api@b:api web@a:web")
	w.must("start", "worker")
	w.has("api@b:api web@a:web worker@b:worker")

	t.Log("api hands its port to api2, and its dependent restarts only once that is there")
	w.remove("manifests/a/web.toml", "manifests/b/api.toml")
	w.manifest("b", "api2", "api", "host_port = 8000")
	w.manifest("b", "worker", "worker", `depends_on = ["api2"]`)
	w.equal(w.replaces(func() { w.converge("--prune") }), "orca-api2")
	w.controller.RestartMaster()
	w.converge()
	w.has("api2@b:api worker@b:worker")
	shown := w.must("plan").String() + w.must("status").String()
	if strings.Contains(shown, "web") || strings.Contains(shown, "service/api:") {
		t.Errorf("what was pruned still shows:\n%s", shown)
	}
	if keys := fmt.Sprint(w.controller.Secrets()); strings.Contains(keys, "KEY__") || w.controller.Routed("a", "www.pair.test") {
		t.Errorf("its secret or its route is left: %s", keys)
	}

	t.Log("a pruned name is free, and a container of it is drift")
	w.manifest("b", "web", "web")
	w.controller.Plant("b", "api", "api")
	w.expect(w.run("plan"), 0, "+ service/web", "stray container: orca-api on b")
	w.converge()
	w.has("api2@b:api web@b:web worker@b:worker")
	w.destroy()
}

func TestReplicasChangeTheirVolumesAtOnce(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "db", "db", `volume.path = "/data"`)
	w.converge()
	w.manifest("a", "db", "db", `volume.path = "/data"`, "replicas = 2")
	w.expect(w.run("apply", "--yes"), 1, "--allow-destroy service/db")
	w.converge("--allow-destroy=service/db")
	w.has("db-0@a:db:orca-db-0-data db-1@a:db:orca-db-1-data")
	w.manifest("a", "db", "db", `volume.path = "/data"`)
	w.converge("--allow-destroy=service/db")
	w.has("db@a:db:orca-db-data")

	t.Log("one that was only scaled, as the controller does it, is on another volume than its next container")
	w.call("POST", "/deploy", `{"services":[{"name":"db","image":"db","replicas":2,"volume":{"path":"/data"},"placement":{"node":"a"}}]}`)
	w.call("POST", "/services/db/redeploy", "")
	w.call("POST", "/services/db/scale", `{"replicas":1}`)
	w.manifest("a", "db", "db:2", `volume.path = "/data"`)
	w.expect(w.run("apply", "--yes"), 1, "it runs on the volume orca-db-0-data, and a new container starts on orca-db-data")
	w.converge("--allow-destroy=service/db")
	w.has("db@a:db:2:orca-db-data")
}

func TestCanary(t *testing.T) {
	w := pairWorld(t)
	const strategy = `deploy.strategy = "canary"`
	w.controller.Break("bad", controller.CrashLoops)
	for _, image := range []string{"one", "two", "three"} {
		w.manifest("a", "web", image, strategy)
		w.converge()
		w.has("web@a:" + image)
		w.manifest("a", "web", "bad", strategy)
		w.equal(w.replaces(func() { w.expect(w.run("apply", "--yes"), 1, "crash loop", "the old version still serves") }), "")
	}

	t.Log("a run that is killed before it promotes leaves a canary")
	w.manifest("a", "web", "four", strategy)
	ctx, kill := context.WithCancel(t.Context())
	w.runApp(ctx, func(app *cli.App) { app.Stderr = watch(app.Stderr, "promoting", kill) }, "apply", "--env=prod", "--yes")
	w.has("web@a:three web-canary-0@a:four")
	w.converge()
	w.has("web@a:four")

	w.manifest("a", "web", "four", strategy, `volume.path = "/data"`)
	w.expect(w.run("validate"), 1, "web.toml:6:", "a canary would serve from an empty volume")
	w.remove("manifests/a/web.toml")
	w.manifest("b", "web", "web:4", strategy, `volume.path = "/data"`)
	w.expect(w.run("validate", "--strict"), 0, "note: b is an agent, which starts no canary")
}

func TestNoReplicasOnAnAgent(t *testing.T) {
	w := pairWorld(t)
	keys := []string{`volume.path = "/data"`, `env.KEY = "${secrets.KEY}"`, `init_only = ["KEY"]`}
	for _, replicas := range []int{0, 1, 0, 1} {
		w.manifest("b", "db", "db", append(keys, fmt.Sprint("replicas = ", replicas))...)
		w.converge()
		w.controller.RestartAgent("b")
		w.has(strings.Repeat("db@b:db:orca-db-data", replicas))
		w.expect(w.run("status"), 0, fmt.Sprintf("b   %d/%[1]d", replicas))
	}
}

func TestStrayContainers(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web")
	w.manifest("a", "web-1", "other")
	w.converge()
	w.controller.Plant("a", "web-0", "old")
	w.controller.Plant("b", "web", "old")
	w.controller.Plant("a", "stranger", "theirs")
	w.expect(w.run("status"), 0, "stray container orca-web-0 on a")
	w.expect(w.run("plan"), 0, "update, no restart", "stray container: orca-web on b")
	w.equal(w.replaces(func() { w.converge() }), "")
	w.has("stranger@a:theirs web@a:web web-1@a:other")
}

func TestARestartOfTheControllerIsPlanned(t *testing.T) {
	w := pairWorld(t)
	w.manifest("a", "web", "web", `domain = "www.pair.test"`)
	w.manifest("a", "pool", "pool", "replicas = 2")
	w.manifest("b", "api", "api")
	w.manifest("b", "db", "db")
	w.converge()
	w.manifest("b", "db", "db", `readiness.path = "/"`)
	w.expect(w.run("plan"), 0, "no restart", "its agent replaces the container when it next reconnects")
	w.equal(w.replaces(func() { w.converge() }), "")

	w.write("cluster.toml.tmpl", w.read("cluster.toml.tmpl")+"log_level = \"warn\"\n")
	w.manifest("b", "api", "api:2")
	w.expect(w.run("plan"), 0, "restarts the controller", "containers made anew: pool, db", "goes down with it: db, pool, web")
	w.equal(w.replaces(func() { w.converge() }), "orca-api orca-db orca-pool-0 orca-pool-1")
	w.certified("a", "www.pair.test")

	t.Log("a new master that has the old one's volume is no day one")
	rebuild := []string{"--replace=vm/a", "--allow-destroy=vm/a"}
	if plan := w.must("plan", rebuild...).stdout; strings.Contains(plan, "+ service/") || strings.Contains(plan, "reconnects") {
		t.Errorf("%s", plan)
	}
	w.equal(w.replaces(func() { w.must("apply", append(rebuild, "--yes")...) }), "orca-pool-0 orca-pool-1")
	w.converge()
	w.certified("a", "www.pair.test")
}

func TestAMasterThatLosesItsRecords(t *testing.T) {
	w := pairWorld(t)
	w.machine("a", 10, `role = "master"`)
	w.env.VMs[0].Volumes = nil
	w.manifest("a", "web", "web", `domain = "www.pair.test"`)
	w.manifest("b", "db", "db", `volume.path = "/data"`)
	w.converge()
	w.must("apply", "--yes", "--replace=vm/a", "--allow-destroy=vm/a")
	w.converge()
	w.has("db@b:db:orca-db-data web@a:web")
	w.certified("a", "www.pair.test")
}

// The first release wrote neither LimitNOFILE nor the agents' contact, kept no
// certificates, and made smaller forwarders.
func TestAnUpgradeRestartsNothing(t *testing.T) {
	w := pairWorld(t)
	w.replace("overlays/prod/overlay.toml", "[ssh]", "ingress = \"a\"\n[ssh]")
	w.replace("vms/b.toml", "public_ip = true\n", "")
	w.manifest("a", "pool", "pool", "replicas = 2")
	w.manifest("b", "api", "api", `domain = "api.pair.test"`, `public_ports = ["53/udp"]`)
	w.must("apply", "--yes", "--exclude=service")
	w.must("plan", "--out=first.plan")
	asAtFirst := strings.NewReplacer(",backlog=4096", "", `"-b65536",`, "", "512Mi", "32Mi", `"seal"`, `"unknown"`)
	w.write("first.plan", asAtFirst.Replace(w.read("first.plan")))
	w.must("apply", "first.plan")
	w.call("POST", "/deploy", `{"services":[{"name":"api-ingress@tls","image":"none","replicas":0}]}`)
	for vm, suffix := range map[string]string{"a": "/orca.service", "b": "/agent.env"} {
		host := w.controller.Host(vm)
		name := host.Files()[slices.IndexFunc(host.Files(), func(name string) bool { return strings.HasSuffix(name, suffix) })]
		dropLines := strings.NewReplacer("LimitNOFILE=524288\n", "", "ORCA_ACME_EMAIL=\"ops@pair.test\"\n", "")
		host.Write(name, dropLines.Replace(host.Find(suffix)))
	}
	w.restarts()

	w.expect(w.run("plan"), 0, "when the controller next starts", "its certificates are to come back", "it takes few connections at once")
	w.equal(w.replaces(func() { w.converge() }), "")
	w.equal(w.restarts(), "0")

	w.must("stop", "api-ingress")
	w.converge()
	if record, _ := w.controller.Record("api-ingress"); !strings.Contains(string(record), "backlog=4096") {
		t.Errorf("the forwarder is %s", record)
	}
}

func TestALogIsFollowedOnAnAgentWithoutSSH(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	w.converge()
	w.controller.SetLogs("api", "one\ntwo\ntwo\n")
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	r := w.runApp(ctx, func(app *cli.App) {
		app.Stdout = watch(watch(app.Stdout, "three", stop), "two", func() { w.controller.SetLogs("api", "one\ntwo\ntwo\ntwo\nthree\n") })
	}, "logs", "--env=prod", "api", "-f", "--tail=2")
	w.equal(r.String(), "two\ntwo\ntwo\nthree\n")
}
