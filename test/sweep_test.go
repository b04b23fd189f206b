package test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

// A sweep records the calls of a sound run, and then repeats the run with a fault
// in each. It would pass just as well if no fault ever arrived, so every case
// checks that its call was made, and a tally that the command has felt the faults.

// A call is a request to an API, or something that a host is asked over SSH.
type call struct {
	system string // onHosts, or that of a sandbox.Request
	text   string
	writes bool
}

const onHosts = "hosts"

// varying matches what differs from run to run: IDs, hashes and the fields of a receipt.
var varying = regexp.MustCompile(`-[a-z2-7]{12}\.service| (?:once|now) [a-z2-7]{12}$|` +
	`[0-9a-f][0-9a-f-]{11,}( [0-9a-f]{12})*|v1_\w*_(ok|pending)`)

// kind names the call alike in every run.
func (c call) kind() string { return strings.TrimSpace(varying.ReplaceAllString(c.text, "*$2")) }

// intercept has f decide the fate of each call, one at a time, until stop is called.
// A host knows the faults Error, Drop and LostAnswer.
func (w *world) intercept(f func(call) sandbox.Fault) (stop func()) {
	var mu sync.Mutex
	decide := func(c call) sandbox.Fault {
		mu.Lock()
		defer mu.Unlock()
		if f == nil {
			return sandbox.None
		}
		return f(c)
	}
	tapHosts := func() {
		for _, h := range w.hosts() {
			h.Intercept(func(c hosts.Call) hosts.Fault { return hosts.Fault(decide(call{onHosts, c.String(), c.Writes()})) })
		}
	}
	tapHosts()
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.System == "openstack" {
			tapHosts() // a new host is asked nothing before the cloud has shown its key
		}
		return decide(call{r.System, r.String(), r.Writes()})
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		f = nil
	}
}

// hosts returns the simulated hosts that have been reached.
func (w *world) hosts() (all []*hosts.Host) {
	for _, vm := range w.env.VMs {
		if h := w.controller.Host(vm.Name); h != nil {
			all = append(all, h)
		}
	}
	return all
}

// record returns the calls that do makes.
func (w *world) record(do func()) (calls []call) {
	stop := w.intercept(func(c call) sandbox.Fault {
		calls = append(calls, c)
		return sandbox.None
	})
	do()
	stop()
	return calls
}

func writing(calls []call) []call {
	return slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !c.writes })
}

// A target is the nth call of its kind. Its place among all calls would vary, since changes run side by side.
type target struct {
	call
	nth int
}

func (t target) String() string { return fmt.Sprintf("%s #%d", t.kind(), t.nth) }

// name is String for a subtest, in whose name a slash would start another.
func (t target) name() string { return strings.ReplaceAll(t.String(), "/", ".") }

func targets(calls []call) (all []target) {
	seen := map[string]int{}
	for _, c := range calls {
		seen[c.kind()]++
		all = append(all, target{c, seen[c.kind()]})
	}
	return all
}

// A sight picks a target out of the calls of a run.
type sight struct {
	target
	seen int
}

func (s *sight) hits(c call) bool {
	if c.kind() != s.kind() {
		return false
	}
	s.seen++
	return s.seen == s.nth
}

func (s *sight) mustHaveFired(t *testing.T) {
	t.Helper()
	if s.seen < s.nth {
		t.Fatalf("the run has not made the call %s", s.target)
	}
}

// sample returns n targets on hosts and n others, which depend only on their own
// names and the test's. SEEDS replaces n. With n = 0 or SWEEP=all it returns all.
func sample(t *testing.T, all []target, n uint64) (some []target) {
	t.Helper()
	if len(all) == 0 {
		t.Fatal("there is no call to spoil")
	}
	if n == 0 || os.Getenv("SWEEP") == "all" {
		return all
	}
	rank := func(x target) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(t.Name()+x.String()))) }
	taken := map[bool]uint64{}
	for _, x := range slices.SortedFunc(slices.Values(all), func(a, b target) int { return strings.Compare(rank(a), rank(b)) }) {
		taken[x.system == onHosts]++
		if taken[x.system == onHosts] <= seeds(t, n) {
			some = append(some, x)
		}
	}
	return some
}

// A tally counts, for each sort of fault, the cases and those in which the command has felt it.
type tally struct {
	mu          sync.Mutex
	cases, felt map[string]int
}

// newTally fails the test at its end if few faults of a sort were felt. Not all
// are: some writes are only tidying, and some can be repeated to no effect.
func newTally(t *testing.T) *tally {
	y := &tally{cases: map[string]int{}, felt: map[string]int{}}
	t.Cleanup(func() {
		t.Logf("cases: %v; felt: %v", y.cases, y.felt)
		for sort, cases := range y.cases {
			if 4*y.felt[sort] < cases {
				t.Errorf("%s: the command has felt %d of %d faults", sort, y.felt[sort], cases)
			}
		}
	})
	return y
}

func (y *tally) add(sort string, c call, felt bool) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if c.system == onHosts {
		sort += " on hosts"
	}
	y.cases[sort]++
	if felt {
		y.felt[sort]++
	}
}
