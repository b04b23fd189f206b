package openstack

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/resource"
)

// TestMain keeps the property test quick. -rapid.checks asks for more.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "15"); err != nil {
		panic(err)
	}
	m.Run()
}

func answer(status int, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
}

// killAfter applies, but no request after the first n reaches the cloud. It
// reports whether that cut the run short.
func (w *world) killAfter(n int) bool {
	p := w.read()
	var sent atomic.Int64
	w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
		nth := sent.Add(1)
		if nth > int64(n) {
			return nil, errors.New("killed")
		}
		return next(r)
	}
	err := w.execute(p, p.Diff())
	w.intercept = nil
	if err != nil {
		w.fails(err, "killed")
	}
	return err != nil
}

// census returns the names of all objects in the project.
func (w *world) census() map[string]int {
	names := map[string]int{}
	w.read() // lets the last deletes finish
	for _, o := range everything(w.read().found) {
		names[o.Name]++
	}
	return names
}

// eachEdit tests each kind of run. start returns a new world in which that run is
// due, and want is the census after it.
func eachEdit(t *testing.T, test func(t *testing.T, start func() *world, want map[string]int)) {
	t.Parallel()
	for name, edit := range map[string]func(*world){
		"create": nil,
		"resize": func(w *world) { w.env.VM("db").Flavor, w.env.VM("edge").Flavor = "m2.small", "m2.small" },
		"grow":   func(w *world) { w.env.VM("db").Volumes[0].SizeGB = 9 },
		"move":   func(w *world) { w.env.VM("edge").PrivateIP = address(12) },
		"rules":  func(w *world) { w.env.VM("edge").Rules = []resource.Rule{tcp(80, "0.0.0.0/0", "")} },
		"replace": func(w *world) {
			vm := w.env.VM("db")
			vm.Image, vm.RootGB, vm.Volumes[0].SizeGB = "Ubuntu Jammy 22.04", 5, 9
		},
		"destroy": func(w *world) { w.env.VMs, w.options.Prune = nil, true },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start := func() *world {
				w := simulate(t)
				w.declare(db(), edge())
				if edit != nil {
					w.must(w.try())
					edit(w)
				}
				return w
			}
			w := start()
			w.converge()
			test(t, start, w.census())
		})
	}
}

func TestKilledAtEveryRequest(t *testing.T) {
	eachEdit(t, func(_ *testing.T, start func() *world, want map[string]int) {
		for n := 1; ; n++ {
			w := start()
			if !w.killAfter(n) {
				break
			}
			w.converge()
			w.equal(w.census(), want)
		}
	})
}

func TestAVolumeGoesRightAfterItsServer(t *testing.T) {
	w := simulate(t)
	w.declare(db())
	w.converge()
	w.destroy()
	w.equal(w.happened("POST /compute"), []string{})
}

func TestRootVolumeEditedDuringBuild(t *testing.T) {
	t.Parallel()
	for n := 1; ; n++ {
		w := simulate(t)
		w.declare(machine("a", 10))
		w.env.VMs[0].RootGB = 5
		killed := w.killAfter(n)
		if !killed {
			break
		}
		w.env.VMs[0].RootGB = 6
		w.converge()
	}
}

func TestLostAnswersAreLookedFor(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func() (*http.Response, error){
		"reset":   func() (*http.Response, error) { return nil, errors.New("connection reset") },
		"timeout": func() (*http.Response, error) { return answer(504, "<html>"), nil },
		"hollow":  func() (*http.Response, error) { return answer(202, "{}"), nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := simulate(t)
			w.declare(db(), edge())
			w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
				resp, err := next(r)
				if r.Method == http.MethodGet || path.Base(r.URL.Path) == "tokens" {
					return resp, err
				}
				return lose()
			}
			w.converge()
			w.equal(len(w.happened("POST /compute/v2.1/servers")), 2)
		})
	}

	w := simulate(t)
	w.declare(db())
	w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
		if r.Method == http.MethodPost && path.Base(r.URL.Path) == "servers" {
			return answer(503, ""), nil
		}
		return next(r)
	}
	w.fails(w.try(), "creating the server", "503")
	w.equal(len(w.happened("POST /compute/v2.1/servers")), 1)
}

