package controller

import (
	"maps"
	"slices"
)

// A route leads from a domain to a service. Several services can share a domain.
type route struct{ domain, service string }

// updateRoutes looks only at the domains that a service has now, so one that has
// left it stays routed.
func (c *Controller) updateRoutes(s *service) {
	serves := slices.ContainsFunc(s.instances, func(in *instance) bool {
		return in.node.master && in.running && in.container.from.Port != nil
	})
	for _, domain := range s.spec.domains() {
		if r := (route{domain, s.spec.Name}); serves {
			c.routed[r] = true
		} else {
			delete(c.routed, r)
		}
	}
}

func (c *Controller) dropRoutes(s *service) {
	maps.DeleteFunc(c.routed, func(r route, _ bool) bool { return r.service == s.spec.Name })
}

// Routed reports whether a node's proxy passes on requests for a domain, even to
// a container that is gone. An agent's follows its containers.
func (c *Controller) Routed(node, domain string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.node(node)
	if n == c.nodes[0] {
		return slices.ContainsFunc(slices.Collect(maps.Keys(c.routed)), func(r route) bool { return r.domain == domain })
	}
	return slices.ContainsFunc(c.containersOn(n), func(k *container) bool {
		return k.State == Running && k.from.Port != nil && slices.Contains(k.Domains, domain)
	})
}
