package test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/runner"
)

func TestAStandInMayOutliveTheRecordOfItsService(t *testing.T) {
	w := runningWorld(t, withSites, func(w *world) { w.replace(prodOverlay, "0.3.0", "0.3.2") })
	w.expect(w.coverAndFail("2"), 1, "its stand-in serves")
	w.call(http.MethodPost, "/services/home/remove", "")
	w.release("3")
	w.converge()
	w.isUncovered("3")
}

// The sites no longer wait for the queue, and yet the controller restarts them with it, by its records.
func TestAServiceThatDropsAChangingDependencyKeepsNoTwin(t *testing.T) {
	w := runningWorld(t, withSites)
	w.release("2")
	for site, vms := range sites() {
		w.replace("manifests/"+vms[0]+"/"+site+".toml", `depends_on = ["queue"]`, "")
	}
	w.replace("manifests/vm-a/queue.toml", "queue:1", "queue:2")
	w.expect(w.underWatch("", "apply", "--yes"), 0)
	w.isUncovered("2")
}

func TestANarrowedApplyLeavesNoTwin(t *testing.T) {
	w := runningWorld(t, withSites)
	w.release("2")
	w.replace("manifests/vm-a/queue.toml", "queue:1", "queue:2")
	w.expect(w.underWatch("", "apply", "--yes", "--only=service/queue"), 0)
	w.isUncovered("1")
}

// Its signpost comes back, and would lead to nothing.
func TestAStandInOutlivesARebootWhateverItsServiceDoes(t *testing.T) {
	w := runningWorld(t, withSites, func(w *world) {
		w.write(prodOverlay, w.read(prodOverlay)+"[service.blog]\nrestart_policy = \"no\"\n")
	})
	w.expect(w.coverAndFail("2"), 1, "its stand-in serves")
	host := w.controller.Host("vm-c")
	if !slices.ContainsFunc(host.Files(), func(name string) bool {
		text, _ := host.Read(name)
		return strings.HasPrefix(name, runner.Home+"/standin") && strings.Contains(text, "--restart=unless-stopped")
	}) {
		t.Fatal("Docker would not start the stand-in again")
	}
}

func TestAnImageFromARegistryThatIsAboutToChangeIsLeftToTheController(t *testing.T) {
	w := runningWorld(t, func(w *world) { w.manifest("vm-a", "registry", "registry:2") })
	w.manifest("vm-a", "registry", "registry:2", `domain = "registry.hosted.test"`)
	w.manifest("vm-b", "app", "registry.hosted.test/app:1", appDomain, `depends_on = ["registry"]`)
	if r := w.must("apply", "--yes"); strings.Contains(r.stderr, "image/vm-b/") {
		t.Fatal(r)
	}
}

func TestAProbeIsTriedWithTheDomain(t *testing.T) {
	w := runningWorld(t, func(w *world) { w.replace(prodOverlay, `"20s"`, `"2s"`) })
	app := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		if r.Host != "picky.hosted.test" {
			answer.WriteHeader(http.StatusBadRequest)
		}
	}))
	defer app.Close()
	w.controller.Host("vm-b").Serve(9000, app.Listener.Addr().String())
	const probe = `readiness = { path = "/up", port = 9000 }`
	for _, image := range []string{"picky:1", "picky:2"} { // its forwarder has the domain, and the second has a stand-in
		w.manifest("vm-b", "picky", image, probe, blueGreen, "private_port = 8081", `domain = "picky.hosted.test"`)
		w.converge()
	}
	w.manifest("vm-b", "other", "picky:1", probe, "private_port = 8082", `domain = "other.hosted.test"`)
	w.expect(w.run("apply", "--yes"), 1, "GET /up answers 400")
}

func TestANewPortBehindAForwarderIsNotCalledCovered(t *testing.T) {
	w := runningWorld(t, withSites)
	w.replace("manifests/vm-b/app.toml", "port = 8080", "port = 8080\nprivate_port = 9090")
	w.expect(w.run("plan"), 0, "service/app  (update, restarts the container)", "service/app-ingress  (update, restarts the container)")
	w.converge()
	w.isUncovered("1")
}
