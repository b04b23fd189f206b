package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
)

const blueGreen = `deploy.strategy = "blue-green"`

// sites returns, by service, its VM and that of its domain: the master, a public agent, and one behind a forwarder.
func sites() map[string][2]string {
	return map[string][2]string{"home": {"vm-a", "vm-a"}, "blog": {"vm-c", "vm-c"}, "app": {"vm-b", "vm-a"}}
}

// withSites adds those, all of which depend on the service queue.
func withSites(w *world) {
	withThirdVM(w)
	w.manifest("vm-a", "queue", "queue:1")
	w.release("1")
}

func (w *world) release(tag string) {
	for name, vms := range sites() {
		w.manifest(vms[0], name, name+":"+tag, blueGreen, appKey, fmt.Sprintf("domain = %q", name+".hosted.test"), `depends_on = ["queue"]`)
	}
}

// answerer returns the container that a request for a site would reach, as the controller's proxy and socat pass it on.
func (w *world) answerer(site string) (c controller.Container, ok bool) {
	vm, domain := sites()[site][1], site+".hosted.test"
	all := slices.DeleteFunc(w.controller.Containers(), func(c controller.Container) bool { return c.State != controller.Running })
	listener := func(vm, ip, port string) bool {
		i := slices.IndexFunc(all, func(c controller.Container) bool {
			return c.Node == vm && slices.ContainsFunc(c.Ports, func(p controller.Port) bool { return p.Host == port && p.IP == ip })
		})
		c = all[max(i, 0)]
		return i >= 0
	}
	for _, candidate := range all {
		if candidate.Node == vm && slices.Contains(candidate.Domains, domain) && (!ok || len(candidate.Routes) > 0) {
			c, ok = candidate, true
		}
	}
	if ok && len(c.Ports) > 0 {
		ok = listener(vm, "127.0.0.1", c.Ports[0].Host)
	}
	if ok && len(c.Cmd) == 2 {
		to := strings.Split(c.Cmd[1], ":")
		ok = listener(sites()[site][0], to[1], to[2])
	}
	return c, ok && !c.Deaf && w.controller.Routed(vm, domain)
}

// watchSites fails the test if a site has no answerer, or a bad one, at any write, or if a service is sent while it has the requests.
func (w *world) watchSites(bad string) (check func(call)) {
	serials := map[string]int{}
	return func(now call) {
		for site := range sites() {
			c, ok := w.answerer(site)
			if !ok || bad != "" && strings.HasSuffix(c.Image, bad) {
				w.t.Errorf("at %s, %s is answered by %+v", now.text, site, c)
			} else if last := serials[site]; !c.Foreign && last != 0 && last != c.Serial {
				w.t.Errorf("at %s, %s has been replaced while it had the requests", now.text, site)
			}
			if serials[site] = c.Serial; c.Foreign {
				serials[site] = 0
			}
		}
	}
}

// underWatch runs a command under watchSites.
func (w *world) underWatch(bad, command string, args ...string) result {
	check := w.watchSites(bad)
	defer w.intercept(func(c call) sandbox.Fault {
		check(c)
		return sandbox.None
	})()
	return w.run(command, args...)
}

// isUncovered checks that each site is served by a version, and that nothing is left of a cover.
func (w *world) isUncovered(tag string) {
	w.t.Helper()
	for site := range sites() {
		if c, ok := w.answerer(site); !ok || c.Name != "orca-"+site || c.Image != site+":"+tag {
			w.t.Fatalf("%s is answered by %+v", site, c)
		}
	}
	for _, c := range w.controller.Containers() {
		if c.Foreign || strings.Contains(c.Name, "cover") {
			w.t.Fatalf("%s is left on %s", c.Name, c.Node)
		}
	}
	for _, h := range w.hosts() {
		left := slices.IndexFunc(h.Files(), func(name string) bool { return strings.HasPrefix(name, runner.Home+"/standin") })
		if left >= 0 {
			w.t.Fatalf("%s is left on %s", h.Files()[left], h.Name)
		}
	}
	if status := w.must("status").stdout; strings.Contains(status, "cover") {
		w.t.Fatalf("status shows\n%s", status)
	}
}

