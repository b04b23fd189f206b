package cli

import (
	"context"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/report"
)

// An operator is the terminal, or the pipeline, that a job reports to. It implements apply.Operator.
type operator struct {
	*report.Progress
	app    *App
	format string
	// confirm is nil for a job that asks nothing.
	confirm func(context.Context) error
}

func (a *App) operator(format string, confirm func(context.Context) error) *operator {
	return &operator{&report.Progress{Printer: a.log, Redact: a.showable}, a, format, confirm}
}

// asking returns a confirmation that asks the question, unless the answer is given.
func (a *App) asking(yes bool, question string) func(context.Context) error {
	return func(ctx context.Context) error { return a.confirmOnTerminal(ctx, yes, question) }
}

// Show sends the plan to stderr for JSON, which is one document and has to wait for the results.
func (o *operator) Show(p *plan.Plan) {
	if o.format == "json" {
		o.app.log.Plan(p)
	} else {
		_ = o.app.printPlan(p, o.format)
	}
}

func (o *operator) ShowMore(p *plan.Plan) {
	o.app.log.Printf("\nNow that more can be read, there is more to do.\n")
	o.app.log.Plan(p)
}

func (o *operator) Confirm(ctx context.Context) error {
	if o.confirm == nil {
		return nil
	}
	return o.confirm(ctx)
}

func (o *operator) Writing() {
	o.app.guard.writing.Store(true)
	o.app.log.Printf("\n")
}

func (o *operator) Retrying() {
	o.app.log.Printf("\nSomething may have changed since it was read. Planning anew.\n")
}

func (o *operator) Redact(text string) string { return o.app.showable(text) }

// run does the job that prepare makes under the lock, and prints how that has ended.
func (o *operator) run(ctx context.Context, lock apply.Lock, prepare func(context.Context) (*apply.Job, error)) error {
	result, err := apply.Run(ctx, lock, o, prepare)
	switch {
	case result == nil:
	case o.format == "json":
		_ = report.JSON(o.app.out, struct {
			*apply.Report
			Errors []failure `json:"errors,omitempty"`
		}{result, o.app.failures(err)})
	case len(result.Results) > 0:
		o.app.out.Results(result.Results)
	}
	return err
}

// apply makes a session's environment match.
func (o *operator) apply(ctx context.Context, s *session) error {
	job, err := s.job()
	if err != nil {
		return err
	}
	return o.run(ctx, s, func(context.Context) (*apply.Job, error) { return job, nil })
}
