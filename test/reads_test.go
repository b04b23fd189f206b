package test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/sandbox"
)

// A failed or odd read never means "empty". The tree here has lost a service
// and a VM, and apply may prune, so a read taken for empty would either delete
// more or make again what exists.
func TestOddReadsStopTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	w.converge()
	w.check(os.Remove(filepath.Join(w.dir, "manifests/vm-edge/web.toml")))
	w.replace("overlays/prod/overlay.toml", "[service.web]\nreplicas = 2\nunset = [\"env.DEBUG\"]", "")
	w.replace("vms/vm-data.toml", "m2.medium", "m2.large") // so that flavors and quotas are read too

	w.spoilReads(t, 0)
	w.converge("--prune")
}

// Here an unreadable system or VM need not stop what does not depend on it. So
// nothing is due, and any write would come from a failed read that was believed.
func TestOddReadsOfAHostedTree(t *testing.T) {
	w := runningWorld(t, furnish)
	w.spoilReads(t, 15)
	w.converge("--prune")
}

// spoilReads has each read of a plan go wrong in each way, and checks that the apply fails and writes nothing.
func (w *world) spoilReads(t *testing.T, sampleSize uint64) {
	planned := w.record(func() { w.must("plan", "--prune") })
	for _, system := range []string{"openstack", "controller", "infisical", "powerdns"} {
		if !slices.ContainsFunc(planned, func(c call) bool { return c.system == system }) {
			t.Fatalf("the plan has not read %s", system)
		}
	}
	reads := slices.DeleteFunc(targets(planned), func(read target) bool { return read.nth > 1 })
	cases := 0
	for _, read := range sample(t, reads, sampleSize) {
		for _, fault := range waysToFail(read.call) {
			fired := false
			var written []string
			stop := w.intercept(func(c call) sandbox.Fault {
				if c.writes {
					written = append(written, c.text)
					return sandbox.Drop // so that the next case finds the same world
				}
				if c.kind() != read.kind() {
					return sandbox.None
				}
				fired = true
				return fault
			})
			r := w.run("apply", "--yes", "--prune")
			stop()
			failed := r.status == 1 && strings.Contains(r.stderr, "error: ")
			if !fired || len(written) > 0 || !failed && !isAdvisory(read.call) {
				t.Errorf("%s with fault %s: fired %t, exit %d, wrote %q\n%s", read.kind(), fault, fired, r.status, written, r)
			}
			cases++
		}
	}
	t.Logf("%d reads, %d cases", len(reads), cases)
}

// isAdvisory reports whether a run may do without a read. Docker only gives a second
// opinion beside the controller's, and the links only serve a notice about the MTU.
func isAdvisory(read call) bool {
	return strings.Contains(read.text, " Exec docker ") || strings.Contains(read.text, " Exec ip ")
}

func waysToFail(read call) []sandbox.Fault {
	switch {
	case read.system != onHosts:
		return []sandbox.Fault{sandbox.Error, sandbox.HTML, sandbox.WrongJSON, sandbox.CutOff, sandbox.Truncated}
	case strings.Contains(read.text, "systemctl is-active"): // whose exit status is its answer
		return []sandbox.Fault{sandbox.Drop}
	}
	return []sandbox.Fault{sandbox.Error, sandbox.Drop}
}

func TestPassingFailuresOfReadsAreRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	failing := map[sandbox.Request]bool{}
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.Method != http.MethodGet || failing[r] {
			return sandbox.None
		}
		failing[r] = true
		return sandbox.Error
	})
	w.converge()
}

func TestPlatform(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	for _, env := range []string{"prod", "stage", "dev"} {
		w.use(env)
		w.converge()
	}
	w.use("prod")
	w.must("plan", "--detailed-exitcode")
	servers := w.Cloud.Servers()
	if len(servers) != 4 {
		t.Fatalf("servers: %v", servers)
	}
	if edge, got := servers[2], w.DNS.Lookup("portal.yourplatform.com", "A"); !slices.Equal(got, []string{edge.FloatingIP}) {
		t.Errorf("the portal is at %v, and %s at %s", got, edge.Name, edge.FloatingIP)
	}
}
