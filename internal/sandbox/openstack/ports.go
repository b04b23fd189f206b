package openstack

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
)

type port struct {
	owned
	NetworkID   string    `json:"network_id"`
	FixedIPs    []fixedIP `json:"fixed_ips"`
	Groups      []string  `json:"security_groups"`
	Filtered    *bool     `json:"port_security_enabled"`
	Up          *bool     `json:"admin_state_up"`
	DeviceID    string    `json:"device_id"`
	DeviceOwner string    `json:"device_owner"`

	ephemeral bool // made by Nova, and deleted with its server
}

type fixedIP struct {
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"ip_address"`
}

func (p *port) on(subnetID string) bool {
	return slices.ContainsFunc(p.FixedIPs, func(f fixedIP) bool { return f.SubnetID == subnetID })
}

func (p *port) has(ip netip.Addr) bool {
	return slices.ContainsFunc(p.FixedIPs, func(f fixedIP) bool { return f.Address == ip })
}

func (p *port) plug(s *server) { p.DeviceID, p.DeviceOwner = s.ID, "compute:nova" }

type floatingIP struct {
	owned
	NetworkID string      `json:"floating_network_id"`
	Address   netip.Addr  `json:"floating_ip_address"`
	PortID    *string     `json:"port_id"`
	FixedIP   *netip.Addr `json:"fixed_ip_address"`
	Status    string      `json:"status"`
}

func (ip *floatingIP) port() string { return *cmp.Or(ip.PortID, new("")) }

func (c *Cloud) ipOf(p *port) *floatingIP {
	return c.ips.find(func(ip *floatingIP) bool { return ip.port() == p.ID })
}

func (c *Cloud) servePorts() {
	serveTable(c, "ports", "port", &c.ports)
	c.handle("POST"+neutronRoot+"ports", withBody("port", c.createPort))
	c.handle("PUT"+neutronRoot+"ports/{id}", withRowAndBody(&c.ports, "port", c.updatePort))
	c.handle("DELETE"+neutronRoot+"ports/{id}", withRow(&c.ports, c.deletePort))

	serveTable(c, "floatingips", "floatingip", &c.ips)
	c.handle("POST"+neutronRoot+"floatingips", withBody("floatingip", c.createIP))
	c.handle("PUT"+neutronRoot+"floatingips/{id}", withRowAndBody(&c.ips, "floatingip", c.associate))
	c.handle("DELETE"+neutronRoot+"floatingips/{id}", withRow(&c.ips, func(_ *http.Request, ip *floatingIP) reply {
		c.ips.remove(ip)
		return noContent()
	}))
}

func (c *Cloud) createPort(_ *http.Request, p *port) reply {
	switch n := c.networks.byID(p.NetworkID); {
	case n == nil:
		return notFound(p.NetworkID)
	case n.External:
		return forbidden("Only an admin may create a port on this network.")
	}
	p.Tags = nil // dropped without a word
	p.Up, p.Filtered = cmp.Or(p.Up, new(true)), cmp.Or(p.Filtered, new(true))
	if p.Groups == nil {
		p.Groups = []string{c.defaultGroup().ID}
	}
	if p.FixedIPs == nil {
		p.FixedIPs = []fixedIP{{}}
	}
	for _, out := range []reply{c.checkPort(p), c.admit(&p.owned, "port")} {
		if out.failed() {
			return out
		}
	}
	return created(doc{"port": c.ports.add(p)})
}

// checkPort also completes the port's addresses.
func (c *Cloud) checkPort(p *port) reply {
	for _, id := range p.Groups {
		if c.groups.byID(id) == nil {
			return notFound(id)
		}
	}
	if !*p.Filtered && len(p.Groups) > 0 {
		return conflict("PortSecurityPortHasSecurityGroup", "A port with security groups must have port security.")
	}
	taken := func(ip netip.Addr) bool {
		return c.ports.find(func(o *port) bool { return o.ID != p.ID && o.NetworkID == p.NetworkID && o.has(ip) }) != nil
	}
	for i, f := range p.FixedIPs {
		s := c.subnets.find(func(s *subnet) bool {
			return s.NetworkID == p.NetworkID && (!f.Address.IsValid() || s.usable(f.Address))
		})
		if s == nil {
			return badRequest("IP address %s is not a valid IP for any of the subnets on the specified network.", f.Address)
		}
		if !f.Address.IsValid() {
			f.Address = s.Pools[0].Start
			for taken(f.Address) && f.Address != s.Pools[0].End {
				f.Address = f.Address.Next()
			}
		}
		if taken(f.Address) {
			return conflict("IpAddressAlreadyAllocated", "IP address %s already allocated in subnet %s", f.Address, s.ID)
		}
		p.FixedIPs[i] = fixedIP{s.ID, f.Address}
	}
	return reply{}
}

// updatePort leaves a floating IP pointing at the port's old address.
func (c *Cloud) updatePort(p, patch *port) reply {
	next := *p
	next.Name, next.Description = cmp.Or(patch.Name, p.Name), cmp.Or(patch.Description, p.Description)
	next.Up, next.Filtered = cmp.Or(patch.Up, p.Up), cmp.Or(patch.Filtered, p.Filtered)
	if patch.Groups != nil {
		next.Groups = patch.Groups
	}
	if patch.FixedIPs != nil {
		next.FixedIPs = patch.FixedIPs
	}
	if out := c.checkPort(&next); out.failed() {
		return out
	}
	*p = next
	return ok(doc{"port": p})
}

// deletePort asks neither the port's server nor its floating IP.
func (c *Cloud) deletePort(_ *http.Request, p *port) reply {
	if c.routers.byID(p.DeviceID) != nil {
		return conflict("ServicePortInUse", "Port %s cannot be deleted directly via the port API.", p.ID)
	}
	if ip := c.ipOf(p); ip != nil {
		ip.PortID, ip.FixedIP = nil, nil
	}
	c.ports.remove(p)
	return noContent()
}

func (c *Cloud) createIP(_ *http.Request, in *floatingIP) reply {
	if in.Address.IsValid() {
		return forbidden("Only an admin may choose the address.")
	}
	ip := &floatingIP{owned: in.owned, NetworkID: in.NetworkID, Status: "DOWN"}
	for _, out := range []reply{c.checkGateway(&gateway{NetworkID: in.NetworkID}), c.admit(&ip.owned, "floatingip"), c.associate(ip, in)} {
		if out.failed() {
			return out
		}
	}
	// The search starts at a new place each time, so a released address rarely returns.
	for i := range 240 {
		ip.Address = netip.AddrFrom4([4]byte{203, 0, 113, byte(10 + (c.serial+i)%240)})
		if c.ips.find(func(o *floatingIP) bool { return o.Address == ip.Address }) == nil {
			return created(doc{"floatingip": c.ips.add(ip)})
		}
	}
	return conflict("IpAddressGenerationFailure", "No more IP addresses available on network %s.", in.NetworkID)
}

func (c *Cloud) associate(ip, to *floatingIP) reply {
	if to.Description != "" && to.PortID == nil {
		ip.Description = to.Description
		return ok(doc{"floatingip": ip})
	}
	if to.port() == "" {
		ip.PortID, ip.FixedIP = nil, nil
		return ok(doc{"floatingip": ip})
	}
	p := c.ports.byID(to.port())
	switch r := c.routerOf(p); {
	case p == nil:
		return notFound(to.port())
	case to.FixedIP != nil && !p.has(*to.FixedIP):
		return badRequest("Port %s does not have fixed ip %s", p.ID, to.FixedIP)
	case r == nil || r.Gateway == nil:
		return fault(http.StatusNotFound, "ExternalGatewayForFloatingIPNotFound",
			"The external network is not reachable from the subnet of port %s.", p.ID)
	case c.ipOf(p) != nil && c.ipOf(p) != ip:
		return conflict("FloatingIPPortAlreadyAssociated", "The address of port %s already has a floating IP.", p.ID)
	}
	ip.PortID, ip.FixedIP = new(p.ID), cmp.Or(to.FixedIP, new(p.FixedIPs[0].Address))
	return ok(doc{"floatingip": ip})
}
