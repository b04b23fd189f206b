package apply

import (
	"context"
	"errors"
	"time"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

// A round is one graph. Steps that do not wait for each other run at the same time.
// A failure stops what depends on it, and lets every other branch finish.

// parallelism bounds the steps under way that have not answered yet. Most of a step is waiting,
// as for a server to boot. In a large plan more of them wait together, and so share their polls.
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

// apply returns the outcome of each step, in their order.
func (g *graph) apply(ctx context.Context, steps []plan.Step) []Outcome {
	type event struct {
		step  int
		ended *Outcome // nil if it has only answered
	}
	s, events := newSchedule(steps), make(chan event)
	for running := 0; ; {
		for s.working < parallelism(len(steps)) && len(s.ready) > 0 && !g.stopped(ctx) {
			i := s.start()
			running++
			go func() {
				outcome := g.run(resource.OnAnswer(ctx, func() { events <- event{step: i} }), steps[i])
				events <- event{i, &outcome}
			}()
		}
		if running == 0 {
			return s.outcomes
		}
		if e := <-events; e.ended == nil {
			s.answer(e.step)
		} else {
			running--
			s.end(e.step, *e.ended)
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
