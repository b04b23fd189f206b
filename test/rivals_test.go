package test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// checkout returns a tree of its own, with a ledger of its own, in which web has X set to the value.
func (w *world) checkout(dir, value string) *world {
	other := *w
	other.dir, other.variables = dir, maps.Clone(w.variables)
	delete(other.variables, "ORCA_LEDGER_URL")
	other.write("overlays/prod/overlay.toml", "controller.settle = \"0s\"\n")
	other.write("manifests/a/web.toml",
		fmt.Sprintf("name = \"web\"\nimage = \"web:1\"\nplacement.node = \"a\"\nresources.memory = \"8Mi\"\nenv.X = %q\n", value))
	return &other
}

// race has the second checkout apply before the n-th request of the first. It reports whether there was one.
func race(t *testing.T, exists bool, n int) bool {
	t.Helper()
	w := emptyWorld(t).checkout(t.TempDir(), "0")
	w.use("prod")
	if exists {
		w.must("apply", "--yes")
	}
	first, second := w.checkout(t.TempDir(), "first"), w.checkout(t.TempDir(), "second")

	var mu sync.Mutex
	var listings []int // the numbers of the first's requests for the receipts
	var count int
	var rival result
	proxy := httptest.NewServer(http.HandlerFunc(func(answer http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		count++
		if count == n {
			rival = second.run("apply", "--yes")
		}
		if r.URL.Path == "/api/v1/secrets" {
			listings = append(listings, count)
		}
		w.controller.ServeHTTP(answer, r)
	}))
	first.variables["ORCA_API_URL"] = proxy.URL
	own := first.run("apply", "--yes")
	proxy.Close()
	first.variables["ORCA_API_URL"] = w.controller.URL
	if count < n {
		return false
	}

	atOnce := listings[0] < n && n <= slices.Max(listings)
	if atOnce && (own.status == 0 || rival.status != 0) {
		t.Fatalf("overtaken at request %d, the first exits %d and the second %d\n%s\n%s", n, own.status, rival.status, own, rival)
	}
	runs := w.controller.Containers()[0].Env["X"]
	for value, checkout := range map[string]*world{"first": first, "second": second} {
		plan := checkout.run("plan", "--detailed-exitcode")
		if value != runs && plan.status != 2 {
			t.Fatalf("overtaken at request %d, %s runs, and the %s plan shows no change", n, runs, value)
		}
	}
	first.converge()
	first.equal(w.controller.Containers()[0].Env["X"], "first")
	return true
}

func TestTwoCheckoutsCannotUndoEachOther(t *testing.T) {
	t.Parallel()
	for _, exists := range []bool{false, true} {
		n := 1
		for race(t, exists, n) {
			n++
		}
		if n < 10 {
			t.Errorf("an apply has made only %d requests", n-1)
		}
	}
}
