// Package apply is the one loop by which anything is changed: it takes the lock,
// surveys, plans, asks, runs a round, surveys again, and records what it has done.
// It names no system.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/survey"
)

// A Job is what to make of some systems.
type Job struct {
	Run     *resource.Run
	Sources []survey.Source
	Journal Journal
	// Saved, if set, is the plan that was reviewed. The job does that, or nothing.
	Saved Reviewed
}

// Reviewed is a saved plan.
type Reviewed interface {
	// Check returns why a fresh plan is not the one that was reviewed.
	Check(fresh *plan.Plan) error
}

// An Operator is whoever runs the job: asked, and told of its progress.
type Operator interface {
	Observer
	// Show presents the first plan, and ShowMore what a later round adds to it.
	Show(*plan.Plan)
	ShowMore(*plan.Plan)
	// Confirm returns an error unless what has been shown is to be done.
	Confirm(context.Context) error
	// Writing is told before each round, and Retrying before one that follows a conflict.
	Writing()
	Retrying()
	// Redact hides the secrets in what a server has said.
	Redact(string) string
}

// A Lock keeps two jobs on one environment apart.
type Lock interface {
	// Hold runs f under the lock, with a context that ends if that is lost.
	Hold(ctx context.Context, f func(context.Context) error) error
}

// A Journal is where jobs are recorded.
type Journal interface {
	// Begin comes before the first write, and End after the last, whatever has happened.
	Begin(ctx context.Context, changes []resource.Change) error
	End(ctx context.Context, r *Report, failure error) error
}

// A Report is the plan of all rounds together, and what came of each change that was tried.
type Report struct {
	*plan.Plan
	Results []Result `json:"results"`
}

// Run does a job, which prepare makes once the lock is held. The report is nil if
// no plan has been shown.
func Run(ctx context.Context, lock Lock, operator Operator, prepare func(context.Context) (*Job, error)) (report *Report, err error) {
	err = lock.Hold(ctx, func(ctx context.Context) error {
		job, err := prepare(ctx)
		if err != nil {
			return err
		}
		l := &loop{Job: job, operator: operator, tidied: map[string]bool{}}
		defer func() { report = l.report.withUntried() }()
		return l.run(ctx)
	})
	return report, err
}

// Plan surveys a job's systems, and returns what the job would do.
func (j *Job) Plan(ctx context.Context) (*plan.Plan, error) {
	p, _, err := j.plan(ctx)
	return p, err
}

func (j *Job) plan(ctx context.Context) (*plan.Plan, *survey.Survey, error) {
	found, err := survey.Take(ctx, j.Run, j.Sources)
	if err != nil {
		return nil, nil, err
	}
	return plan.Make(j.Run.Env, j.Run.Options, found), found, nil
}

type loop struct {
	*Job
	operator Operator
	report   *Report
	// found and current are the latest survey and its plan.
	found   *survey.Survey
	current *plan.Plan
	// conflicts are the failures of the last round, if each was a resource.ErrConflict.
	conflicts []Result
	tidied    map[string]bool // by system
}

func (l *loop) run(ctx context.Context) (err error) {
	l.current, l.found, err = l.plan(ctx)
	if err != nil {
		return err
	}
	if l.Saved != nil {
		if err := l.Saved.Check(l.current); err != nil {
			return err
		}
	}
	l.report = &Report{Plan: l.current, Results: []Result{}}
	l.operator.Show(l.current)
	if err := l.current.Blocked(true); err != nil {
		return err
	}
	if len(l.current.NextRound().Changes) > 0 {
		if err := l.operator.Confirm(ctx); err != nil {
			return err
		}
	}
	if err := l.Journal.Begin(ctx, l.current.Changes); err != nil {
		return err
	}
	failure := l.rounds(ctx)
	return multierror.Append(failure, l.Journal.End(ctx, l.report, failure)).ErrorOrNil()
}

// rounds goes on for as long as a round leaves something to do, or to read.
func (l *loop) rounds(ctx context.Context) error {
	// Each system may take two rounds and then again, and each rebuilt VM two more.
	for range 4*len(l.Sources) + 2*len(l.Run.Env.VMs) {
		round := l.current.NextRound()
		again, err := l.carryOut(ctx, round)
		more := len(round.Changes) > 0 && len(round.Changes) < len(l.current.Changes) || l.current.Reveals(round)
		switch {
		case err != nil:
			return err
		case !again && !more:
			return multierror.Append(l.tidy(ctx, l.Sources), l.current.Shortfall()).ErrorOrNil()
		case l.Run.Stopped():
			return resource.ErrInterrupted
		}
		if err := l.replan(ctx); err != nil {
			return err
		}
	}
	return errors.New("the environment does not settle: each round finds more to do")
}

