package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/resource"
	sandbox "yourplatform.com/orca/internal/sandbox/openstack"
)

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is a cloud, a tree, and the operator's choices for the next run.
type world struct {
	t         tester
	vars      map[string]string
	transport http.RoundTripper
	poll      time.Duration
	sim       *sandbox.Cloud // nil in the lab

	env       *resource.Environment
	options   resource.Options
	leftovers []resource.Leftover
	// intercept, if set, stands between the provider and the cloud.
	intercept func(*http.Request, roundTrip) (*http.Response, error)

	mu     sync.Mutex
	events []string // the last run's requests, and its waits for a node
}

type roundTrip func(*http.Request) (*http.Response, error)

func (f roundTrip) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// simulate returns a world on a new simulator, which is reached without a socket.
func simulate(t tester) *world {
	sim := sandbox.New()
	serve := func(r *http.Request) (*http.Response, error) {
		answer := httptest.NewRecorder()
		sim.ServeHTTP(answer, r)
		return answer.Result(), nil
	}
	return &world{
		t: t, sim: sim, vars: sim.Env("http://127.0.0.1"),
		transport: roundTrip(serve), poll: time.Nanosecond, env: environment("shop"),
	}
}

func environment(cluster string) *resource.Environment {
	return &resource.Environment{Name: "prod", Cluster: cluster, Cloud: &resource.Cloud{
		CIDR: netip.MustParsePrefix("10.0.1.0/24"), ExternalNetwork: "ext-net", SSHKeys: []string{"ssh-ed25519 AAAA ops"},
	}}
}

// neighbour returns another cluster in the same project.
func (w *world) neighbour(suffix string) *world {
	return &world{t: w.t, vars: w.vars, transport: w.transport, poll: w.poll, sim: w.sim, env: environment(w.env.Cluster + suffix)}
}

func address(host int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 1, byte(host)}) }

func machine(name string, host int) resource.VM {
	return resource.VM{Name: name, Flavor: "m2.tiny", Image: "Ubuntu Noble 24.04", PrivateIP: address(host)}
}

// edge is a public master, and db a private agent with a volume.
func edge() resource.VM {
	vm := machine("edge", 10)
	vm.Master, vm.PublicIP, vm.Rules = true, true, []resource.Rule{tcp(443, "0.0.0.0/0", "")}
	return vm
}

func db() resource.VM {
	vm := machine("db", 20)
	vm.Volumes = []resource.Volume{{Name: "data", SizeGB: 2, Mount: "/var/lib/docker"}}
	return vm
}

func tcp(port int, source, service string) resource.Rule {
	return resource.Rule{
		Traffic: resource.Traffic{Protocol: "tcp", From: port, To: port, Source: netip.MustParsePrefix(source)},
		Origin:  resource.Origin{For: service, Cause: "vms/x.toml:1"},
	}
}

func (w *world) declare(vms ...resource.VM) { w.env.VMs = vms }

func (w *world) record(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

// happened returns the last run's events that have the prefix.
func (w *world) happened(prefix string) []string {
	return slices.DeleteFunc(slices.Clone(w.events), func(e string) bool { return !strings.HasPrefix(e, prefix) })
}

func (w *world) provider() *Provider {
	w.events = nil
	run := &resource.Run{Env: w.env, Options: w.options}
	run.Facts.SetLeftovers(w.leftovers)
	return New(Config{
		Getenv: func(name string) string { return w.vars[name] },
		Poll:   w.poll,
		HTTP: &http.Client{Transport: roundTrip(func(r *http.Request) (*http.Response, error) {
			w.record(r.Method + " " + r.URL.Path)
			if w.intercept != nil {
				return w.intercept(r, w.transport.RoundTrip)
			}
			return w.transport.RoundTrip(r)
		})},
		Nodes: w,
	}, run)
}

// AwaitBoot implements Nodes.
func (w *world) AwaitBoot(_ context.Context, vm string) error {
	w.record("await " + vm)
	return nil
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) read() *Provider {
	w.t.Helper()
	p := w.provider()
	w.must(p.Read(context.Background()))
	return p
}

// execute applies a diff as a graph, with independent changes in parallel.
func (w *world) execute(p *Provider, diff resource.Diff) error {
	w.t.Helper()
	if len(diff.Obstacles) > 0 {
		w.t.Fatalf("obstacles: %+v", diff.Obstacles)
	}
	pending := map[resource.Address]bool{}
	for _, c := range diff.Changes {
		if pending[c.Address] {
			w.t.Fatalf("two changes for %s", c.Address)
		}
		pending[c.Address] = true
	}
	type result struct {
		address resource.Address
		err     error
	}
	results, waiting, running := make(chan result), slices.Clone(diff.Changes), 0
	var failed error
	for {
		waiting = slices.DeleteFunc(waiting, func(c resource.Change) bool {
			if slices.ContainsFunc(slices.Concat(c.Needs, c.After), func(a resource.Address) bool { return pending[a] }) {
				return false
			}
			running++
			go func() { results <- result{c.Address, p.Apply(context.Background(), []resource.Change{c}, nil)} }()
			return true
		})
		if running == 0 {
			break
		}
		r := <-results
		running--
		pending[r.address] = r.err != nil
		if r.err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", r.address, r.err))
		}
	}
	if failed == nil && len(waiting) > 0 {
		w.t.Fatalf("these changes wait for each other: %+v", waiting)
	}
	if failed != nil {
		return failed
	}
	return p.Finish(context.Background())
}

