package plan

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// NextRound returns the changes of the lowest layer that has any: the cloud, then
// the hosts, then all that is not a forecast and waits for none. A round rebuilds
// no more servers of a profile than its concurrency, and those get their agents
// back before the next ones go.
func (p *Plan) NextRound(env *resource.Environment) *Plan {
	onHost := func(c resource.Change) bool {
		return c.Address.Kind().System() == resource.Hosts && !c.Address.IsServiceFile()
	}
	rebuilds := func(c resource.Change) bool { return inCloud(c) && c.Action == resource.Replace && c.Restarts }
	if slices.ContainsFunc(p.Changes, rebuilds) {
		bare := map[string]bool{}
		for _, c := range p.Changes {
			bare[c.VM] = bare[c.VM] || c.Address.Kind() == resource.KindController && c.Action == resource.Create
		}
		beforeOutages := p.Part(func(c resource.Change) bool { return !inCloud(c) || !c.Restarts })
		if part := beforeOutages.layer(func(c resource.Change) bool { return onHost(c) && bare[c.VM] }); len(part.Changes) > 0 {
			return part
		}
	}
	down := map[string]int{} // by profile
	inTurn := func(c resource.Change) bool {
		if vm := env.VM(c.VM); rebuilds(c) && vm.Concurrency > 0 {
			down[vm.Profile]++
			return down[vm.Profile] <= vm.Concurrency
		}
		return inCloud(c)
	}
	// A controller that restarts for a service does so when no other is at its gate.
	offHost := func(c resource.Change) bool { return !onHost(c) }
	for _, inLayer := range []func(resource.Change) bool{inTurn, onHost, offHost} {
		if part := p.layer(inLayer); len(part.Changes) > 0 {
			return part
		}
	}
	return p.layer(func(resource.Change) bool { return true })
}

// layer returns the changes that it is given, less forecasts and those that wait for any other.
func (p *Plan) layer(has func(resource.Change) bool) *Plan {
	left := map[resource.Address]bool{}
	for _, c := range p.Changes {
		left[c.Address] = c.Forecast || !has(c) || slices.ContainsFunc(c.After, func(a resource.Address) bool { return left[a] })
	}
	return p.Part(func(c resource.Change) bool { return !left[c.Address] })
}
