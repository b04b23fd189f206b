package test

import (
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/sandbox/hosts"
)

const (
	appManifest = "manifests/vm-b/app.toml"
	callsStore  = `env.PEER = "${service.store.address}"`
)

// Whatever an edit takes from a service waits while that service cannot be sent.
func TestARefusedTokenTakesNothing(t *testing.T) {
	t.Parallel()
	const shopDomain, shopPort = `domain = "shop.hosted.test"`, `public_ports = ["7000"]`
	withShop := func(w *world) {
		w.manifest("vm-c", "shop", "shop:1", shopDomain, shopPort, appKey, callsStore)
		w.manifest("vm-a", "store", "store:1")
		w.replace("manifests/vm-a/store.toml", "8080", "5432")
		w.manifest("vm-b", "app", "app:1", appDomain, appKey, `public_ports = ["7001"]`)
	}
	has := map[string][]string{
		"app":  {"domain app.hosted.test", "public port 7001"},
		"shop": {"domain shop.hosted.test", "public port 7000", "a way to store"},
	}
	edit := func(file, from, to string) func(*world) { return func(w *world) { w.replace(file, from, to) } }
	const shop = "manifests/vm-c/shop.toml"
	for _, c := range []struct {
		name, service string
		edit          func(*world)
		flags         []string
	}{
		{"a record", "shop", edit(shop, "shop.hosted", "www.hosted"), nil},
		{"a record behind a forwarder", "app", edit(appManifest, "app.hosted", "www.hosted"), nil},
		{"a public port", "shop", edit(shop, "7000", "7002"), nil},
		{"a public port behind a forwarder", "app", edit(appManifest, "7001", "7002"), []string{"--prune"}},
		{"the port of a callee", "shop", edit("manifests/vm-a/store.toml", "5432", "5433"), nil},
		{"a private address", "app", edit("vms/vm-b.toml", "10.0.1.20", "10.0.1.21"), nil},
		{"a server", "app", func(*world) {}, []string{"--replace=vm/vm-b", "--allow-destroy=vm/vm-b"}},
		{"a record that moves to another VM", "shop", func(w *world) {
			w.remove(shop)
			w.manifest("vm-a", "shop", "shop:1", shopDomain, shopPort, appKey, callsStore)
		}, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := runningWorld(t, withThirdVM, withShop)
			c.edit(w)
			mend := w.refuseToken()
			w.keeps(c.service, has[c.service], func() { w.expect(w.run("apply --yes", c.flags...), 1) })
			mend()
			w.must("apply --yes", c.flags...)
			w.converge("--prune")
		})
	}
}

// callerWorld has web on vm-a, which calls store on vm-b.
func callerWorld(t *testing.T) *world {
	return runningWorld(t, func(w *world) {
		w.remove(appManifest)
		w.manifest("vm-b", "store", "store:1")
		w.manifest("vm-a", "web", "web:1", callsStore, `domain = "web.hosted.test"`)
		w.manifest("vm-a", "other", "other:1")
	})
}

func TestAServiceThatStaysKeepsThePortThatItCalls(t *testing.T) {
	t.Parallel()
	const web = "manifests/vm-a/web.toml"
	leaves := func(w *world) { w.remove(web) }
	stopsCalling := func(w *world) { w.replace(web, callsStore, "") }
	for _, c := range []struct {
		name  string
		edit  func(*world)
		flags []string
	}{
		{"kept", leaves, nil},
		{"excluded from pruning", leaves, []string{"--prune", "--exclude=service/web"}},
		{"excluded", stopsCalling, []string{"--exclude=service/web"}},
		{"not selected", stopsCalling, []string{"--only=service/store", "--only=service/other"}},
		{"held", func(w *world) { w.manifest("vm-a", "web", "placeholder", `domain = "web.hosted.test"`) }, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := callerWorld(t)
			has := []string{"a way to store", "domain web.hosted.test"}
			c.edit(w)
			w.holdsBack("service/store", "web", c.flags...)
			w.keeps("web", has, func() { w.must("apply --yes", c.flags...) })

			t.Log("a change that has more to do than to take away fails the run, and the rest is applied")
			w.manifest("vm-b", "store", "store:2")
			w.manifest("vm-a", "other", "other:2")
			w.holdsBack("service/store", "web", c.flags...)
			w.keeps("web", has, func() { w.expect(w.run("apply --yes", c.flags...), 1, "service/store") })
			w.runs("store", "store:1")
			w.runs("other", "other:2")

			w.manifest("vm-a", "web", "web:2")
			w.converge("--prune")
			w.runs("store", "store:2")
			if ports := w.look().published("store"); len(ports) > 0 {
				t.Errorf("nobody calls store, which still has %v", ports)
			}
		})
	}
}