// try reads and applies, and returns what went wrong in applying.
func (w *world) try() error {
	w.t.Helper()
	p := w.read()
	return w.execute(p, p.Diff())
}

// converge applies, and demands that the next plan is empty. It returns the
// first plan, and the provider that has made the second.
func (w *world) converge() (resource.Diff, *Provider) {
	w.t.Helper()
	p := w.read()
	diff := p.Diff()
	w.must(w.execute(p, diff))
	events := w.events
	w.options.Replace = nil
	after := w.read()
	if left := after.Diff(); len(left.Changes)+len(left.Obstacles) > 0 {
		w.t.Fatalf("after %q, the plan is %q with obstacles %+v", summary(diff), summary(left), left.Obstacles)
	}
	for _, vm := range w.env.VMs {
		untold := vm.PublicIP && p.run.Facts.PublicIP(vm.Name) != after.run.Facts.PublicIP(vm.Name)
		if after.run.Facts.VMState(vm.Name) != resource.Up || untold {
			w.t.Fatalf("%s is down, or its public address was not told", vm.Name)
		}
	}
	w.events = events
	return diff, after
}

// expect converges, and demands that the plan was exactly this.
func (w *world) expect(want ...string) (resource.Diff, *Provider) {
	w.t.Helper()
	diff, after := w.converge()
	w.equal(summary(diff), want)
	return diff, after
}

// refuses demands an obstacle at the address that says all of the words.
func (w *world) refuses(a resource.Address, words ...string) {
	w.t.Helper()
	obstacles := w.read().Diff().Obstacles
	if !slices.ContainsFunc(obstacles, func(o resource.Obstacle) bool { return o.Address == a && says(o.Message+" "+o.Hint, words...) }) {
		w.t.Fatalf("want an obstacle at %q with %q, got %+v", a, words, obstacles)
	}
}

// destroy removes the cluster, and demands that nothing with its name is left.
func (w *world) destroy() {
	w.t.Helper()
	w.env.VMs, w.options, w.intercept = nil, resource.Options{Prune: true}, nil
	_, after := w.converge()
	for _, o := range everything(after.found) {
		owner := o.mark().cluster
		if owner == w.env.Cluster {
			w.t.Fatalf("%+v is left", o)
		}
	}
}

func (w *world) equal(got, want any) {
	w.t.Helper()
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		w.t.Fatalf("\ngot  %q\nwant %q", got, want)
	}
}

func (w *world) fails(err error, words ...string) {
	w.t.Helper()
	if err == nil || !says(err.Error(), words...) {
		w.t.Fatalf("want an error with %q, got %v", words, err)
	}
}

func says(text string, words ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// summary returns a line for each change, such as "replace vm/db restarts loses".
func summary(diff resource.Diff) []string {
	var lines []string
	for _, c := range diff.Changes {
		line := fmt.Sprintf("%s %s", c.Action, c.Address)
		if c.Address.Kind() == resource.KindNetwork {
			line = fmt.Sprintf("%s network", c.Action)
		}
		if c.Restarts {
			line += " restarts"
		}
		if c.DataLoss != "" {
			line += " loses"
		}
		lines = append(lines, line)
	}
	return lines
}

// fields returns a change's fields, such as "flavor: m2.tiny -> m2.small".
func fields(diff resource.Diff, a resource.Address) []string {
	var lines []string
	for _, f := range changeAt(diff, a).Fields {
		line := f.Name + ":"
		if f.Old != nil {
			line += " " + *f.Old
		}
		line += " ->"
		if f.New != nil {
			line += " " + *f.New
		}
		if f.Note != "" {
			line += " # " + f.Note
		}
		lines = append(lines, line)
	}
	return lines
}

func changeAt(diff resource.Diff, a resource.Address) resource.Change {
	if i := slices.IndexFunc(diff.Changes, func(c resource.Change) bool { return c.Address == a }); i >= 0 {
		return diff.Changes[i]
	}
	return resource.Change{}
}

func noticed(diff resource.Diff) []resource.Address {
	var all []resource.Address
	for _, n := range diff.Notices {
		all = append(all, n.Address)
	}
	return all
}

func everything(inv *inventory) []object {
	return slices.Concat(bases(inv.networks), bases(inv.subnets), bases(inv.routers), bases(inv.groups),
		bases(inv.ports), bases(inv.ips), bases(inv.servers), bases(inv.volumes))
}

func bases[T marked](l listing[T]) []object {
	var all []object
	for _, o := range l.all {
		all = append(all, o.base())
	}
	return all
}

// fingerprint changes when any object of the provider's cluster does.
func fingerprint(p *Provider) string {
	f := p.found
	return digest([]any{p.topology(), f.groups.ours, f.ports.ours, f.ips.ours, f.servers.ours, f.volumes.ours})
}
