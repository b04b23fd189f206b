package openstack

import (
	"context"
	"errors"
	"net/http"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"yourplatform.com/orca/internal/resource"
)

// killDuring applies, and is killed while write number n is on its way. It returns
// that write, which the cloud has yet to see, or nil if there were not so many.
func (w *world) killDuring(n int) (late *http.Request) {
	p := w.read()
	var mu sync.Mutex
	w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if r.Method != http.MethodGet {
			n--
			if n == 0 {
				late = r
			}
		}
		if late != nil {
			return nil, errors.New("killed")
		}
		return next(r)
	}
	_ = w.execute(p, p.Diff())
	w.intercept = nil
	return late
}

// land has the cloud carry out a request whose answer nobody awaits.
func (w *world) land(r *http.Request) {
	r = r.Clone(context.Background())
	if r.GetBody != nil {
		r.Body, _ = r.GetBody()
	}
	if resp, err := w.transport.RoundTrip(r); err == nil {
		resp.Body.Close()
	}
}

// overtake applies while a late write lands, just ahead of the first request that
// due accepts, or else at the end. With kill, that request is the last.
func (w *world) overtake(late *http.Request, due func(*http.Request) bool, kill bool) error {
	p := w.read()
	land := sync.OnceFunc(func() { w.land(late) })
	defer land()
	var mu sync.Mutex
	dead := false
	w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
		mu.Lock()
		defer mu.Unlock()
		if dead {
			return nil, errors.New("killed")
		} else if due(r) {
			land()
			dead = kill
		}
		return next(r)
	}
	defer func() { w.intercept = nil }()
	return w.execute(p, p.Diff())
}

func TestEveryWriteCanLandLate(t *testing.T) {
	atOnce := func(_, _ *http.Request) bool { return true }
	lastMoment := func(late, r *http.Request) bool {
		if path.Base(late.URL.Path) == "servers" { // which is never sent again without a look
			return r.URL.Path == late.URL.Path+"/detail"
		}
		return r.Method == late.Method && r.URL.Path == late.URL.Path
	}
	eachEdit(t, func(t *testing.T, start func() *world, want map[string]int) {
		for _, when := range []struct {
			due  func(late, r *http.Request) bool
			kill bool
		}{{atOnce, false}, {lastMoment, false}, {lastMoment, true}} {
			for n := 1; ; n++ {
				w := start()
				late := w.killDuring(n)
				if late == nil {
					break
				}
				err := w.overtake(late, func(r *http.Request) bool { return when.due(late, r) }, when.kill)
				switch {
				case when.kill, errors.Is(err, resource.ErrConflict):
					w.converge()
				case err != nil:
					t.Fatalf("after %s %s: %v", late.Method, late.URL, err)
				default:
					w.equal(summary(w.read().Diff()), []string{})
				}
				w.equal(w.census(), want)
			}
		}
	})
}

func TestOnlyAVolumeThatWasNeverUsedIsASpare(t *testing.T) {
	t.Parallel()
	const a = "volume/db/data"
	copyOf := func(w *world, p *Provider) *volume {
		v := p.found.volumes.ours[a]
		opts := volumes.CreateOpts{Name: v.Name, Size: v.Size, Metadata: v.Metadata}
		made, err := volumes.Create(t.Context(), p.api.cinder, opts, nil).Extract()
		w.must(err)
		v, err = p.awaitVolume(t.Context(), made.ID, (*volume).free)
		w.must(err)
		return v
	}
	start := func() (*world, *Provider) {
		w := simulate(t)
		w.declare(db())
		_, p := w.converge()
		return w, p
	}

	t.Log("one that is restored from a backup is not")
	w, p := start()
	w.sim.Pass(time.Hour)
	copyOf(w, p)
	w.refuses(a, "two objects carry its mark")

	t.Log("nor is one that is detached after it was used")
	w, p = start()
	used, s := copyOf(w, p), p.found.server("db")
	w.equal(noticed(w.read().Diff()), []string{a})
	w.must(p.detach(t.Context(), s, p.found.volumes.ours[a], quiet))
	w.must(p.attach(t.Context(), s, used, quiet))
	w.sim.Pass(time.Hour)
	w.must(p.detach(t.Context(), s, used, quiet))
	_, p = w.expect("update " + a)
	if len(p.found.volumes.all) != 1 || p.found.volumes.all[0].ID != used.ID {
		t.Errorf("want only %s, got %+v", used.ID, p.found.volumes.all)
	}

	t.Log("a spare goes with its VM")
	w, p = start()
	copyOf(w, p)
	w.destroy()
}
