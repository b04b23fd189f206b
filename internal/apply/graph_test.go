package apply

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

type fakeProvider struct {
	resource.Provider
	apply func(context.Context, resource.Change) error
}

func (f fakeProvider) Apply(ctx context.Context, changes []resource.Change, _ func(string)) error {
	return f.apply(ctx, changes[0])
}

type silent struct{}

func (silent) Started(plan.Step)            {}
func (silent) Progressed(plan.Step, string) {}
func (silent) Ended(Outcome)                {}

func service(i int) resource.Address { return resource.KindService.Address(strconv.Itoa(i)) }

func applyAll(changes []resource.Change, stop <-chan struct{}, apply func(context.Context, resource.Change) error) []Outcome {
	g := graph{provider: func(resource.Address) resource.Provider { return fakeProvider{apply: apply} }, observer: silent{}, stop: stop}
	return g.apply(context.Background(), plan.Of(new(resource.Environment), resource.Options{}, resource.Diff{Changes: changes}).Steps())
}

// A step runs once, and exactly if all that it waits for has succeeded.
func TestAnyGraph(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		changes, fails := make([]resource.Change, rapid.IntRange(1, 50).Draw(t, "n")), map[resource.Address]bool{}
		for i := range changes {
			changes[i].Address, fails[service(i)] = service(i), rapid.IntRange(0, 9).Draw(t, "fails") == 5
			for _, j := range rapid.SliceOfN(rapid.IntRange(i+1, 60), 0, 3).Draw(t, "after") {
				changes[i].After = append(changes[i].After, service(j))
			}
		}
		var mu sync.Mutex
		var ran []resource.Address
		outcomes := applyAll(changes, nil, func(_ context.Context, c resource.Change) error {
			mu.Lock()
			defer mu.Unlock()
			ran = append(ran, c.Address)
			if fails[c.Address] {
				return errors.New("failed")
			}
			return nil
		})
		status := map[resource.Address]Status{}
		for _, o := range outcomes {
			status[o.Changes[0].Address] = o.Status
		}
		for _, c := range changes {
			want, at := map[bool]Status{false: Done, true: Failed}[fails[c.Address]], slices.Index(ran, c.Address)
			for _, before := range c.After {
				if s, planned := status[before]; planned && s != Done {
					want = NotTried
				} else if at >= 0 && slices.Index(ran, before) > at {
					t.Fatalf("%s ran before %s", c.Address, before)
				}
			}
			if status[c.Address] != want || (at < 0) != (want == NotTried) || slices.Contains(ran[at+1:], c.Address) {
				t.Fatalf("%s is %s, want %s; ran %v", c.Address, status[c.Address], want, ran)
			}
		}
	})
}

func TestBranchesRunTogetherAndFinishAfterStop(t *testing.T) {
	stop := make(chan struct{})
	var both sync.WaitGroup
	both.Add(2)
	go func() { both.Wait(); close(stop) }()
	changes := []resource.Change{{Address: service(1)}, {Address: service(2)}, {Address: service(3), After: []resource.Address{service(1)}}}
	outcomes := applyAll(changes, stop, func(context.Context, resource.Change) error {
		both.Done()
		<-stop
		return nil
	})
	if outcomes[0].Status != Done || outcomes[1].Status != Done || !errors.Is(outcomes[2].Err, resource.ErrInterrupted) {
		t.Errorf("%+v", outcomes)
	}
}

// Each of these would hang if a step that has answered held its slot, or held up one that is early.
func TestStepsSettleTogether(t *testing.T) {
	for _, chained := range []bool{false, true} {
		changes := make([]resource.Change, 100)
		var all sync.WaitGroup
		for i := range changes {
			all.Add(1)
			if changes[i].Address = service(i); chained {
				changes[i].After = []resource.Address{service(i - 1)}
				changes[i].Early = changes[i].After
			}
		}
		for _, o := range applyAll(changes, nil, func(ctx context.Context, _ resource.Change) error {
			resource.Answered(ctx)
			all.Done()
			all.Wait()
			return nil
		}) {
			if o.Status != Done {
				t.Fatalf("%+v", o)
			}
		}
	}
}

func TestAFailureReachesPastAStepThatWasEarly(t *testing.T) {
	first := []resource.Address{service(1)}
	changes := []resource.Change{
		{Address: service(1)}, {Address: service(2), After: first, Early: first},
		{Address: service(3), After: []resource.Address{service(2)}},
	}
	second := make(chan struct{})
	outcomes := applyAll(changes, nil, func(ctx context.Context, c resource.Change) error {
		if resource.Answered(ctx); c.Address != service(1) {
			close(second)
			return nil
		}
		<-second
		return errors.New("it has not lasted")
	})
	if outcomes[0].Status != Failed || outcomes[1].Status != Done || outcomes[2].Status != NotTried {
		t.Errorf("%+v", outcomes)
	}
}
