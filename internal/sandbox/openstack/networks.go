package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
)

const neutronRoot = " /network/v2.0/"

// owned is what all of Neutron's objects have.
type owned struct {
	named
	Description string   `json:"description"`
	Project     string   `json:"project_id"`
	Tags        []string `json:"tags"`
}

func (o owned) base() owned { return o }

// relabel changes the name and description of an object of the project.
func (o *owned) relabel(to *owned, key string, whole row) reply {
	if o.Project != projectID {
		return forbidden("The object belongs to another project.")
	}
	o.Name, o.Description = cmp.Or(to.Name, o.Name), cmp.Or(to.Description, o.Description)
	return ok(doc{key: whole})
}

type neutronRow interface {
	row
	base() owned
}

type network struct {
	owned
	External bool `json:"router:external"`
}

type subnet struct {
	owned
	NetworkID string       `json:"network_id"`
	IPVersion int          `json:"ip_version"`
	CIDR      netip.Prefix `json:"cidr"`
	Gateway   netip.Addr   `json:"gateway_ip"`
	Pools     []pool       `json:"allocation_pools"`
	Resolvers []string     `json:"dns_nameservers"`
}

type pool struct {
	Start netip.Addr `json:"start"`
	End   netip.Addr `json:"end"`
}

// usable reports whether a port may have the address.
func (s *subnet) usable(ip netip.Addr) bool {
	return ip != s.CIDR.Addr() && s.CIDR.Contains(ip) && s.CIDR.Contains(ip.Next())
}

type router struct {
	owned
	Gateway *gateway `json:"external_gateway_info"`
}

type gateway struct {
	NetworkID string `json:"network_id"`
	SNAT      *bool  `json:"enable_snat,omitempty"`
}

// serveTable serves the list and the single objects of one type.
func serveTable[T neutronRow](c *Cloud, path, key string, t *table[T]) {
	c.handle("GET"+neutronRoot+path, func(r *http.Request) reply {
		query := r.URL.Query()
		for name := range query {
			if !slices.Contains([]string{"limit", "marker", "name", "description", "project_id"}, name) {
				return badRequest("[%s] is invalid attribute for filtering", name)
			}
		}
		fits := func(filter, value string) bool { return !query.Has(filter) || query.Get(filter) == value }
		return listed(c, r, key+"s", t.where(func(o *T) bool {
			b := (*o).base()
			return fits("name", b.Name) && fits("description", b.Description) && fits("project_id", b.Project)
		}), asIs)
	})
	c.handle("GET"+neutronRoot+path+"/{id}", withRow(t, func(_ *http.Request, o *T) reply { return ok(doc{key: o}) }))
}

// admit checks what all new objects have in common, and gives one its ID.
func (c *Cloud) admit(o *owned, quota string) reply {
	switch {
	case o.Tags != nil:
		return badRequest("Unrecognized attribute(s) 'tags'")
	case len(o.Description) > 255, len(o.Name) > 255:
		return badRequest("Invalid input: longer than 255 characters.")
	case c.exceeds(quota, 1):
		return overQuota(quota)
	}
	o.ID, o.Project, o.Tags = c.newID(), projectID, []string{}
	return reply{}
}

func overQuota(quota string) reply {
	return conflict("OverQuota", "Quota exceeded for resources: ['%s'].", quota)
}

