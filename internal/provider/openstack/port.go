package openstack

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/attachinterfaces"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"yourplatform.com/orca/internal/resource"
)

type port struct {
	object
	NetworkID   string    `json:"network_id"`
	FixedIPs    []fixedIP `json:"fixed_ips"`
	Groups      []string  `json:"security_groups"`
	Filtered    *bool     `json:"port_security_enabled"` // nil where it cannot be turned off
	Up          bool      `json:"admin_state_up"`
	DeviceID    string    `json:"device_id"`
	DeviceOwner string    `json:"device_owner"`
}

type fixedIP struct {
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"ip_address"`
}

func (p *port) has(ip netip.Addr) bool {
	return slices.ContainsFunc(p.FixedIPs, func(f fixedIP) bool { return f.Address == ip })
}

func (p *port) on(subnet string) bool {
	return slices.ContainsFunc(p.FixedIPs, func(f fixedIP) bool { return f.SubnetID == subnet })
}

func (p *port) addresses() string {
	var all []string
	for _, f := range p.FixedIPs {
		all = append(all, f.Address.String())
	}
	return strings.Join(all, ", ")
}

func (p *port) unfiltered() bool { return p.Filtered != nil && !*p.Filtered }

// plumbing reports whether the port is Neutron's own, for a router or DHCP.
func (p *port) plumbing() bool { return strings.HasPrefix(p.DeviceOwner, "network:") }

func (p *port) routerInterface() bool {
	return p.plumbing() && strings.Contains(p.DeviceOwner, "interface")
}

func (d *planner) diffPort(vm *resource.VM) {
	a, port := resource.KindPort.Address(vm.Name), d.found.port(vm.Name)
	c := change(a, port)
	c.Needs = []resource.Address{d.networkAddress(), resource.KindFirewall.Address(vm.Name)}
	host := d.host(vm)
	if port == nil {
		checkName(d, a, d.found.ports, "port")
		c.Fields = []resource.Field{resource.Added("private_ip", vm.PrivateIP.String())}
		d.uses[a] = amounts{quotaPorts: 1}
	} else {
		d.comparePort(&c, vm, port)
	}
	moves := port == nil || !port.has(vm.PrivateIP)
	if moves {
		d.claimAddress(&c, vm)
	}
	if moves && port != nil && host != nil && host.up() {
		for _, old := range port.FixedIPs {
			c.Takes = append(c.Takes, resource.PrivateIPOf(old.Address))
		}
	}
	detached := host != nil && (port == nil || port.DeviceID != host.ID)
	if detached {
		because(&c, "the server does not have its port")
	}
	if detached || moves && host != nil {
		d.interrupts(&c)
		// The node is awaited, so the other VMs must let its new address in by then.
		for _, other := range d.run.Env.VMs {
			c.After = append(c.After, resource.KindFirewall.Address(other.Name))
		}
	}
	if moves && port != nil && !vm.PublicIP {
		c.Needs = append(c.Needs, resource.KindIP.Address(vm.Name)) // one that is still attached pins the address
	}
	d.add(c)
}

func (d *planner) comparePort(c *resource.Change, vm *resource.VM, port *port) {
	if n := d.topology().Network; n == nil || n.ID != port.NetworkID {
		d.inTheWay(d.networkAddress(), fmt.Sprintf("%s is on network %q", c.Address, d.networkName(port.NetworkID)))
	}
	d.checkDevice(c.Address, port)
	if !port.has(vm.PrivateIP) {
		c.Fields = append(c.Fields, resource.Changed("private_ip", port.addresses(), vm.PrivateIP.String()))
		if ip := d.foreignIP(port); ip != nil {
			d.stillUsed(c.Address, "floating IP "+ip.Address)
		}
	}
	own := d.found.group(vm.Name)
	if own == nil || !slices.Contains(port.Groups, own.ID) {
		c.Fields = append(c.Fields, resource.Added("security_group", d.name(c.Address)))
	}
	for _, id := range port.Groups {
		if other := d.found.groups.byID(id); other == nil {
			c.Fields = append(c.Fields, resource.Removed("security_group", id))
		} else if other != own {
			c.Fields = append(c.Fields, resource.Removed("security_group", other.Name))
		}
	}
	if port.unfiltered() {
		because(c, "port security is turned off")
	}
	if !port.Up {
		because(c, "the port is disabled")
	}
}

// checkDevice blocks a port that another server uses.
func (d *planner) checkDevice(a resource.Address, port *port) {
	if s := d.found.servers.byID(port.DeviceID); s != nil && s != d.found.server(vmOf(a)) {
		d.usedByServer(a, s)
	}
}

// claimAddress makes sure that a VM's private address is free when its port takes it.
func (d *planner) claimAddress(c *resource.Change, vm *resource.VM) {
	if vm.PrivateIP == d.run.Env.Cloud.CIDR.Masked().Addr().Next() {
		d.out.Block(c.Address, fmt.Sprintf("%s is the gateway's address", vm.PrivateIP), "Choose another private_ip.")
		return
	}
	holder := d.holder(vm)
	if holder == nil {
		return
	}
	other := holder.mark().address
	switch {
	case holder.plumbing():
		d.out.Block(c.Address, fmt.Sprintf("%s is taken by Neutron (%s)", vm.PrivateIP, holder.DeviceOwner), "Choose another private_ip.")
	case !d.found.ports.owns(holder):
		d.inTheWay(c.Address, fmt.Sprintf("port %s has the address %s", holder.ID, vm.PrivateIP))
	case d.run.Env.VM(vmOf(other)) == nil && !d.run.Options.Prune:
		d.out.Block(c.Address, fmt.Sprintf("%s still belongs to %s, which is not in the tree", vm.PrivateIP, other),
			"Choose another private_ip, or remove that VM with --prune.")
	case d.swaps(vm):
		d.out.Block(c.Address, fmt.Sprintf("%s belongs to %s, which cannot move before this port does", vm.PrivateIP, other),
			"Give one of the VMs a free address and apply that first.")
	default:
		c.Needs = append(c.Needs, other)
	}
}

// holder returns the port that has the address which a VM wants, or nil.
func (p *Provider) holder(vm *resource.VM) *port {
	if n := p.topology().Network; n != nil {
		return p.found.holder(n.ID, vm.PrivateIP)
	}
	return nil
}

// swaps reports whether a VM is in a ring, in which each wants the next one's address.
func (p *Provider) swaps(vm *resource.VM) bool {
	at := vm
	for range p.run.Env.VMs {
		holder := p.holder(at)
		if holder == nil || !p.found.ports.owns(holder) {
			return false
		}
		at = p.run.Env.VM(vmOf(holder.mark().address))
		if at == nil || at == vm {
			return at == vm
		}
	}
	return false
}

func (p *Provider) applyPort(ctx context.Context, vm *resource.VM, progress func(string)) error {
	group, err := p.api.groups.idAt(p.found.groups, resource.KindFirewall.Address(vm.Name))
	if err != nil {
		return err
	}
	port := p.found.port(vm.Name)
	if port == nil {
		port, err = p.createPort(ctx, vm, group)
	} else {
		err = p.securePort(ctx, port, group)
	}
	if err != nil {
		return err
	}
	host := p.host(vm)
	if host == nil {
		return p.movePort(ctx, vm, port)
	}

	defer p.lockServer(vm.Name)()
	host, err = p.wake(ctx, host.ID, progress)
	if err != nil {
		return err
	}
	// A server that was still being built may have taken the port meanwhile.
	port, err = p.api.ports.get(ctx, port.ID)
	if err != nil {
		return err
	}
	if port.DeviceID == host.ID && port.has(vm.PrivateIP) {
		return nil
	}
	// A guest sets up its network when it boots.
	return p.whileStopped(ctx, vm, host, progress, func() error {
		if err := p.movePort(ctx, vm, port); err != nil {
			return err
		}
		if port.DeviceID != host.ID {
			if err := attachinterfaces.Create(ctx, p.api.nova, host.ID, attachinterfaces.CreateOpts{PortID: port.ID}).Err; err != nil {
				return explain(err)
			}
		}
		// The node cannot be awaited if it is reached through its floating IP.
		if ip := p.found.ip(vm.Name); ip != nil && vm.PublicIP {
			return p.associate(ctx, ip.ID, port.ID, vm.PrivateIP.String())
		}
		return nil
	})
}

func (p *Provider) createPort(ctx context.Context, vm *resource.VM, group string) (*port, error) {
	a := resource.KindPort.Address(vm.Name)
	network, err := p.api.networks.idAt(p.found.networks, p.networkAddress())
	if err != nil {
		return nil, err
	}
	return p.api.ports.create(ctx, a, ports.Create(ctx, p.api.neutron, ports.CreateOpts{
		Name: p.name(a), Description: p.mark(a), NetworkID: network,
		FixedIPs: []ports.IP{{IPAddress: vm.PrivateIP.String()}}, SecurityGroups: &[]string{group},
	}).Result)
}

// restorePort makes a VM's port again if it went with the server, as one does
// that Nova made for an imported server.
func (p *Provider) restorePort(ctx context.Context, vm *resource.VM) error {
	id, err := p.api.ports.idAt(p.found.ports, resource.KindPort.Address(vm.Name))
	if err != nil {
		return err
	}
	if _, err := p.api.ports.get(ctx, id); err == nil || unlessGone(err) != nil {
		return err
	}
	group, err := p.api.groups.idAt(p.found.groups, resource.KindFirewall.Address(vm.Name))
	if err != nil {
		return err
	}
	port, err := p.createPort(ctx, vm, group)
	if err != nil || !vm.PublicIP {
		return err
	}
	ip, err := p.api.ips.idAt(p.found.ips, resource.KindIP.Address(vm.Name))
	if err != nil {
		return err
	}
	return p.associate(ctx, ip, port.ID, vm.PrivateIP.String())
}

// securePort enables a port and puts it behind its own firewall alone.
func (p *Provider) securePort(ctx context.Context, port *port, group string) error {
	if port.Up && !port.unfiltered() && slices.Equal(port.Groups, []string{group}) {
		return nil
	}
	opts := portsecurity.PortUpdateOptsExt{UpdateOptsBuilder: ports.UpdateOpts{AdminStateUp: new(true), SecurityGroups: &[]string{group}}}
	if port.unfiltered() {
		opts.PortSecurityEnabled = new(true)
	}
	return explain(ports.Update(ctx, p.api.neutron, port.ID, opts).Err)
}

// movePort gives a port the VM's address. It detaches the floating IP, which
// Neutron would leave pointing at the old address, whoever gets that next.
func (p *Provider) movePort(ctx context.Context, vm *resource.VM, port *port) error {
	if port.has(vm.PrivateIP) {
		return nil
	}
	if ip := p.found.ip(vm.Name); ip != nil && ip.PortID == port.ID && vm.PublicIP {
		if err := p.associate(ctx, ip.ID, "", ""); err != nil {
			return err
		}
	}
	opts := ports.UpdateOpts{FixedIPs: []ports.IP{{IPAddress: vm.PrivateIP.String()}}}
	return explain(ports.Update(ctx, p.api.neutron, port.ID, opts).Err)
}