func TestEveryKindOfRestartIsCovered(t *testing.T) {
	for _, version := range []string{"0.3.0", "0.3.2"} {
		t.Run(version, func(t *testing.T) {
			w := runningWorld(t, withSites, func(w *world) { w.replace(prodOverlay, "0.3.0", version) })
			w.release("2")
			w.expect(w.underWatch("", "apply", "--yes"), 0, "service/app  (update, blue-green)")
			w.isUncovered("2")

			w.setSecret("APP_KEY", "it's a second $value")
			var given []string
			stop := w.intercept(func(call) sandbox.Fault {
				if c, _ := w.answerer("blog"); c.Foreign {
					given = append(given, c.Env["KEY"])
				}
				return sandbox.None
			})
			w.converge()
			stop()
			w.equal(strings.Join(slices.Compact(given), ","), "it's a second $value")

			w.replace("manifests/vm-a/queue.toml", "queue:1", "queue:2")
			w.expect(w.underWatch("", "apply", "--yes"), 0, "service/blog  (restart, blue-green)")
			w.isUncovered("2")
			w.replace("manifests/vm-a/queue.toml", "queue:2", "queue:3")
			w.release("3")
			w.expect(w.underWatch("", "apply", "--yes"), 0)
			w.isUncovered("3")

			mend := w.refuseToken() // a restart takes no secret
			w.expect(w.underWatch("", "restart", "home", "blog", "app", "app-ingress"), 0, "blue-green")
			w.expect(w.underWatch("", "restart", "queue"), 0)
			mend()
			w.isUncovered("3")
			w.expect(w.underWatch("", "rollback", "--yes", "home", "blog", "app"), 0)
			w.isUncovered("2")
			w.converge()
		})
	}
}

func TestABadVersionAnswersNoRequest(t *testing.T) {
	w := runningWorld(t, withSites, func(w *world) { w.replace(prodOverlay, `"20s"`, `"2s"`) })
	before := fmt.Sprint(w.controller.Containers())
	for fault, why := range map[controller.Fault]string{
		controller.Exits: "its container is exited", controller.CrashLoops: "it is in a crash loop",
		controller.NeverReady: "gave up after 2s",
	} {
		for site := range sites() {
			w.controller.Break(site+":bad", fault)
		}
		w.release("bad")
		r := w.underWatch(":bad", "apply", "--yes")
		w.expect(r, 1, "its stand-in has failed: "+why, "the old version still serves, untouched", "3 failed")
		if strings.Contains(r.String(), "first-value") {
			t.Fatalf("the stand-in's log shows a secret:\n%s", r)
		}
		w.isUncovered("1")
		w.equal(fmt.Sprint(w.controller.Containers()), before)
	}
	w.release("1")
	w.must("plan", "--detailed-exitcode")
}

// Promise 14. Every other run has a dependency change too.
func TestEveryCoverWriteCanBeTheLast(t *testing.T) {
	w := runningWorld(t, withSites)
	killEverywhere(t, func(nth int) bool {
		tag := fmt.Sprint("v", nth)
		if w.release(tag); nth%2 == 1 {
			w.manifest("vm-a", "queue", "queue:"+tag)
		}
		killed := w.killedAt(nth, "apply")
		w.watchSites("")(call{text: fmt.Sprint("the kill at write ", nth)})
		w.expect(w.underWatch("", "apply", "--yes"), 0)
		w.isUncovered(tag)
		w.must("plan", "--detailed-exitcode")
		return killed
	})
}

// coverAndFail leaves each site with its stand-in: the new version passes its trial, and then cannot start.
func (w *world) coverAndFail(tag string, flags ...string) result {
	w.release(tag)
	defer w.intercept(func(call) sandbox.Fault {
		for site := range sites() {
			if c, _ := w.answerer(site); c.Foreign {
				w.controller.Break(site+":"+tag, controller.Exits)
			}
		}
		return sandbox.None
	})()
	return w.run("apply", append(flags, "--yes")...)
}

