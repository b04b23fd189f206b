package test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"yourplatform.com/orca/internal/sandbox/hosts"
)

// A wiredTree is the services that a test adds to a hostedWorld with three VMs.
// Random edits keep it valid.
type wiredTree struct {
	*rand.Rand
	services map[string]*wiredService
	hosts    map[string]int // the last byte of an agent's address
}

type wiredService struct {
	vm, domain, calls   string
	version, port, open int
	secret, held        bool
}

func wiredNames() []string { return []string{"alpha", "bravo", "delta", "gamma"} }

// invent returns a service whose ports are no other's.
func (t *wiredTree) invent(name string) *wiredService {
	n := slices.Index(wiredNames(), name)
	return &wiredService{
		vm: pick(t.Rand, "vm-a", "vm-b", "vm-c"), domain: pick(t.Rand, "", name, name+"-www"), calls: pick(t.Rand, wiredNames()...),
		port: 9000 + 10*n + t.IntN(2), open: pick(t.Rand, 0, 7000+10*n, 7001+10*n), secret: t.IntN(2) == 0,
	}
}

func (t *wiredTree) edit() {
	name := pick(t.Rand, wiredNames()...)
	s, other := t.services[name], t.invent(name)
	if s == nil {
		t.services[name] = other
		return
	}
	switch t.IntN(9) {
	case 0:
		delete(t.services, name)
	case 1:
		s.vm = other.vm
	case 2:
		s.domain = other.domain
	case 3:
		s.calls = other.calls
	case 4:
		s.port ^= 1
	case 5:
		s.open = other.open
	case 6:
		s.version++
	case 7:
		other.held = true
		t.services[name] = other
	case 8:
		t.hosts[pick(t.Rand, "vm-b", "vm-c")] ^= 1
	}
}

func (t *wiredTree) write(w *world) {
	w.privateB(t.hosts["vm-b"])
	w.machine("vm-c", t.hosts["vm-c"])
	for _, name := range append(wiredNames(), "app") {
		for _, vm := range []string{"vm-a", "vm-b", "vm-c"} {
			w.check(os.RemoveAll(filepath.Join(w.dir, "manifests", vm, name+".toml")))
		}
	}
	for name, s := range t.services {
		image, keys := fmt.Sprint(name, ":", s.version), []string{}
		if s.held {
			image = "placeholder"
		}
		if s.domain != "" {
			keys = append(keys, fmt.Sprintf(`domain = "%s.hosted.test"`, s.domain))
		}
		if s.open != 0 {
			keys = append(keys, fmt.Sprintf(`public_ports = ["%d"]`, s.open))
		}
		if s.secret {
			keys = append(keys, appKey)
		}
		if s.calls != name && t.services[s.calls] != nil {
			keys = append(keys, fmt.Sprintf(`env.PEER = "${service.%s.address}"`, s.calls))
		}
		w.manifest(s.vm, name, image, keys...)
		w.replace("manifests/"+s.vm+"/"+name+".toml", "port = 8080", fmt.Sprint("port = ", s.port))
	}
}

// choices returns random flags that widen a run, and others that narrow it.
func (t *wiredTree) choices() (wider, narrower []string) {
	if t.IntN(2) == 0 {
		wider = append(wider, "--prune")
	}
	if t.IntN(5) == 0 {
		wider = append(wider, "--replace=vm/"+pick(t.Rand, "vm-b", "vm-c"))
	}
	service := "service/" + pick(t.Rand, slices.Sorted(maps.Keys(t.services))...)
	return wider, pick(t.Rand, nil, nil, []string{"--only=" + service}, []string{"--exclude=" + service},
		[]string{pick(t.Rand, "--only=", "--exclude=") + pick(t.Rand, "service", "dns", "firewall", "vm")})
}