func TestOddReadsAreErrors(t *testing.T) {
	t.Parallel()
	w := simulate(t)
	w.declare(edge())
	w.read()
	reads := w.happened("GET")
	w.equal(len(reads), 13)
	for _, read := range reads {
		key := strings.ReplaceAll(path.Base(strings.TrimSuffix(read, "/detail")), "-", "_")
		for _, odd := range []struct {
			status int
			body   string
		}{
			{200, "<html>Maintenance</html>"}, {200, ""}, {200, "{}"}, {200, "null"}, {204, ""}, {404, "{}"}, {500, "oops"},
			{200, `{"KEY":null}`}, {200, `{"KEY":{}}`}, {200, `{"KEY":[{}]}`}, {200, `{"KEY":[{"id":"a"}`},
			{200, `{"KEY":[],"KEY_links":[{"rel":"next","href":"?marker=a"}]}`},
			{200, `{"KEY":[{"id":"a"}],"KEY_links":[{"rel":"next","href":"?marker=a"}]}`},
		} {
			w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
				if "GET "+r.URL.Path == read {
					return answer(odd.status, strings.ReplaceAll(odd.body, "KEY", key)), nil
				}
				return next(r)
			}
			if err := w.provider().Read(t.Context()); err == nil {
				t.Errorf("%s: no error for %v", read, odd)
			}
		}
	}
}

func TestPagesAndExpiredTokens(t *testing.T) {
	t.Parallel()
	w := simulate(t)
	w.sim.SetPageSize(1)
	w.declare(db(), edge())
	p := w.read()
	w.sim.ExpireTokens()
	w.must(w.execute(p, p.Diff()))
	w.expect()
}

func TestErrorsQuoteNoUserData(t *testing.T) {
	t.Parallel()
	w := simulate(t)
	w.declare(db())
	w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
		if r.Method == http.MethodPost && path.Base(r.URL.Path) == "servers" {
			sent, _ := io.ReadAll(r.Body)
			return answer(400, fmt.Sprintf(`{"badRequest":{"message":%q}}`, sent)), nil
		}
		return next(r)
	}
	err := w.try()
	w.fails(err, "400 Bad Request", "withheld")
	if strings.Contains(err.Error(), "I2Nsb3Vk") {
		t.Errorf("the error quotes user data: %v", err)
	}
}

func TestBrokenServersAndVolumes(t *testing.T) {
	t.Parallel()
	w := simulate(t)
	w.declare(db())
	w.sim.FailNextBoot("No valid host was found.")
	w.fails(w.try(), "ERROR", "No valid host was found.")
	diff, p := w.expect("replace vm/db loses")
	w.equal(diff.Changes[0].Reason, "the server is in state ERROR: No valid host was found.")

	w.env.VMs[0].Flavor = "m2.small"
	w.sim.FailNextResize()
	w.fails(w.try(), "resize to m2.small failed", "still m2.tiny")
	w.expect("update vm/db restarts")

	w.must(p.detach(t.Context(), p.found.server("db"), p.found.volumes.ours["volume/db/data"], quiet))
	w.sim.BreakVolume("shop-db-data", "error_extending")
	w.refuses("volume/db/data", "error_extending")
	w.sim.BreakVolume("shop-db-data", "error")
	w.expect("replace volume/db/data loses")

	w.sim.BreakServer(p.found.server("db").ID, "The host is gone.")
	w.destroy()
}

