package controller

import (
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// handOver orders the removal of a service that may hold a host port or a domain
// which another on its VM takes. It has to go first, but no sooner than that one
// is ready to be sent: until then it serves. That outweighs waiting for its
// dependents, which may in turn wait for its successor.
func handOver(changes []resource.Change, sent []*resource.Service) {
	byAddress := make(map[resource.Address]*resource.Change, len(changes))
	for i := range changes {
		byAddress[changes[i].Address] = &changes[i]
	}
	takers := map[string][]*resource.Change{} // by VM
	for _, s := range sent {
		if s.HostPort != 0 || len(s.ExtraPorts)+len(s.Hostnames()) > 0 {
			takers[s.Node()] = append(takers[s.Node()], byAddress[address(s.Name)])
		}
	}
	for i := range changes {
		removal := &changes[i]
		if removal.Action != resource.Delete || len(takers[removal.VM]) == 0 {
			continue
		}
		for _, taker := range takers[removal.VM] {
			removal.After, taker.After = append(removal.After, taker.After...), append(taker.After, removal.Address)
		}
		follows := map[resource.Address]bool{removal.Address: true}
		var waitsForIt func(resource.Address) bool
		waitsForIt = func(a resource.Address) bool {
			if _, known := follows[a]; !known && byAddress[a] != nil {
				follows[a] = false // in case of a cycle
				follows[a] = slices.ContainsFunc(byAddress[a].After, waitsForIt)
			}
			return follows[a]
		}
		slices.Sort(removal.After)
		removal.After = slices.DeleteFunc(slices.Compact(removal.After), waitsForIt)
	}
}
