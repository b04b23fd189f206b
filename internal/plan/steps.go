package plan

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// A Step is what one call of a provider carries out: a change, or a batch.
type Step struct {
	Changes []resource.Change
	// After holds the indices of the steps that must succeed first, and Early of those that need only have answered.
	After, Early []int
}

// Name returns the address of the step's change, or the name of its batch.
func (s Step) Name() string {
	if len(s.Changes) > 1 {
		return s.Changes[0].Batch
	}
	return string(s.Changes[0].Address)
}

// Steps returns the plan as a graph.
func (p *Plan) Steps() []Step {
	var steps []Step
	stepOf, batches := map[resource.Address]int{}, map[string]int{}
	for _, c := range p.Changes {
		i, joins := batches[c.Batch]
		if !joins {
			i, steps = len(steps), append(steps, Step{})
			if c.Batch != "" {
				batches[c.Batch] = i
			}
		}
		step := &steps[i]
		stepOf[c.Address], step.Changes = i, append(step.Changes, c)
		for _, address := range c.After {
			waits := &step.After
			if slices.Contains(c.Early, address) && !slices.Contains(c.Needs, address) {
				waits = &step.Early
			}
			if j, ok := stepOf[address]; ok && j != i && !slices.Contains(*waits, j) {
				*waits = append(*waits, j)
			}
		}
	}
	return steps
}
