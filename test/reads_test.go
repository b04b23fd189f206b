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

	w.must("plan", "--prune")
	var reads []string
	for _, r := range w.Tap.Take() {
		reads = append(reads, r.String())
	}
	slices.Sort(reads)
	cases := 0
	for _, read := range slices.Compact(reads) {
		for _, fault := range []sandbox.Fault{sandbox.Error, sandbox.HTML, sandbox.WrongJSON, sandbox.CutOff, sandbox.Truncated} {
			w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
				if r.String() == read {
					return fault
				}
				return sandbox.None
			})
			r := w.run("apply", "--yes", "--prune")
			if written := writes(w.Tap.Take()); r.status != 1 || len(written) > 0 || !strings.Contains(r.stderr, "error: ") {
				t.Fatalf("%s with fault %s: exit %d, wrote %v\n%s", read, fault, r.status, written, r)
			}
			cases++
		}
	}
	t.Logf("%d reads, %d cases", len(slices.Compact(reads)), cases)
	w.Tap.Intercept(nil)
	w.converge("--prune")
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
