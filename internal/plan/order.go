package plan

import (
	"maps"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// Each provider orders its own changes. Between systems the rules are these.
// What runs on a VM changes after the VM has. Nothing else is touched while a
// VM is down, since another system, or the way to it, may be on it. A system changes
// after what it lives on, and before that is removed. And a part of a machine goes
// only when all that may still use it has changed.

// edges finds what a change waits for in other systems.
type edges struct {
	*Plan
	index map[resource.Address]int
	// builds has, by VM, the changes that make its machine.
	builds  map[string][]resource.Address
	outages []resource.Address
	// others has the changes of all systems but the machines', by the system's name.
	others map[string][]resource.Address
	// makesRoom has the removals without which something new cannot be made.
	makesRoom map[resource.Address]bool
}

func (p *Plan) edges() *edges {
	e := &edges{Plan: p, index: make(map[resource.Address]int, len(p.Changes)), makesRoom: map[resource.Address]bool{}}
	e.builds, e.others = map[string][]resource.Address{}, map[string][]resource.Address{}
	var needed []resource.Address
	for i, c := range p.Changes {
		e.index[c.Address] = i
		switch system := p.systemOf(c.Address); {
		case !system.Machines:
			e.others[system.Name] = append(e.others[system.Name], c.Address)
		case !removes(c):
			e.builds[c.VM], needed = append(e.builds[c.VM], c.Address), append(needed, c.Needs...)
			if c.Restarts {
				e.outages = append(e.outages, c.Address)
			}
		}
	}
	for ; len(needed) > 0; needed = needed[1:] {
		if c := e.change(needed[0]); removes(c) && !e.makesRoom[c.Address] {
			e.makesRoom[c.Address], needed = true, slices.Concat(needed, c.Needs, c.After)
		}
	}
	return e
}

// removes reports whether a change does nothing but take something away.
func removes(c resource.Change) bool { return c.Action == resource.Delete || c.OnlyTakes }

// change returns the change at an address, or the zero Change.
func (e *edges) change(a resource.Address) resource.Change {
	if i, changes := e.index[a]; changes {
		return e.Changes[i]
	}
	return resource.Change{}
}

func (e *edges) waitsFor(c resource.Change) []resource.Address {
	system, waits := e.systemOf(c.Address), slices.Concat(c.Needs, c.After)
	if system.Machines {
		if removes(c) && c.VM != "" && !e.makesRoom[c.Address] {
			waits = append(waits, slices.Concat(slices.Collect(maps.Values(e.others))...)...)
		}
		return waits
	}
	waits = append(waits, e.outages...)
	for _, vm := range []string{c.VM, system.VM} {
		if vm != "" {
			waits = append(waits, e.builds[vm]...)
		}
	}
	for _, home := range system.On {
		// Rounds keep it apart from the system that it lives over.
		if e.change(home).Action != resource.Delete && e.systemOf(home).Name != system.Over {
			waits = append(waits, home)
		}
	}
	for _, resident := range e.survey.Systems {
		if c.Action == resource.Delete && slices.Contains(resident.On, c.Address) {
			waits = append(waits, e.others[resident.Name]...)
		}
	}
	return waits
}

// order completes each change's After to all that it waits for in this plan,
// and sorts the changes so that those come first.
func (p *Plan) order() {
	slices.SortFunc(p.Changes, func(a, b resource.Change) int { return a.Address.Compare(b.Address) })
	e := p.edges()
	for i := range p.Changes {
		// The rest of its batch need not wait, and the user may need that to start.
		c := &p.Changes[i]
		if user := e.change(c.UsedBy); user.Address != "" && user.Action != resource.Delete {
			c.After, c.Batch = append(slices.Clip(c.After), c.UsedBy), c.Batch+", after "+c.UsedBy.Name()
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
		waits := e.waitsFor(c)
		slices.Sort(waits)
		c.After = nil
		for _, address := range slices.Compact(waits) {
			if j, changes := e.index[address]; changes && state[j] != visiting {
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