func (c *Cloud) serveNetworks() {
	c.networks.add(&network{owned{named: named{c.newID(), "ext-net"}, Project: "admin", Tags: []string{}}, true})
	serveTable(c, "networks", "network", &c.networks)
	serveTable(c, "subnets", "subnet", &c.subnets)
	serveTable(c, "routers", "router", &c.routers)
	c.handle("POST"+neutronRoot+"networks", withBody("network", c.createNetwork))
	c.handle("DELETE"+neutronRoot+"networks/{id}", withRow(&c.networks, c.deleteNetwork))
	c.handle("POST"+neutronRoot+"subnets", withBody("subnet", c.createSubnet))
	c.handle("DELETE"+neutronRoot+"subnets/{id}", withRow(&c.subnets, c.deleteSubnet))
	updateNetwork := func(n *network, to *owned) reply { return n.relabel(to, "network", n) }
	updateGroup := func(g *group, to *owned) reply { return g.relabel(to, "security_group", g) }
	c.handle("POST"+neutronRoot+"routers", withBody("router", c.createRouter))
	c.handle("PUT"+neutronRoot+"networks/{id}", withRowAndBody(&c.networks, "network", updateNetwork))
	c.handle("PUT"+neutronRoot+"subnets/{id}", withRowAndBody(&c.subnets, "subnet", updateSubnet))
	c.handle("PUT"+neutronRoot+"security-groups/{id}", withRowAndBody(&c.groups, "security_group", updateGroup))
	c.handle("PUT"+neutronRoot+"routers/{id}", withRowAndBody(&c.routers, "router", c.updateRouter))
	c.handle("PUT"+neutronRoot+"routers/{id}/add_router_interface", withRowAndBody(&c.routers, "subnet_id", c.addInterface))
	c.handle("PUT"+neutronRoot+"routers/{id}/remove_router_interface", withRowAndBody(&c.routers, "subnet_id", c.removeInterface))
	c.handle("DELETE"+neutronRoot+"routers/{id}", withRow(&c.routers, c.deleteRouter))

	for _, details := range []string{"details", "details.json"} {
		c.handle("GET"+neutronRoot+"quotas/"+projectID+"/"+details, func(*http.Request) reply {
			quota, used := doc{}, c.used()
			for _, name := range []string{"network", "subnet", "router", "port", "floatingip", "security_group", "security_group_rule"} {
				quota[name] = doc{"limit": c.quotas[name], "used": used[name], "reserved": 0}
			}
			return ok(doc{"quota": quota})
		})
	}
}

func (c *Cloud) createNetwork(_ *http.Request, n *network) reply {
	if n.External {
		return forbidden("Only an admin may create an external network.")
	}
	if out := c.admit(&n.owned, "network"); out.failed() {
		return out
	}
	return created(doc{"network": c.networks.add(n)})
}

func (c *Cloud) deleteNetwork(_ *http.Request, n *network) reply {
	switch {
	case n.External:
		return forbidden("The network belongs to another project.")
	case c.ports.find(func(p *port) bool { return p.NetworkID == n.ID }) != nil:
		return conflict("NetworkInUse", "There are one or more ports still in use on network %s.", n.ID)
	}
	c.subnets = c.subnets.where(func(s *subnet) bool { return s.NetworkID != n.ID })
	c.networks.remove(n)
	return noContent()
}

func (c *Cloud) createSubnet(_ *http.Request, s *subnet) reply {
	s.CIDR = s.CIDR.Masked()
	switch {
	case c.networks.byID(s.NetworkID) == nil:
		return notFound(s.NetworkID)
	case !s.CIDR.IsValid():
		return badRequest("Invalid input for cidr.")
	case c.subnets.find(func(o *subnet) bool { return o.NetworkID == s.NetworkID && o.CIDR.Overlaps(s.CIDR) }) != nil:
		return badRequest("Requested subnet with cidr %s overlaps with another subnet.", s.CIDR)
	}
	s.Gateway = cmp.Or(s.Gateway, s.CIDR.Addr().Next())
	if s.Pools == nil {
		all := pool{s.Gateway.Next(), s.Gateway.Next()}
		for s.usable(all.End.Next()) {
			all.End = all.End.Next()
		}
		s.Pools = []pool{all}
	} else if slices.ContainsFunc(s.Pools, func(p pool) bool { return !s.usable(p.Start) || !s.usable(p.End) }) {
		return badRequest("The allocation pool spans beyond the subnet cidr %s.", s.CIDR)
	}
	if out := c.admit(&s.owned, "subnet"); out.failed() {
		return out
	}
	return created(doc{"subnet": c.subnets.add(s)})
}

func updateSubnet(s, to *subnet) reply {
	out := s.relabel(&to.owned, "subnet", s)
	if to.Resolvers != nil && !out.failed() {
		s.Resolvers = to.Resolvers
	}
	return out
}

