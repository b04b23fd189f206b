package controller

import (
	"fmt"
	"maps"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// The tree gives no host port to two services. But one that has left it, or is yet to
// change, may hold the port that another is to get, and Docker would not start that.

// A hold is a port that a service has on a VM now.
type hold struct {
	resource.Binding
	service string
}

type vmPort struct{ vm, port string }

// holds returns who has each port, by the specs that were sent and by what Docker says.
func (p *Provider) holds() map[vmPort][]hold {
	holds := map[vmPort][]hold{}
	note := func(service, vm string, bindings []resource.Binding) {
		for _, b := range bindings {
			at := vmPort{vm, b.Port}
			holds[at] = append(holds[at], hold{b, service})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.services)) {
		status, s := p.services[name], p.running(name)
		if s != nil && status.Running > 0 && status.State != paused {
			note(name, p.vmOf(status.Node), s.Bindings())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.containers)) {
		for _, c := range only(p.containers[name], resource.Container.Runs) {
			note(name, c.VM, c.Bindings)
		}
	}
	return holds
}

// checkPorts has a service wait for the change that frees its port, and blocks it if there is none.
func (p *Provider) checkPorts(d *resource.Diff, sent []*resource.Service) {
	changes := make(map[resource.Address]*resource.Change, len(d.Changes))
	for i := range d.Changes {
		changes[d.Changes[i].Address] = &d.Changes[i]
	}
	holds, awaited := p.holds(), map[string][]string{}
	for _, s := range sent {
		taker := changes[address(s.Name)]
		for _, h := range p.inTheWayOf(s, holds) {
			o := resource.Obstacle{Address: taker.Address, Hint: p.howToFree(h.service)}
			o.Message = fmt.Sprintf("host port %s on %s is held by %s", h.Port, nodeName(s.Node()), address(h.service))
			holder := changes[address(h.service)]
			if holder != nil {
				o.Unless = holder.Address
			}
			d.Obstacles = append(d.Obstacles, o)
			if holder != nil && holder.Action != resource.Delete { // which handOver orders
				awaited[s.Name], taker.After = append(awaited[s.Name], h.service), append(taker.After, holder.Address)
				holder.After = slices.DeleteFunc(holder.After, func(a resource.Address) bool { return a == taker.Address })
			}
		}
	}
	blockExchanges(d, awaited)
}

// inTheWayOf returns one hold of each other service that has a port which s is to get.
func (p *Provider) inTheWayOf(s *resource.Service, holds map[vmPort][]hold) (found []hold) {
	if s.Count() == 0 {
		return nil
	}
	seen := map[string]bool{s.Name: true}
	for _, b := range s.Bindings() {
		for _, h := range holds[vmPort{p.vmOf(s.Node()), b.Port}] {
			if !seen[h.service] && h.Overlaps(b) {
				seen[h.service], found = true, append(found, h)
			}
		}
	}
	return found
}

func (p *Provider) howToFree(holder string) string {
	_, ours := p.store.receipt(holder)
	switch {
	case p.run.Env.Service(holder) != nil:
		return "Apply its change in the same run, or choose another port."
	case ours:
		return "It has left the tree: remove it in the same run, with --prune, or choose another port."
	}
	return "It was not deployed by orca. Stop it, or choose another port."
}

// blockExchanges finds the services that wait for each other's ports.
func blockExchanges(d *resource.Diff, awaited map[string][]string) {
	const visiting, done = 1, 2
	state := map[string]int{}
	var visit func(name string)
	visit = func(name string) {
		if state[name] != 0 {
			return
		}
		state[name] = visiting
		for _, holder := range awaited[name] {
			if state[holder] == visiting {
				why := fmt.Sprintf("it takes a host port from %s, which cannot change before it does", address(holder))
				d.Block(address(name), why, "Stop one of them first, with `orca stop`.")
			}
			visit(holder)
		}
		state[name] = done
	}
	for _, name := range slices.Sorted(maps.Keys(awaited)) {
		visit(name)
	}
}