// outages makes some things unreadable.
func (t *wiredTree) outages(w *world) (names []string, mends []func()) {
	if t.IntN(3) == 0 {
		names, mends = append(names, "Infisical"), append(mends, w.refuseToken())
	}
	if t.IntN(6) == 0 {
		names, mends = append(names, "PowerDNS"), append(mends, w.silenceDNS())
	}
	if t.IntN(4) == 0 {
		vm := pick(t.Rand, "vm-b", "vm-c")
		names, mends = append(names, vm), append(mends, w.silenceSSH(vm, pick(t.Rand, hosts.Dial, hosts.Login)))
	}
	return names, mends
}

// heldBack reports whether a run has left out a change of the whole plan for the sake of a service.
func heldBack(whole, run shownPlan) bool {
	return slices.ContainsFunc(whole.addresses(), func(address string) bool {
		named := slices.ContainsFunc(wiredNames(), func(service string) bool {
			return address != "service/"+service && run.notes(address, service)
		})
		return named && !slices.Contains(run.addresses(), address)
	})
}

// round edits the tree, applies a part of it with some things unreadable, and then
// all of it. It reports whether the first apply held something back.
func (t *wiredTree) round(w *world) (held bool) {
	before := w.look()
	for range 1 + t.IntN(3) {
		t.edit()
	}
	if len(t.services) == 0 {
		t.edit()
	}
	t.write(w)
	wider, narrower := t.choices()
	whole := w.plan(wider...)
	flags := slices.Concat(wider, narrower, whole.consents())
	unreadable, mends := t.outages(w)
	r := w.run("apply --yes --format=json", flags...)
	for _, mend := range mends {
		mend()
	}
	after := w.look()

	for _, s := range t.services {
		s.held = false
	}
	t.write(w)
	w.must("apply --yes --prune", w.allowAll("plan", "--prune")...)
	w.must("plan", "--prune", "--detailed-exitcode")
	end := w.look()

	for name, was := range before.containers {
		stored, _ := w.controller.Record(name)
		now, runs := after.containers[name]
		sent := runs && (now.ID != was.ID || after.records[name].text != before.records[name].text)
		pruned := !runs && slices.Contains(wider, "--prune") && !strings.Contains(string(stored), was.Image)
		// A service that is as the tree wants it may lose what the tree takes, such as the domain of its forwarder.
		upToDate := end.containers[name].ID == was.ID && end.records[name].text == before.records[name].text
		lost := slices.DeleteFunc(after.lost(before, name), func(thing string) bool {
			return upToDate && !slices.Contains(end.belongings(name), thing)
		})
		// A forwarder that has left the tree counts only as a way to its service.
		spare := strings.Contains(name, "-ingress") && end.containers[name].ID == ""
		if !sent && !pruned && !spare && len(lost) > 0 {
			w.t.Fatalf("with %q, and %q unreadable, %s was left as it was and has lost %q\n%s", flags, unreadable, name, lost, r.stderr)
		}
	}
	return r.stdout != "" && heldBack(whole, w.parsePlan(r))
}

// Whatever the tree, the edit and the selection, and whatever cannot be read,
// nothing is taken from a service that the run leaves as it is.
func TestNothingIsTakenFromWhatStays(t *testing.T) {
	t.Parallel()
	const rounds = 5
	var cases, held atomic.Int64
	t.Cleanup(func() {
		t.Logf("%d cases, of which %d held something back", cases.Load(), held.Load())
		if held.Load() == 0 {
			t.Error("no case has put the rule to the test")
		}
	})
	for seed := range seeds(t, 6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			tree := &wiredTree{
				Rand: rand.New(rand.NewPCG(seed, 1)), services: map[string]*wiredService{}, hosts: map[string]int{"vm-b": 20, "vm-c": 30},
			}
			for _, name := range wiredNames() {
				tree.services[name] = tree.invent(name)
			}
			w := runningWorld(t, tree.write)
			for range rounds {
				cases.Add(1)
				if tree.round(w) {
					held.Add(1)
				}
			}
		})
	}
}
