package plan

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// Each provider orders its own changes. Between systems the rules are these.
// What runs on a VM changes after the VM has. Nothing else is touched while a
// VM is down, since the controller, the DNS server or the way to them may be on
// it. And a server, disk, public address or derived rule goes only when all that
// may still use it has changed.

func inCloud(c resource.Change) bool { return c.Address.Kind().System() == resource.OpenStack }

// order completes each change's After to all that it waits for in this plan,
// and sorts the changes so that those come first.
func (p *Plan) order(master string) {
	slices.SortFunc(p.Changes, func(a, b resource.Change) int { return a.Address.Compare(b.Address) })
	index := make(map[resource.Address]int, len(p.Changes))
	builds := map[string][]resource.Address{}
	var outages, guests, needed []resource.Address
	for i, c := range p.Changes {
		switch index[c.Address] = i; {
		case !inCloud(c):
			guests = append(guests, c.Address)
		case c.Action != resource.Delete:
			builds[c.VM], needed = append(builds[c.VM], c.Address), append(needed, c.Needs...)
			if c.Restarts {
				outages = append(outages, c.Address)
			}
		}
	}
	for i := range p.Changes {
		// The rest of its batch need not wait, and the service may need that to start.
		c := &p.Changes[i]
		if j, changes := index[c.Outlasts]; changes && p.Changes[j].Action != resource.Delete {
			c.After, c.Batch = append(c.After, c.Outlasts), c.Batch+", after "+c.Outlasts.Name()
		}
	}
	// A removal that makes room for something new cannot wait for what follows that.
	for i := 0; i < len(needed); i++ {
		if j, changes := index[needed[i]]; changes && p.Changes[j].Action == resource.Delete {
			needed = append(needed, slices.Concat(p.Changes[j].Needs, p.Changes[j].After)...)
		}
	}
	waitsFor := func(c resource.Change) []resource.Address {
		waits := slices.Concat(c.Needs, c.After)
		switch kind := c.Address.Kind(); {
		case kind.System() == resource.PowerDNS:
			return append(waits, outages...)
		case !inCloud(c):
			return slices.Concat(waits, outages, builds[c.VM], builds[master])
		case c.Action == resource.Delete && kind != resource.KindNetwork && !slices.Contains(needed, c.Address):
			return append(waits, guests...)
		}
		return waits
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
		waits := waitsFor(c)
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