func (c *Cloud) deleteSubnet(_ *http.Request, s *subnet) reply {
	if c.ports.find(func(p *port) bool { return p.on(s.ID) }) != nil {
		return conflict("SubnetInUse", "One or more ports have an IP allocation from subnet %s.", s.ID)
	}
	c.subnets.remove(s)
	return noContent()
}

func (c *Cloud) checkGateway(g *gateway) reply {
	if g == nil {
		return reply{}
	}
	switch n := c.networks.byID(g.NetworkID); {
	case g.SNAT != nil:
		return forbidden("Only an admin may set enable_snat.")
	case n == nil:
		return notFound(g.NetworkID)
	case !n.External:
		return badRequest("Network %s is not an external network.", n.ID)
	}
	return reply{}
}

func (c *Cloud) createRouter(_ *http.Request, r *router) reply {
	for _, out := range []reply{c.checkGateway(r.Gateway), c.admit(&r.owned, "router")} {
		if out.failed() {
			return out
		}
	}
	return created(doc{"router": c.routers.add(r)})
}

func (c *Cloud) updateRouter(r *router, patch *json.RawMessage) reply {
	next := router{owned: r.owned, Gateway: r.Gateway}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(*patch, &fields); err == nil && fields["external_gateway_info"] != nil {
		next.Gateway = nil
	}
	if err := json.Unmarshal(*patch, &next); err != nil {
		return badRequest("Malformed request body.")
	}
	if next.Gateway != nil && next.Gateway.NetworkID == "" {
		next.Gateway = nil
	}
	if out := c.checkGateway(next.Gateway); out.failed() {
		return out
	}
	if next.Gateway == nil && c.ips.find(func(ip *floatingIP) bool { return c.routerOf(c.ports.byID(ip.port())) == r }) != nil {
		return conflict("RouterExternalGatewayInUseByFloatingIp", "Floating IPs need the gateway of router %s.", r.ID)
	}
	*r = next
	return ok(doc{"router": r})
}

// routerOf returns the router of a port's subnet, or nil.
func (c *Cloud) routerOf(p *port) *router {
	if p == nil || len(p.FixedIPs) == 0 {
		return nil
	}
	return c.routers.find(func(r *router) bool { return c.interfaceOf(r, p.FixedIPs[0].SubnetID) != nil })
}

func (c *Cloud) interfaceOf(r *router, subnetID string) *port {
	return c.ports.find(func(p *port) bool { return p.DeviceID == r.ID && p.on(subnetID) })
}

func (c *Cloud) addInterface(r *router, subnetID *string) reply {
	s := c.subnets.byID(*subnetID)
	switch {
	case s == nil:
		return notFound(*subnetID)
	case c.interfaceOf(r, s.ID) != nil:
		return badRequest("Router already has a port on subnet %s.", s.ID)
	}
	p := &port{
		NetworkID: s.NetworkID, FixedIPs: []fixedIP{{s.ID, s.Gateway}}, Groups: []string{},
		DeviceID: r.ID, DeviceOwner: "network:router_interface",
	}
	if out := c.createPort(nil, p); out.failed() {
		return out
	}
	return ok(doc{"id": r.ID, "subnet_id": s.ID, "port_id": p.ID})
}

func (c *Cloud) removeInterface(r *router, subnetID *string) reply {
	p := c.interfaceOf(r, *subnetID)
	switch {
	case p == nil:
		return notFound(*subnetID)
	case c.ports.find(func(p *port) bool { return p.on(*subnetID) && c.ipOf(p) != nil }) != nil:
		return conflict("RouterInterfaceInUseByFloatingIP", "Floating IPs need the interface on subnet %s.", *subnetID)
	}
	c.ports.remove(p)
	return ok(doc{"id": r.ID, "subnet_id": *subnetID, "port_id": p.ID})
}

func (c *Cloud) deleteRouter(_ *http.Request, r *router) reply {
	if c.ports.find(func(p *port) bool { return p.DeviceID == r.ID }) != nil {
		return conflict("RouterInUse", "Router %s still has ports", r.ID)
	}
	c.routers.remove(r)
	return noContent()
}