func drawVMs(t *rapid.T, sizes map[string]int) []resource.VM {
	var vms []resource.VM
	for i, name := range []string{"a", "b", "c"} {
		if rapid.IntRange(0, 3).Draw(t, "absent") == 3 {
			continue
		}
		vm := machine(name, 10*i+rapid.IntRange(2, 3).Draw(t, "host"))
		vm.Master, vm.PublicIP = name == "b", rapid.Bool().Draw(t, "public")
		vm.Flavor = rapid.SampledFrom([]string{"m2.tiny", "m2.small"}).Draw(t, "flavor")
		images := []string{"Ubuntu Noble 24.04", "Ubuntu Noble 24.04 (2025-09-01)", "Ubuntu Jammy 22.04"}
		vm.Image = rapid.SampledFrom(images).Draw(t, "image")
		vm.RootGB = rapid.SampledFrom([]int{0, 0, 0, 5}).Draw(t, "root_gb")
		for _, volume := range []string{"x", "y"} {
			if rapid.Bool().Draw(t, "volume") {
				sizes[name+volume] += rapid.IntRange(0, 1).Draw(t, "growth")
				vm.Volumes = append(vm.Volumes, resource.Volume{Name: volume, SizeGB: 1 + sizes[name+volume], Mount: "/" + volume})
			}
		}
		for _, port := range rapid.SliceOfDistinct(rapid.SampledFrom([]int{22, 80, 5432}), rapid.ID).Draw(t, "ports") {
			source := rapid.SampledFrom([]string{"0.0.0.0/0", "::/0", "10.0.1.2/32"}).Draw(t, "source")
			vm.Rules = append(vm.Rules, tcp(port, source, rapid.SampledFrom([]string{"", "pg"}).Draw(t, "for")))
		}
		vms = append(vms, vm)
	}
	return vms
}

// drift does one thing by hand, and does not wait for it to finish. The cloud may refuse.
func (w *world) drift(t *rapid.T) {
	p, ctx := w.read(), context.Background()
	parts := p.found.parts()
	if len(parts) == 0 {
		return
	}
	a := rapid.SampledFrom(parts).Draw(t, "victim")
	s := p.found.server(vmOf(a))
	switch how := rapid.IntRange(0, 3).Draw(t, "how"); {
	case a.Kind() == resource.KindVM && how == 0:
		_ = p.api.servers.delete(ctx, s.ID)
	case a.Kind() == resource.KindVM && how == 1:
		w.sim.BreakServer(s.ID, "broken")
	case a.Kind() == resource.KindVM && how == 2:
		servers.Stop(ctx, p.api.nova, s.ID)
	case a.Kind() == resource.KindVM:
		servers.Suspend(ctx, p.api.nova, s.ID)
	case a.Kind() == resource.KindIP && how > 0:
		_ = p.associate(ctx, p.found.ips.ours[a].ID, "", "")
	case a.Kind() == resource.KindVolume && s != nil:
		_ = p.detach(ctx, s, p.found.volumes.ours[a], quiet)
	case a.Kind() != resource.KindVolume:
		_ = p.remove(ctx, a, quiet)
	}
}

func TestAnyEditDriftAndKillConverges(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := simulate(t)
		stage := w.neighbour("-stage")
		stage.declare(edge())
		_, theirs := stage.converge()
		before := w.census()

		sizes := map[string]int{}
		for range 3 {
			w.env.VMs, w.options.Prune = drawVMs(t, sizes), rapid.Bool().Draw(t, "prune")
			w.leftovers = rapid.SampledFrom([][]resource.Leftover{nil, {{Name: "old", VM: "a", HasData: true}}}).Draw(t, "leftovers")
			for range rapid.IntRange(0, 2).Draw(t, "drifts") {
				w.drift(t)
			}
			// After a kill, the tree may be edited again before the next run.
			w.killAfter(rapid.IntRange(0, 60).Draw(t, "kill"))
			if rapid.Bool().Draw(t, "finish") {
				w.converge()
			}
		}
		w.converge()
		w.destroy()
		w.equal(w.census(), before)
		w.equal(fingerprint(stage.read()), fingerprint(theirs))
	})
}
