package report

import (
	"fmt"
	"strings"
	"time"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

// Progress prints what an apply is doing: on a board if the printer has one, and
// else line by line. Each line starts with the thing it
// concerns, so that parallel output can be read and searched.
type Progress struct {
	Printer
	// Redact hides secrets in what servers have said.
	Redact func(string) string
}

// Started implements apply.Observer.
func (p *Progress) Started(step plan.Step) { p.Progressed(step, doing(step)) }

// Progressed implements apply.Observer.
func (p *Progress) Progressed(step plan.Step, note string) {
	name, note := harmless(step.Name()), strings.Join(strings.Fields(harmless(p.Redact(note))), " ")
	if b, ok := p.W.(*board); ok {
		b.set(name, note)
		return
	}
	p.Printf("%s: %s\n", name, note)
}

// Ended implements apply.Observer.
func (p *Progress) Ended(o apply.Outcome) {
	name := harmless(o.Name())
	line := fmt.Sprintf("%s: %s in %s\n", name, p.paint(green, done(o.Step)), elapsed(o.Took))
	if o.Err != nil {
		reason, _, _ := strings.Cut(p.Redact(o.Err.Error()), "\n")
		line = fmt.Sprintf("%s: %s %s\n", name, p.paint(red, string(o.Status)+":"), harmless(reason))
	}
	if b, ok := p.W.(*board); ok {
		b.end(name, p.inert(line))
		return
	}
	p.Printf("%s", line)
}

func verb(step plan.Step) string {
	if len(step.Changes) > 1 {
		return string(resource.Update)
	}
	return string(step.Changes[0].Action)
}

func doing(step plan.Step) string {
	if step.Changes[0].Action == resource.Execute {
		return "starting"
	}
	return strings.TrimSuffix(verb(step), "e") + "ing" + size(step)
}

func done(step plan.Step) string {
	if step.Changes[0].Action == resource.Execute {
		return "succeeded"
	}
	return strings.TrimSuffix(verb(step), "e") + "ed" + size(step)
}

func size(step plan.Step) string {
	if len(step.Changes) == 1 {
		return ""
	}
	return " with " + Count(len(step.Changes), "change")
}

func elapsed(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
