// Package plan joins what the providers have found into one plan: the changes
// that the operator selected, in an order that works, and all that stands in
// their way. It does no I/O.
package plan

import (
	"cmp"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
)

// FormatVersion is the version of a Plan's JSON.
const FormatVersion = 1

// A Plan is plain data, and holds no secret. Each change comes after all that
// it waits for.
type Plan struct {
	FormatVersion int    `json:"format_version"`
	Env           string `json:"env"`
	Cluster       string `json:"cluster"`
	resource.Diff
}

// Make returns the plan for the diffs of all systems that were read.
func Make(env *resource.Environment, options resource.Options, diffs ...resource.Diff) *Plan {
	var all resource.Diff
	for _, d := range diffs {
		all.Changes = append(all.Changes, d.Changes...)
		all.Notices = append(all.Notices, d.Notices...)
		all.Obstacles = append(all.Obstacles, d.Obstacles...)
	}
	p := &Plan{FormatVersion: FormatVersion, Env: env.Name, Cluster: env.Cluster}
	p.Changes, p.Notices = []resource.Change{}, []resource.Notice{} // [] in JSON, not null
	chosen := p.choose(all.Changes, options)
	counts := func(a resource.Address) bool { return a == "" || chosen[a] || options.Selects(a) }
	for _, n := range all.Notices {
		if counts(n.Address) {
			p.Notices = append(p.Notices, n)
		}
	}
	for _, o := range all.Obstacles {
		if counts(o.Address) && !slices.ContainsFunc(p.Changes, func(c resource.Change) bool { return c.Address == o.Unless }) {
			p.Obstacles = append(p.Obstacles, o)
		}
	}
	for _, c := range p.Changes {
		if c.DataLoss != "" && !slices.Contains(options.AllowDestroy, c.Address) {
			p.Ask(c.Address, c.DataLoss, fmt.Sprintf("If that is what you want, add --allow-destroy %s.", c.Address))
		}
	}
	p.checkPatterns(env, options, all)
	slices.SortStableFunc(p.Notices, func(a, b resource.Notice) int { return cmp.Compare(a.Address, b.Address) })
	slices.SortStableFunc(p.Obstacles, func(a, b resource.Obstacle) int { return cmp.Compare(a.Address, b.Address) })
	p.order(env.Master())
	return p
}

// choose takes the changes that the options select, with what those need. It
// returns the addresses taken, and those that they need.
func (p *Plan) choose(changes []resource.Change, options resource.Options) map[resource.Address]bool {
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
			// A record or a service does not bring a cloud into being unasked.
			abroad := address.Kind() == resource.KindIP && c.Address.Kind().System() != resource.OpenStack
			switch need, changes := byAddress[address]; {
			case !changes && abroad:
				p.Block(c.Address, fmt.Sprintf("it needs the public address of %s, which is unknown", address.Name()), "That address comes from OpenStack, so the overlay needs [cloud].")
			case !changes:
				chosen[address] = true
			case options.Excludes(address) || abroad && !options.Covers(address):
				p.Block(c.Address, fmt.Sprintf("it needs %s, which this run leaves out", address), "Select that too, or apply it first.")
			default:
				take(need)
			}
		}
	}
	for _, c := range changes {
		// A restart happens whether or not it is selected.
		if options.Selects(c.Address) || c.Action == resource.Restart {
			take(c)
		}
	}
	return chosen
}

// checkPatterns refuses a misspelt address. In --only it would give an empty
// plan that looks like success, and in --exclude it would change what the
// operator meant to spare.
func (p *Plan) checkPatterns(env *resource.Environment, options resource.Options, found resource.Diff) {
	if len(options.Only)+len(options.Exclude) == 0 || options.Reviewed != nil {
		return
	}
	known := env.Addresses()
	for _, c := range found.Changes {
		known = append(known, c.Address)
	}
	for _, n := range found.Notices {
		known = append(known, n.Address)
	}
	for _, pattern := range slices.Concat(options.Only, options.Exclude) {
		address := resource.Address(pattern)
		isKind := address.Name() == ""
		unread := !options.Touches(address.Kind().System())
		if isKind || unread || slices.ContainsFunc(known, func(a resource.Address) bool { return a.Matches(pattern) }) {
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

// Sound reports whether the plan could be applied, given the operator's consent.
func (p *Plan) Sound() bool {
	return !slices.ContainsFunc(p.Obstacles, func(o resource.Obstacle) bool { return !o.Consent })
}

// Part returns the plan with only the changes that keep accepts.
func (p *Plan) Part(keep func(resource.Change) bool) *Plan {
	part := *p
	part.Changes = slices.DeleteFunc(slices.Clone(p.Changes), func(c resource.Change) bool { return !keep(c) })
	return &part
}

// Count returns how many changes have the action.
func (p *Plan) Count(action resource.Action) int {
	n := 0
	for _, c := range p.Changes {
		if c.Action == action {
			n++
		}
	}
	return n
}
