package plan

import (
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
)

// choose takes the changes that the options select, with what those need. It
// returns the addresses taken, and those that they need.
func (p *Plan) choose(changes []resource.Change) map[resource.Address]bool {
	byAddress := make(map[resource.Address]resource.Change, len(changes))
	for _, c := range changes {
		byAddress[c.Address] = c
	}
	chosen := map[resource.Address]bool{}
	var take func(c resource.Change)
	take = func(c resource.Change) {
		if chosen[c.Address] {
			return
		}
		chosen[c.Address], p.Changes = true, append(p.Changes, c)
		for _, address := range c.Needs {
			// A record or a service does not bring machines into being unasked.
			lacked := slices.Contains(c.Lacks, address)
			need, changes := byAddress[address]
			switch {
			case !changes && lacked:
				p.Block(c.Address, fmt.Sprintf("it needs %s, which is unknown", address),
					fmt.Sprintf("That comes from %s, which the overlay does not use.", p.systemOf(address).Name))
			case !changes:
				chosen[address] = true
			case p.options.Excludes(address) || lacked && !p.options.Covers(address):
				p.Block(c.Address, fmt.Sprintf("it needs %s, which this run leaves out", address), "Select that too, or apply it first.")
			default:
				take(need)
			}
		}
	}
	for _, c := range changes {
		// A restart happens whether or not it is selected.
		if p.options.Selects(c.Address) || c.Action == resource.Restart {
			take(c)
		}
	}
	return chosen
}

// checkPatterns refuses a misspelt address. In --only it would give an empty
// plan that looks like success, and in --exclude it would change what the
// operator meant to spare.
func (p *Plan) checkPatterns(found resource.Diff) {
	patterns := slices.Concat(p.options.Only, p.options.Exclude)
	if len(patterns) == 0 || p.options.Reviewed != nil {
		return
	}
	known := p.desired.Addresses()
	for _, c := range found.Changes {
		known = append(known, c.Address)
	}
	for _, n := range found.Notices {
		known = append(known, n.Address)
	}
	for _, f := range p.survey.Systems {
		known = append(known, f.Diff.Settled...)
	}
	for _, pattern := range patterns {
		address := resource.Address(pattern)
		system := p.systemOf(address)
		unread := len(system.Kinds) > 0 && !p.options.Touches(system.Kinds)
		if address.Name() == "" || unread || slices.ContainsFunc(known, func(a resource.Address) bool { return a.Matches(pattern) }) {
			continue
		}
		var names []string
		for _, a := range known {
			if a.Kind() == address.Kind() {
				names = append(names, string(a))
			}
		}
		p.Block("", fmt.Sprintf("%q matches nothing in this environment", pattern), diag.Suggest(pattern, names))
	}
}
