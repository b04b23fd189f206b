package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
)

// An outcome is a plan with the results of carrying it out.
type outcome struct {
	*plan.Plan
	Results []apply.Result `json:"results"`

	app    *App
	format string
	// conflicts are the failures of the last round, if each was a resource.ErrConflict.
	conflicts []apply.Result
}

// newOutcome shows the plan. JSON is one document, which has to wait for the
// results, so then the plan goes to stderr as text.
func (a *App) newOutcome(p *plan.Plan, format string) *outcome {
	if format == "json" {
		a.log.Plan(p)
	} else {
		_ = a.printPlan(p, format)
	}
	return &outcome{Plan: p, Results: []apply.Result{}, app: a, format: format}
}

// extend brings the outcome's plan up to date with that of a later round, and
// returns the changes that it did not have.
func (o *outcome) extend(later *plan.Plan, postponed func(resource.Change) bool) (unseen *plan.Plan) {
	has := func(changes []resource.Change, c resource.Change) bool {
		return slices.ContainsFunc(changes, func(other resource.Change) bool { return other.Address == c.Address })
	}
	unseen = later.Part(func(c resource.Change) bool { return !has(o.Changes, c) })
	unseen.Notices = nil
	o.Plan = o.Part(func(c resource.Change) bool {
		return has(later.Changes, c) || postponed(c) || hasResult(o.Results, c)
	})
	o.Changes = append(o.Changes, unseen.Changes...)
	return unseen
}

func hasResult(results []apply.Result, c resource.Change) bool {
	return slices.ContainsFunc(results, func(r apply.Result) bool { return r.Address == c.Address })
}

// approve returns what keeps the plan from being carried out.
func (o *outcome) approve(confirm func() error) error {
	if err := obstacles(o.Plan, true); err != nil || len(o.Changes) == 0 {
		return err
	}
	return confirm()
}

// forLedger returns the results without the log lines that follow a reason. A
// log can hold secrets that this run does not know, and so cannot hide.
func (o *outcome) forLedger() []apply.Result {
	results := slices.Clone(o.Results)
	for i := range results {
		results[i].Reason = firstLine(results[i].Reason)
	}
	return results
}

// print shows the results, if anything was tried.
func (o *outcome) print() {
	if len(o.Results) > 0 {
		tried := map[resource.Address]bool{}
		for _, r := range o.Results {
			tried[r.Address] = true
		}
		for _, c := range o.Changes {
			if !tried[c.Address] {
				o.Results = append(o.Results, apply.Result{Address: c.Address, Action: c.Action, Status: apply.NotTried, Reason: "the run ended before its turn"})
			}
		}
	}
	if o.format == "json" {
		_ = report.JSON(o.app.out, o)
	} else if len(o.Results) > 0 {
		o.app.out.Results(o.Results)
	}
}

// carryOut applies a plan, or a part of one, and adds to the outcome.
func (a *App) carryOut(ctx context.Context, s *session, p *plan.Plan, o *outcome) error {
	if len(p.Changes) == 0 {
		return nil
	}
	a.guard.writing.Store(true)
	a.log.Printf("\n")
	applier := apply.Applier{Providers: s.providers, Observer: &report.Progress{Printer: a.log, Redact: a.redactor.Redact}, Stop: a.guard.stop}
	outcomes := applier.Apply(ctx, p)
	results := apply.Results(outcomes, a.redactor.Redact)
	o.conflicts = apply.With(results, apply.Failed)
	if slices.ContainsFunc(outcomes, func(o apply.Outcome) bool { return o.Status == apply.Failed && !errors.Is(o.Err, resource.ErrConflict) }) {
		o.conflicts = nil
	}
	if o.Results = append(o.Results, results...); len(apply.With(results, apply.Done)) < len(results) {
		return resource.Hint(fmt.Errorf("the run is incomplete: %s", report.Tally(o.Results)), "The next one goes on from here.")
	}
	return nil
}
