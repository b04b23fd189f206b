package apply

import (
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

// A schedule knows which steps may start. One that has started early counts as
// complete, for those after it, only once the steps that it has overtaken do.
type schedule struct {
	outcomes []Outcome
	nodes    []node
	ready    []int
	// working counts the steps that have started, and neither answered nor ended.
	working int
}

type node struct {
	// later has the steps that wait until it is complete, and eager those that wait for its answer.
	later, eager []int
	// untilReady and untilComplete count what has yet to happen.
	untilReady, untilComplete  int
	started, answered, blocked bool
}

func newSchedule(steps []plan.Step) *schedule {
	s := &schedule{outcomes: make([]Outcome, len(steps)), nodes: make([]node, len(steps))}
	for i, step := range steps {
		s.outcomes[i] = Outcome{Step: step, Status: NotTried, Err: resource.ErrInterrupted}
		s.nodes[i].untilReady, s.nodes[i].untilComplete = len(step.After)+len(step.Early), 1+len(step.Early)
		for _, j := range step.After {
			s.nodes[j].later = append(s.nodes[j].later, i)
		}
		for _, j := range step.Early {
			s.nodes[j].eager = append(s.nodes[j].eager, i)
		}
		if s.nodes[i].untilReady == 0 {
			s.ready = append(s.ready, i)
		}
	}
	return s
}

// start returns the next of those that are ready.
func (s *schedule) start() (i int) {
	i, s.ready = s.ready[0], s.ready[1:]
	s.nodes[i].started = true
	s.working++
	return i
}

func (s *schedule) answer(i int) {
	if n := &s.nodes[i]; !n.answered {
		n.answered = true
		s.working--
		s.release(n.eager)
	}
}

func (s *schedule) release(steps []int) {
	for _, j := range steps {
		n := &s.nodes[j]
		if n.untilReady--; n.untilReady == 0 && !n.blocked {
			s.ready = append(s.ready, j)
		}
	}
}

func (s *schedule) end(i int, o Outcome) {
	if s.outcomes[i] = o; o.Status != Done {
		s.block(i, fmt.Errorf("it waits for %s", o.Name()))
		s.ready = slices.DeleteFunc(s.ready, func(j int) bool { return s.nodes[j].blocked })
	}
	s.answer(i)
	if o.Status == Done {
		s.advance(i)
	}
}

func (s *schedule) advance(i int) {
	n := &s.nodes[i]
	if n.untilComplete--; n.untilComplete > 0 {
		return
	}
	s.release(n.later)
	for _, j := range n.eager {
		s.advance(j)
	}
}

// block keeps all that comes after a step from starting. What has started already goes on.
func (s *schedule) block(i int, cause error) {
	for _, j := range slices.Concat(s.nodes[i].later, s.nodes[i].eager) {
		if n := &s.nodes[j]; !n.blocked {
			if n.blocked = true; !n.started {
				s.outcomes[j].Err = cause
			}
			s.block(j, cause)
		}
	}
}