func TestAServiceThatStaysKeepsTheServiceThatItCalls(t *testing.T) {
	w := callerWorld(t)
	w.remove("manifests/vm-a/web.toml", "manifests/vm-b/store.toml")
	flags := []string{"--prune", "--exclude=service/web"}
	w.holdsBack("service/store", "web", flags...)
	w.keeps("web", []string{"a way to store"}, func() { w.must("apply --yes", flags...) })
	w.converge("--prune")
	w.runs("store", "")
}

// Without the controller, a run cannot know who still uses a record or a rule.
func TestARunThatDoesNotReadTheControllerTakesNothing(t *testing.T) {
	w := callerWorld(t)
	w.manifest("vm-a", "web", "web:1")
	for _, only := range []string{"--only=dns", "--only=firewall"} {
		w.keeps("web", []string{"a way to store", "domain web.hosted.test"}, func() { w.must("apply", "--yes", only) })
	}
	w.converge()
	if left := w.DNS.Lookup("web.hosted.test", "A"); len(left) > 0 || w.look().admits("vm-b", "10.0.1.10", 8080) {
		t.Errorf("the record %v or the rule is left after a whole apply", left)
	}
}

func TestDestroyTakesFromWhatIsKept(t *testing.T) {
	w := callerWorld(t)
	w.remove("manifests/vm-a/web.toml")
	w.destroy()
	if servers := w.Cloud.Servers(); len(servers) > 0 {
		t.Errorf("after destroy: %v", servers)
	}
}

func TestARuleFollowsARenamedService(t *testing.T) {
	const port = `public_ports = ["8001:80"]`
	w := runningWorld(t, func(w *world) { w.manifest("vm-a", "old", "game:1", port) })
	w.remove("manifests/vm-a/old.toml")
	w.manifest("vm-a", "new", "game:1", port)
	w.converge("--prune")

	w.remove("manifests/vm-a/new.toml")
	w.keeps("new", []string{"public port 8001"}, func() { w.converge() })
	w.converge("--prune")
	if w.look().admits("vm-a", stranger, 8001) {
		t.Error("the port is open after its service was pruned")
	}
}

// A rollback sends an old spec, while forwarders, rules and callers follow the tree.
func TestARollbackThatWouldCutItsServiceOff(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, vm, key, from, to string
		caller                  bool
	}{
		{name: "from its forwarder", vm: "vm-b", key: appDomain, from: "8080", to: "8090"},
		{name: "from its rule", vm: "vm-a", key: `public_ports = ["7000"]`, from: "7000", to: "7001"},
		{name: "from its caller", vm: "vm-b", from: "8080", to: "8090", caller: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			file := "manifests/" + c.vm + "/app.toml"
			w := runningWorld(t, func(w *world) {
				w.remove(appManifest)
				w.manifest(c.vm, "app", "app:1", c.key)
				if c.caller {
					w.manifest("vm-a", "web", "web:1", `env.PEER = "${service.app.address}"`)
				}
			})
			w.replace(file, c.from, c.to)
			w.converge()
			before := w.hostWrites()
			w.expect(w.run("rollback", "app", "--yes"), 1)
			if written := writes(w.Tap.Take()); len(written) > 0 || w.hostWrites() != before {
				t.Fatalf("the rollback wrote: %v", written)
			}

			t.Log("one that leaves the ports alone goes through")
			w.replace(file, "app:1", "app:2")
			w.must("apply", "--yes")
			w.keeps("app", nil, func() { w.must("rollback", "app", "--yes") })
			w.runs("app", "app:1")
			w.converge()
		})
	}
}

func TestAVMThatDoesNotAnswerBlocksOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	for name, verb := range map[string]string{"refused": hosts.Dial, "dropped": hosts.Login} {
		t.Run(name, func(t *testing.T) {
			w := runningWorld(t, withThirdVM, func(w *world) {
				w.manifest("vm-a", "web", "web:1")
				w.manifest("vm-c", "store", "store:1")
				w.manifest("vm-b", "worker", "worker:1", `depends_on = ["store"]`)
			})
			mend := w.silenceSSH("vm-c", verb)
			w.manifest("vm-a", "web", "web:2")
			w.replace(appManifest, "app:1", "app:2")
			w.expect(w.run("apply", "--yes"), 1, "vm-c")
			w.runs("web", "web:2")
			w.runs("app", "app:2")

			for _, service := range []string{"web", "app"} {
				// A rollback need not look at vm-c. If it does, it names it.
				if r := w.run("rollback", service, "--yes"); r.status != 0 {
					w.expect(r, 1, "vm-c")
				}
				w.runs(service, service+":1")
			}

			t.Log("a change on that VM waits, and so does what depends on it")
			w.machine("vm-c", 30, `files."/etc/hello".content = "hello"`)
			w.manifest("vm-c", "store", "store:2")
			w.manifest("vm-b", "worker", "worker:2", `depends_on = ["store"]`)
			w.expect(w.run("apply", "--yes"), 1, "vm-c")
			w.runs("web", "web:2")
			w.runs("store", "store:1")
			w.runs("worker", "worker:1")
			w.equal(w.controller.Host("vm-c").Find("/etc/hello"), "")

			mend()
			w.converge()
			w.runs("store", "store:2")
			w.runs("worker", "worker:2")
			w.equal(w.controller.Host("vm-c").Find("/etc/hello"), "hello")
		})
	}
}

