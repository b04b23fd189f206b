package plan

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/survey"
)

// NextRound returns the changes to make before the systems are read again. A system
// on whose VMs another lives changes in rounds of its own, the lowest first. Then
// comes all that is no forecast and waits for none. A teardown goes the other way,
// one system at a time.
func (p *Plan) NextRound() *Plan {
	if round := p.revivals(); len(round.Changes) > 0 {
		return round
	}
	for _, layer := range p.layers() {
		if round := p.ready(layer); len(round.Changes) > 0 {
			return round
		}
	}
	return p.Part(func(resource.Change) bool { return false })
}

type layer func(resource.Change) bool

func (p *Plan) layers() (layers []layer) {
	if p.options.Teardown {
		for _, system := range slices.Backward(p.survey.Systems) {
			layers = append(layers, func(c resource.Change) bool { return p.systemOf(c.Address).Name == system.Name })
		}
		return layers
	}
	for _, system := range p.survey.Systems {
		if !p.isBase(system.Name) {
			continue
		}
		own := func(c resource.Change) bool { return p.systemOf(c.Address).Name == system.Name && c.Serves == "" }
		if system.Machines {
			layers = append(layers, p.inTurn(own))
		} else {
			layers = append(layers, own)
		}
	}
	// A base that restarts for something above it does so when nothing else there is under way.
	return append(layers, p.onTop, func(resource.Change) bool { return true })
}

func (p *Plan) onTop(c resource.Change) bool {
	return !p.isBase(p.systemOf(c.Address).Name) || c.Serves != ""
}

// isBase reports whether a system of this run lives on the VMs of the one named.
func (p *Plan) isBase(name string) bool {
	livesThere := func(f survey.Finding) bool { return f.Over == name && f.State != resource.Unasked }
	return name != "" && slices.ContainsFunc(p.survey.Systems, livesThere)
}

func (p *Plan) rebuilds(c resource.Change) bool {
	return p.isMachine(c.Address) && c.Action == resource.Replace && c.Restarts
}

// inTurn narrows a layer to no more rebuilds in a profile than its concurrency.
func (p *Plan) inTurn(all layer) layer {
	down := map[string]int{}
	return func(c resource.Change) bool {
		if vm := p.desired.VM(c.VM); p.rebuilds(c) && vm != nil && vm.Concurrency > 0 {
			down[vm.Profile]++
			return down[vm.Profile] <= vm.Concurrency
		}
		return all(c)
	}
}

// revivals returns the changes that bring rebuilt VMs back into service, if more are to go.
func (p *Plan) revivals() *Plan {
	bare := map[string]bool{}
	for _, c := range p.Changes {
		bare[c.VM] = bare[c.VM] || c.Revives
	}
	due := slices.ContainsFunc(p.Changes, p.rebuilds)
	beforeOutages := p.Part(func(c resource.Change) bool { return !p.isMachine(c.Address) || !c.Restarts })
	return beforeOutages.ready(func(c resource.Change) bool { return due && bare[c.VM] && !p.isMachine(c.Address) && !p.onTop(c) })
}

// ready returns a layer's changes, less forecasts and those that wait for any other.
func (p *Plan) ready(in layer) *Plan {
	left := make(map[resource.Address]bool, len(p.Changes))
	for _, c := range p.Changes {
		left[c.Address] = c.Forecast || !in(c) || slices.ContainsFunc(c.After, func(a resource.Address) bool { return left[a] })
	}
	return p.Part(func(c resource.Change) bool { return !left[c.Address] })
}
