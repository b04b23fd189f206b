package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

// A round is one graph. Steps that do not wait for each other run at the same time.
// A failure stops what depends on it, and lets every other branch finish.

// parallelism bounds the steps under way. Most of a step is waiting, for a server to boot or
// a service to settle. In a large plan more of them wait together, and so share their polls.
func parallelism(steps int) int { return max(32, steps/8) }

// Status is how a step ended.
type Status string

// Every step ends in one of these.
const (
	Done     Status = "done"
	Failed   Status = "failed"
	NotTried Status = "not tried"
)

// An Outcome is the end of one step.
type Outcome struct {
	plan.Step
	Status Status
	// Err is why the step failed or was not tried.
	Err  error
	Took time.Duration
}

// An Observer is told of progress. Its methods are called concurrently.
type Observer interface {
	Started(plan.Step)
	Progressed(step plan.Step, note string)
	Ended(Outcome)
}

type graph struct {
	provider func(resource.Address) resource.Provider
	observer Observer
	// stop, once closed, keeps further steps from starting. Those under way go
	// on; to end them too, cancel the context.
	stop <-chan struct{}
}

// apply returns the outcome of each step of the plan, in the plan's order.
func (g *graph) apply(ctx context.Context, p *plan.Plan) []Outcome {
	steps := p.Steps()
	outcomes := make([]Outcome, len(steps))
	waiting, dependents := make([]int, len(steps)), make([][]int, len(steps))
	var ready []int
	for i, step := range steps {
		outcomes[i] = Outcome{Step: step, Status: NotTried, Err: resource.ErrInterrupted}
		waiting[i] = len(step.After)
		if waiting[i] == 0 {
			ready = append(ready, i)
		}
		for _, j := range step.After {
			dependents[j] = append(dependents[j], i)
		}
	}
	var block func(i int, cause error)
	block = func(i int, cause error) {
		for _, j := range dependents[i] {
			if errors.Is(outcomes[j].Err, resource.ErrInterrupted) { // nothing has blocked it yet
				outcomes[j].Err = cause
				block(j, cause)
			}
		}
	}

	ended := make(chan int)
	for running := 0; ; running-- {
		for ; len(ready) > 0 && running < parallelism(len(steps)) && !g.stopped(ctx); ready = ready[1:] {
			running++
			go func(i int) {
				outcomes[i] = g.run(ctx, steps[i])
				ended <- i
			}(ready[0])
		}
		if running == 0 {
			return outcomes
		}
		i := <-ended
		if outcomes[i].Status != Done {
			block(i, fmt.Errorf("it waits for %s", steps[i].Name()))
			continue
		}
		for _, j := range dependents[i] {
			waiting[j]--
			if waiting[j] == 0 {
				ready = append(ready, j)
			}
		}
	}
}

func (g *graph) stopped(ctx context.Context) bool {
	select {
	case <-g.stop:
		return true
	default:
		return ctx.Err() != nil
	}
}

func (g *graph) run(ctx context.Context, step plan.Step) Outcome {
	start := time.Now()
	g.observer.Started(step)
	provider := g.provider(step.Changes[0].Address)
	err := provider.Apply(ctx, step.Changes, func(note string) { g.observer.Progressed(step, note) })
	outcome := Outcome{Step: step, Status: Done, Err: err, Took: time.Since(start)}
	if err != nil {
		outcome.Status = Failed
	}
	if errors.Is(err, resource.ErrInterrupted) {
		outcome.Status = NotTried
	}
	g.observer.Ended(outcome)
	return outcome
}