func TestAStandInServesUntilItsServiceDoes(t *testing.T) {
	w := runningWorld(t, withSites)
	w.expect(w.coverAndFail("2"), 1, "its stand-in serves until an apply succeeds", "run `orca rollback --env prod blog`")
	w.release("1")
	w.expect(w.underWatch("", "apply", "--yes"), 0, "an earlier run has left its stand-in")
	w.isUncovered("1")

	w.replace(prodOverlay, "[controller]", "[controller]\nrollback_on_failure = true")
	w.expect(w.coverAndFail("3"), 1, "rolled back to its last healthy spec")
	w.isUncovered("1")

	w.expect(w.coverAndFail("4", "--rollback-on-failure=false"), 1, "its stand-in serves")
	w.must("stop", "home")
	w.remove("manifests/vm-c/blog.toml", "manifests/vm-b/app.toml")
	w.must("apply", "--yes", "--prune", "--exclude=service/home")
	for site := range sites() {
		if c, ok := w.answerer(site); ok {
			t.Errorf("%s is still answered by %s", site, c.Name)
		}
	}
	w.release("1")
	w.converge()
	w.isUncovered("1")
}

func TestAFailedDependencyLeavesNoTwin(t *testing.T) {
	w := runningWorld(t, withSites)
	w.controller.Break("queue:2", controller.Exits)
	w.replace("manifests/vm-a/queue.toml", "queue:1", "queue:2")
	w.expect(w.underWatch("", "apply", "--yes", "--rollback-on-failure"), 1, "rolled back")
	w.isUncovered("1")
	w.replace("manifests/vm-a/queue.toml", "queue:2", "queue:1")
	w.converge()
}

func TestImagesComeFirstAndDoNotPileUp(t *testing.T) {
	w := runningWorld(t, withThirdVM, func(w *world) { w.manifest("vm-c", "blog", "blog:1") })
	docker := w.controller.Docker("vm-c")
	w.check(docker.Pull("someone-elses:1"))
	w.controller.Break("blog:typo", controller.PullFails)
	w.manifest("vm-c", "blog", "blog:typo")
	w.replace("manifests/vm-b/app.toml", "app:1", "app:2")
	w.Tap.Take()
	w.expect(w.run("apply", "--yes"), 1, "service/blog: vm-c has failed to pull blog:typo", "image/vm-b/app:2: 1 of 1 layers")
	if written := writes(w.Tap.Take()); len(written) > 0 {
		t.Fatalf("the apply has written %v", written)
	}

	w.controller.Break("blog:bad", controller.Exits)
	for _, tag := range []string{"2", "3", "bad", "4"} {
		if w.manifest("vm-c", "blog", "blog:"+tag); tag == "bad" {
			w.expect(w.run("apply", "--yes"), 1, "1 failed")
		} else {
			w.converge()
		}
	}
	w.equal(strings.Join(docker.Images(), " "), "blog:2 blog:3 blog:4 someone-elses:1")
	w.controller.Break("blog:3", controller.PullFails)
	w.must("rollback", "--yes", "blog")
	w.runs("blog", "blog:3")

	w.remove("manifests/vm-c/blog.toml")
	w.converge()
	w.equal(strings.Join(docker.Images(), " "), "blog:2 blog:3 blog:4 someone-elses:1")
	w.converge("--prune")
	w.equal(strings.Join(docker.Images(), " "), "someone-elses:1")
}

func TestAnImageFromARegistryThatIsYetToRunIsLeftToTheController(t *testing.T) {
	w := runningWorld(t)
	w.manifest("vm-a", "registry", "registry:2", `domain = "registry.hosted.test"`)
	w.manifest("vm-b", "app", "registry.hosted.test/app:1", appDomain, `depends_on = ["registry"]`)
	if r := w.must("apply", "--yes"); strings.Contains(r.stderr, "image/vm-b/") || !strings.Contains(r.stderr, "image/vm-a/registry:2") {
		t.Fatal(r)
	}
	w.converge()
}

func TestTheMasterIsSparedItsPause(t *testing.T) {
	w := runningWorld(t, func(w *world) {
		w.manifest("vm-a", "checked", "web:1", `health = "/up"`)
		w.manifest("vm-a", "patient", "web:1", `readiness = { path = "/up", initial_delay_secs = 9 }`)
		w.manifest("vm-b", "remote", "web:1", `health = "/up"`)
	})
	w.replace("manifests/vm-a/vault.toml", "vault:1", "vault:2")
	w.converge()
	for service, delay := range map[string]string{"checked": "0", "patient": "9", "remote": "", "vault": "0", "db": ""} {
		_, rest, _ := strings.Cut(w.look().records[service].text, `"initial_delay_secs":`)
		w.equal(service+" "+rest[:min(len(rest), 1)], service+" "+delay)
	}
}