// carryOut runs a round. It reports whether that has failed only because something
// has changed since it was read, so that a new plan can get further.
func (l *loop) carryOut(ctx context.Context, round *plan.Plan) (again bool, err error) {
	if len(round.Changes) == 0 {
		return false, nil
	}
	if l.Run.Options.Teardown {
		// Each system may live on the next, so it is done with, and tidied, first.
		if err := l.tidy(ctx, l.Sources[l.indexOf(round.Changes[0].Address)+1:]); err != nil {
			return false, err
		}
	}
	l.operator.Writing()
	if err := l.prepare(ctx, round); err != nil {
		return false, err
	}
	g := graph{observer: l.operator, stop: l.Run.Stop}
	g.provider = func(a resource.Address) resource.Provider { return l.Sources[l.indexOf(a)].Provider }
	outcomes := g.apply(ctx, round.Steps())
	results, earlier := resultsOf(outcomes, l.operator.Redact), l.conflicts
	l.report.Results, l.conflicts = append(l.report.Results, results...), With(results, Failed)
	if len(With(results, Done)) == len(results) {
		return false, nil
	}
	onlyConflicts := len(l.conflicts) > 0 && !slices.ContainsFunc(outcomes, func(o Outcome) bool {
		return o.Status == Failed && !errors.Is(o.Err, resource.ErrConflict)
	})
	if !onlyConflicts || slices.Equal(l.conflicts, earlier) || l.Saved != nil || l.Run.Stopped() {
		return false, resource.Hint(fmt.Errorf("the run is incomplete: %s", Tally(l.report.Results)), "The next one goes on from here.")
	}
	l.operator.Retrying()
	l.report.Results = With(l.report.Results, Done)
	return true, nil
}

// prepare does the work of each Preparer, all of it side by side. What has failed is the result of the changes that it was for.
func (l *loop) prepare(ctx context.Context, round *plan.Plan) error {
	for _, source := range l.Sources {
		preparer, prepares := source.Provider.(resource.Preparer)
		if !prepares {
			continue
		}
		work, err := preparer.Prepare(ctx, round.Changes)
		if err != nil {
			return fmt.Errorf("preparing %s: %w", source.Name, err)
		}
		steps := make([]plan.Step, len(work))
		for i := range work {
			steps[i].Changes = work[i : i+1]
		}
		g := graph{observer: l.operator, stop: l.Run.Stop, provider: func(resource.Address) resource.Provider { return source.Provider }}
		var failed []Outcome
		for _, o := range g.apply(ctx, steps) {
			if o.Status == Failed {
				o.Changes = round.Part(func(c resource.Change) bool { return slices.Contains(o.Changes[0].For, c.Address) }).Changes
				failed = append(failed, o)
			}
		}
		if len(failed) > 0 {
			l.report.Results = append(l.report.Results, resultsOf(failed, l.operator.Redact)...)
			return fmt.Errorf("%s could not be made ready, so the run has stopped before it changed any service", source.Name)
		}
	}
	return nil
}

func (l *loop) indexOf(a resource.Address) int {
	return slices.IndexFunc(l.Sources, func(s survey.Source) bool { return slices.Contains(s.Kinds, a.Kind()) })
}

// replan surveys again, and asks about whatever differs from what has been shown.
func (l *loop) replan(ctx context.Context) (err error) {
	l.current, l.found, err = l.plan(ctx)
	if err != nil {
		return err
	}
	if err := l.current.Blocked(true); err != nil {
		return err
	}
	news, surprises := l.report.extend(l.current, l.found)
	if len(news.Changes) == 0 {
		return nil
	} else if l.Saved != nil && len(surprises) > 0 {
		return resource.Hint(fmt.Errorf("%s is no longer the change that was reviewed", surprises[0]), "Make a new plan.")
	}
	l.operator.ShowMore(news)
	return l.operator.Confirm(ctx)
}

// tidy has each of some systems that has been read remove what the changes have made useless.
func (l *loop) tidy(ctx context.Context, sources []survey.Source) error {
	var group multierror.Group
	for _, f := range l.found.Systems {
		i := slices.IndexFunc(sources, func(s survey.Source) bool { return s.Name == f.Name })
		if i < 0 || f.State != resource.Up || l.tidied[f.Name] {
			continue
		}
		l.tidied[f.Name] = true
		group.Go(func() error {
			if err := sources[i].Provider.Finish(ctx); err != nil {
				return fmt.Errorf("tidying %s: %w", f.Name, err)
			}
			return nil
		})
	}
	return group.Wait().ErrorOrNil()
}
