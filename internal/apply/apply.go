// Package apply carries out a plan as one graph. Steps that do not wait for
// each other run at the same time. A failure stops what depends on it and lets
// every other branch finish.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

// parallelism bounds the steps under way. Most of a step is waiting, for a
// server to boot or a service to settle.
const parallelism = 32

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

// An Applier carries out plans.
type Applier struct {
	Providers map[resource.System]resource.Provider
	Observer  Observer
	// Stop, once closed, keeps further steps from starting. Those under way go
	// on; to end them too, cancel the context.
	Stop <-chan struct{}
}

// Apply returns the outcome of each step of the plan, in the plan's order.
func (a *Applier) Apply(ctx context.Context, p *plan.Plan) []Outcome {
	steps := p.Steps()
	outcomes := make([]Outcome, len(steps))
	waiting, dependents := make([]int, len(steps)), make([][]int, len(steps))
	var ready []int
	for i, step := range steps {
		outcomes[i] = Outcome{Step: step, Status: NotTried, Err: resource.ErrInterrupted}
		if waiting[i] = len(step.After); waiting[i] == 0 {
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
		for ; len(ready) > 0 && running < parallelism && !a.stopped(ctx); ready = ready[1:] {
			running++
			go func(i int) {
				outcomes[i] = a.run(ctx, steps[i])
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
			if waiting[j]--; waiting[j] == 0 {
				ready = append(ready, j)
			}
		}
	}
}

func (a *Applier) stopped(ctx context.Context) bool {
	select {
	case <-a.Stop:
		return true
	default:
		return ctx.Err() != nil
	}
}

func (a *Applier) run(ctx context.Context, step plan.Step) Outcome {
	start := time.Now()
	a.Observer.Started(step)
	provider := a.Providers[step.Changes[0].Address.Kind().System()]
	err := provider.Apply(ctx, step.Changes, func(note string) { a.Observer.Progressed(step, note) })
	outcome := Outcome{Step: step, Status: Done, Err: err, Took: time.Since(start)}
	if err != nil {
		outcome.Status = Failed
	}
	if errors.Is(err, resource.ErrInterrupted) {
		outcome.Status = NotTried
	}
	a.Observer.Ended(outcome)
	return outcome
}

// A Result is how one change ended, as plain data.
type Result struct {
	Address resource.Address `json:"address"`
	Action  resource.Action  `json:"action"`
	Status  Status           `json:"status"`
	Reason  string           `json:"reason,omitempty"`
}

// Results returns the result of each change, with secrets hidden by redact.
func Results(outcomes []Outcome, redact func(string) string) []Result {
	results := []Result{}
	for _, o := range outcomes {
		var reason string
		if o.Err != nil {
			reason = redact(o.Err.Error())
		}
		for _, c := range o.Changes {
			results = append(results, Result{c.Address, c.Action, o.Status, reason})
		}
	}
	return results
}

// With returns the results that have the status.
func With(results []Result, status Status) []Result {
	return slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return r.Status != status })
}
