package plan

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// Each provider orders its own changes. Between systems there is one rule: what
// runs on a VM changes after the VM has, and a VM is taken apart only when
// nothing is left to do on any.

// order completes each change's After to all that it waits for in this plan,
// and sorts the changes so that those come first.
func (p *Plan) order() {
	slices.SortFunc(p.Changes, func(a, b resource.Change) int { return a.Address.Compare(b.Address) })
	index := make(map[resource.Address]int, len(p.Changes))
	builds := map[string][]resource.Address{}
	var guests []resource.Address
	for i, c := range p.Changes {
		index[c.Address] = i
		switch inCloud := c.Address.Kind().System() == resource.OpenStack; {
		case inCloud && c.Action != resource.Delete:
			builds[c.VM] = append(builds[c.VM], c.Address)
		case !inCloud && c.VM != "":
			guests = append(guests, c.Address)
		}
	}

	// The wishes of the tree and the records on the controller can together
	// form a cycle. The edge that would close it is dropped.
	const visiting, placed = 1, 2
	state := make([]int, len(p.Changes))
	sorted := make([]resource.Change, 0, len(p.Changes))
	var visit func(i int)
	visit = func(i int) {
		if state[i] != 0 {
			return
		}
		state[i] = visiting
		c := p.Changes[i]
		waits := slices.Concat(c.Needs, c.After)
		switch inCloud := c.Address.Kind().System() == resource.OpenStack; {
		case !inCloud && c.VM != "":
			waits = append(waits, builds[c.VM]...)
		case c.Action == resource.Delete && (c.Address.Kind() == resource.KindVM || c.Address.Kind() == resource.KindVolume):
			waits = append(waits, guests...)
		}
		slices.Sort(waits)
		c.After = nil
		for _, address := range slices.Compact(waits) {
			if j, changes := index[address]; changes && state[j] != visiting {
				visit(j)
				c.After = append(c.After, address)
			}
		}
		state[i], sorted = placed, append(sorted, c)
	}
	for i := range p.Changes {
		visit(i)
	}
	p.Changes = sorted
}

// A Step is what one call of a provider carries out: a change, or a batch.
type Step struct {
	Changes []resource.Change
	// After holds the indices of the steps that must succeed first.
	After []int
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
			if j, ok := stepOf[address]; ok && j != i && !slices.Contains(step.After, j) {
				step.After = append(step.After, j)
			}
		}
	}
	return steps
}
