package apply

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/survey"
)

// A stage is the operator, the lock and the journal of a job, and notes all that happens.
type stage struct {
	silent
	events []string
	// declines is the number of the question to which the answer is no.
	declines, asked int
}

func (s *stage) note(event string)       { s.events = append(s.events, event) }
func (s *stage) Show(*plan.Plan)         { s.note("show") }
func (s *stage) ShowMore(p *plan.Plan)   { s.note("show " + string(p.Changes[0].Address)) }
func (s *stage) Writing()                {}
func (s *stage) Retrying()               { s.note("retry") }
func (*stage) Redact(text string) string { return text }

func (s *stage) Confirm(context.Context) error {
	s.note("ask")
	s.asked++
	if s.asked == s.declines {
		return errors.New("declined")
	}
	return nil
}

func (s *stage) Hold(ctx context.Context, f func(context.Context) error) error {
	defer s.note("unlock")
	return f(ctx)
}

func (s *stage) Begin(context.Context, []resource.Change) error {
	s.note("begin")
	return nil
}

func (s *stage) End(_ context.Context, r *Report, _ error) error {
	s.note(fmt.Sprint("end with ", len(r.Changes)))
	return nil
}

// A script is a system of one resource. It has a value to set at each survey, or "" for none, and an error for each write.
type script struct {
	*stage
	address resource.Address
	values  []string
	errs    []error
}

func next[T any](list *[]T) (first T) {
	if len(*list) > 0 {
		first, *list = (*list)[0], (*list)[1:]
	}
	return first
}

func (*script) Read(context.Context) error   { return nil }
func (*script) Skip(resource.State)          {}
func (*script) Complete(context.Context)     {}
func (*script) Finish(context.Context) error { return nil }

func (s *script) Diff() (d resource.Diff) {
	if value := next(&s.values); value != "" {
		d.Add(resource.Change{Address: s.address, Action: resource.Update, Fields: []resource.Field{resource.Added("value", value)}})
	}
	return d
}

func (s *script) Apply(context.Context, []resource.Change, func(string)) error {
	s.note(string(s.address))
	return next(&s.errs)
}

type approved struct{}

func (approved) Check(*plan.Plan) error { return nil }

func TestRun(t *testing.T) {
	values := func(list ...string) script { return script{values: list} }
	failing := func(errs ...error) script { return script{values: []string{"1", "1", "1"}, errs: errs} }
	for _, test := range []struct {
		name      string
		base, top script
		declines  int
		saved     Reviewed
		events    string
		err       string
	}{
		{name: "nothing to do", events: "show, begin, end with 0"},
		{name: "declined", top: values("1"), declines: 1, events: "show, ask", err: "declined"},
		{name: "two rounds, one question", base: values("1"), top: values("1", "1"),
			events: "show, ask, begin, base/x, top/x, end with 2"},
		{name: "a change that has grown is asked about", base: values("1"), top: values("1", "2"),
			events: "show, ask, begin, base/x, show top/x, ask, top/x, end with 2"},
		{name: "and not made without a yes", base: values("1"), top: values("1", "2"), declines: 2,
			events: "show, ask, begin, base/x, show top/x, ask, end with 2", err: "declined"},
		{name: "nor for a saved plan", base: values("1"), top: values("1", "2"), saved: approved{},
			events: "show, ask, begin, base/x, end with 2", err: "top/x is no longer the change that was reviewed"},
		{name: "one that has gone is dropped", base: values("1"), top: values("1"), events: "show, ask, begin, base/x, end with 1"},
		{name: "a failure ends the rounds", base: failing(errors.New("no")), top: values("1"),
			events: "show, ask, begin, base/x, end with 2", err: "the run is incomplete"},
		{name: "a conflict is planned anew", top: failing(resource.ErrConflict),
			events: "show, ask, begin, top/x, retry, top/x, end with 1"},
		{name: "but not the same one twice", top: failing(resource.ErrConflict, resource.ErrConflict),
			events: "show, ask, begin, top/x, retry, top/x, end with 1", err: "the run is incomplete"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := &stage{declines: test.declines}
			test.base.stage, test.base.address, test.top.stage, test.top.address = s, "base/x", s, "top/x"
			job := &Job{Run: &resource.Run{Env: new(resource.Environment)}, Journal: s, Saved: test.saved, Sources: []survey.Source{
				{System: resource.System{Name: "base", Kinds: []resource.Kind{"base"}}, Provider: &test.base},
				{System: resource.System{Name: "top", Kinds: []resource.Kind{"top"}, Over: "base"}, Provider: &test.top},
			}}
			_, err := Run(t.Context(), s, s, func(context.Context) (*Job, error) { return job, nil })
			if got, want := strings.Join(s.events, ", "), test.events+", unlock"; got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
			if (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
				t.Errorf("got the error %v, want %q", err, test.err)
			}
		})
	}
}