func TestAServiceOnAVMThatDoesNotAnswerKeepsItsRecord(t *testing.T) {
	w := runningWorld(t)
	w.replace(appManifest, appDomain, "")
	mend := w.silenceSSH("vm-b", hosts.Dial)
	w.keeps("app", []string{"domain app.hosted.test"}, func() { w.expect(w.run("apply", "--yes", "--prune"), 1, "vm-b") })
	mend()
	w.converge("--prune")
	if left := w.DNS.Lookup("app.hosted.test", "A"); len(left) > 0 {
		t.Errorf("the record is still %v", left)
	}
}

// The database reads its password once, from a file. Its client has it in env.
func TestInitOnlyHoldsThroughAFile(t *testing.T) {
	w := runningWorld(t)
	w.expect(w.setBootstrap("DB_PASSWORD", "another-password"), 0)
	for _, selection := range [][]string{nil, {"--only=service/vault"}, {"--exclude=service/db"}, {"--only=service/db"}} {
		w.equal(w.replaces(func() { w.expect(w.run("apply --yes", selection...), 1, "--rotated DB_PASSWORD") }), "")
	}
	w.converge("--rotated=DB_PASSWORD")
	if url := w.look().containers["vault"].Env["DB"]; !strings.Contains(url, "another-password") {
		t.Errorf("vault has %s", url)
	}
}

// The file can be compared only once its VM is at the new address.
func TestHistoryHasLaterRounds(t *testing.T) {
	w := runningWorld(t)
	w.privateB(21, `files."/etc/hello".content = "hello"`)
	w.must("apply", "--yes")
	w.equal(w.controller.Host("vm-b").Find("/etc/hello"), "hello")
	w.expect(w.run("history", "2"), 0, "port/vm-b", "file/vm-b/etc/hello")
	w.converge()
}

func TestAFilterInTheURLOfPowerDNS(t *testing.T) {
	w := runningWorld(t)
	w.replace(prodOverlay, `"http://`, `"http://u:${secrets.PROXY_PASSWORD|url}@`)
	for _, password := range []string{"pass%zzword", "pass/word#1?"} {
		w.expect(w.setBootstrap("PROXY_PASSWORD", password), 0)
		w.must("plan", "--detailed-exitcode")
	}
	w.replace(appManifest, "app.hosted", "www.hosted")
	w.converge()
	if has := w.look().belongings("app"); !slices.Contains(has, "domain www.hosted.test") {
		t.Errorf("app has %q", has)
	}
}

func TestABrokenManifestLeavesTheCommandsOfAnIncident(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ file, line string }{
		"a merge conflict":  {"manifests/vm-a/pdns.toml", "<<<<<<< HEAD"},
		"an unknown key":    {"manifests/vm-a/db.toml", "imgae = 1"},
		"a wrong reference": {"manifests/vm-a/vault.toml", `env.PEER = "${service.nobody.address}"`},
	} {
		t.Run(name, func(t *testing.T) {
			w := runningWorld(t)
			w.controller.SetLogs("app", "last words\n")
			sound := w.read(c.file)
			w.write(c.file, sound+c.line+"\n")
			w.expect(w.run("plan"), 1, c.file)
			w.expect(w.run("apply", "--yes"), 1, c.file)

			w.expect(w.run("status"), 0, "app:1")
			w.expect(w.run("history"), 0, "apply")
			w.expect(w.run("logs", "app"), 0, "last words")
			w.must("unlock", "--yes")
			w.must("stop", "app", "--yes")
			w.runs("app", "")
			w.must("start", "app", "--yes")
			w.runs("app", "app:1")

			w.write(c.file, sound)
			w.converge()
		})
	}
}

// The bootstrap file wins over Infisical, so a rotation there would go unnoticed.
func TestTheBootstrapFileHidesNoRotation(t *testing.T) {
	w := runningWorld(t)
	w.expect(w.setBootstrap("APP_KEY", "first-value"), 0)
	w.converge()
	w.setSecret("APP_KEY", "rotated-after-a-leak")
	r := w.run("plan")
	w.expect(r, 0, "APP_KEY")
	if strings.Contains(r.String(), "first-value") || strings.Contains(r.String(), "after-a-leak") {
		t.Errorf("the plan shows a value:\n%s", r)
	}
	w.expect(w.setBootstrap("APP_KEY", "rotated-after-a-leak"), 0)
	w.converge()
	w.equal(w.look().containers["app"].Env["KEY"], "rotated-after-a-leak")
}
