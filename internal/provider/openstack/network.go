package openstack

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
)

type network struct {
	object
	External bool `json:"router:external"`
}

type subnet struct {
	object
	NetworkID string       `json:"network_id"`
	CIDR      netip.Prefix `json:"cidr"`
	Resolvers []string     `json:"dns_nameservers,omitempty"`
}

type router struct {
	object
	Gateway struct {
		NetworkID string `json:"network_id"`
	} `json:"external_gateway_info"`
}

// A topology is the objects at the network's address. Any of them may be missing.
type topology struct {
	Network *network
	Subnet  *subnet
	Router  *router
	Joined  bool // the router has its interface on the subnet
}

// digest leaves out the resolvers, as it does in plans that were saved before they were read.
func (t topology) digest() string {
	if t.Subnet != nil {
		t.Subnet = new(*t.Subnet)
		t.Subnet.Resolvers = nil
	}
	return digest(t)
}

func (p *Provider) networkAddress() resource.Address {
	return resource.KindNetwork.Address(p.run.Env.Cluster)
}

func (p *Provider) topology() topology {
	a := p.networkAddress()
	t := topology{Network: p.found.networks.ours[a], Subnet: p.found.subnets.ours[a], Router: p.found.routers.ours[a]}
	t.Joined = t.Subnet != nil && t.Router != nil && joined(p.found.ports, t.Router.ID, t.Subnet.ID)
	return t
}

func joined(ports listing[port], router, subnet string) bool {
	return ports.find(func(p *port) bool { return p.DeviceID == router && p.on(subnet) }) != nil
}

// externalNetworks returns those that the tree's name or ID fits.
func (p *Provider) externalNetworks() []network {
	want := p.run.Env.Cloud.ExternalNetwork
	return slices.DeleteFunc(slices.Clone(p.found.networks.all), func(n network) bool {
		return !n.External || n.Name != want && n.ID != want
	})
}

// externalID returns "" unless there is exactly one such network.
func (p *Provider) externalID() string {
	if fit := p.externalNetworks(); len(fit) == 1 {
		return fit[0].ID
	}
	return ""
}

func (p *Provider) networkName(id string) string {
	if n := p.found.networks.byID(id); n != nil {
		return n.Name
	}
	return id
}

func (d *planner) diffNetwork() {
	a, t, cloud := d.networkAddress(), d.topology(), d.run.Env.Cloud
	if len(d.run.Env.VMs) == 0 {
		d.diffUnusedNetwork(t)
		return
	}
	d.checkExternalNetwork()
	c := resource.Change{Address: a, Action: resource.Create}
	if t != (topology{}) {
		c.Action, c.Found = resource.Update, t.digest()
	}
	uses := amounts{}
	if t.Network == nil {
		checkName(d, a, d.found.networks, "network")
		uses[quotaNetworks] = 1
	}

	switch cidr := cloud.CIDR.Masked(); {
	case t.Subnet == nil:
		c.Fields = append(c.Fields, resource.Added("cidr", cidr.String()))
		uses[quotaSubnets] = 1
		overlapping := d.found.subnets.find(func(s *subnet) bool {
			return t.Network != nil && s.NetworkID == t.Network.ID && s.CIDR.Overlaps(cidr)
		})
		if overlapping != nil {
			d.inTheWay(a, fmt.Sprintf("subnet %s has the range %s", overlapping.ID, overlapping.CIDR))
		}
	case t.Subnet.CIDR != cidr:
		c.Fields = append(c.Fields, resource.Changed("cidr", t.Subnet.CIDR.String(), cidr.String()))
		if d.found.ports.find(func(p *port) bool { return p.on(t.Subnet.ID) && !p.plumbing() }) != nil {
			d.out.Block(a, "the range of a subnet cannot change while VMs are on it",
				fmt.Sprintf("Set [cloud] cidr back to %q, or remove the VMs first.", t.Subnet.CIDR))
		}
	}

	if want := d.wantedResolvers(); want != nil && (t.Subnet == nil || !slices.Equal(t.Subnet.Resolvers, want)) {
		field := resource.Added("dns_servers", strings.Join(want, ", "))
		if t.Subnet != nil {
			field.Note = "a running server gets them when it renews its lease"
			if len(t.Subnet.Resolvers) > 0 {
				field.Old = new(strings.Join(t.Subnet.Resolvers, ", "))
			}
		}
		c.Fields = append(c.Fields, field)
	}

	switch {
	case t.Router == nil:
		uses[quotaRouters] = 1
		fallthrough
	case t.Router.Gateway.NetworkID == "":
		c.Fields = append(c.Fields, resource.Added("external_network", cloud.ExternalNetwork))
	case d.externalID() != "" && t.Router.Gateway.NetworkID != d.externalID():
		old := d.networkName(t.Router.Gateway.NetworkID)
		c.Fields = append(c.Fields, resource.Changed("external_network", old, cloud.ExternalNetwork))
		if len(d.found.ips.ours) > 0 {
			d.out.Block(a, "floating IPs cannot move to another external network",
				fmt.Sprintf("Set [cloud] external_network back to %q, or first apply --prune with public_ip = false on every VM.", old))
		}
	}

	if !t.Joined {
		uses[quotaPorts] = 1
		if c.Action == resource.Update {
			because(&c, "the subnet has no router")
		}
		if t.Subnet != nil {
			if p := d.found.holder(t.Subnet.NetworkID, t.Subnet.CIDR.Addr().Next()); p != nil {
				d.inTheWay(a, fmt.Sprintf("port %s has the gateway's address", p.ID))
			}
		}
	}
	d.uses[a] = uses
	d.add(c)
}

func (d *planner) checkExternalNetwork() {
	a, want := d.networkAddress(), d.run.Env.Cloud.ExternalNetwork
	switch fit := d.externalNetworks(); {
	case len(fit) == 0:
		var names []string
		for _, n := range d.found.networks.all {
			if n.External {
				names = append(names, n.Name)
			}
		}
		d.out.Block(a, fmt.Sprintf("there is no external network %q", want), diag.Suggest(want, names))
	case len(fit) > 1:
		d.out.Block(a, fmt.Sprintf("%d external networks are named %q", len(fit), want),
			fmt.Sprintf("Set [cloud] external_network to the ID of one, such as %q.", fit[0].ID))
	}
}

func (d *planner) diffUnusedNetwork(t topology) {
	a := d.networkAddress()
	if t == (topology{}) {
		return
	}
	if !d.run.Options.Prune {
		d.out.Noticef(a, "has no VM in the tree, and stays; --prune removes it")
		return
	}
	c := resource.Change{Address: a, Action: resource.Delete, Found: t.digest(),
		Needs: slices.Concat(d.found.ips.addresses(), d.found.ports.addresses()), After: d.found.parts()}
	if t.Subnet != nil {
		c.Fields = []resource.Field{resource.Removed("cidr", t.Subnet.CIDR.String())}
	}
	for i := range d.found.ports.all {
		p := &d.found.ports.all[i]
		onNetwork := t.Network != nil && p.NetworkID == t.Network.ID
		onRouter := t.Router != nil && p.DeviceID == t.Router.ID
		if onNetwork && !p.plumbing() && !d.found.ports.owns(p) || p.routerInterface() && onNetwork != onRouter {
			d.stillUsed(a, "port "+p.ID)
		}
	}
	if s := d.found.subnets.find(func(s *subnet) bool {
		return t.Network != nil && s.NetworkID == t.Network.ID && s != t.Subnet
	}); s != nil {
		d.stillUsed(a, "subnet "+s.ID)
	}
	d.add(c)
}

func (p *Provider) applyNetwork(ctx context.Context) error {
	t := p.topology()
	if t.Subnet != nil && t.Subnet.CIDR != p.run.Env.Cloud.CIDR.Masked() {
		if err := p.removeSubnet(ctx, t); err != nil {
			return err
		}
		t.Subnet, t.Joined = nil, false
	}
	// Neither branch cancels the other, so that no create is left in flight.
	var g errgroup.Group
	g.Go(func() (err error) { t.Subnet, err = p.ensureSubnet(ctx, t.Network, t.Subnet); return err })
	g.Go(func() (err error) { t.Router, err = p.ensureRouter(ctx, t.Router); return err })
	if err := g.Wait(); err != nil || t.Joined {
		return err
	}
	err := routers.AddInterface(ctx, p.api.neutron, t.Router.ID, routers.AddInterfaceOpts{SubnetID: t.Subnet.ID}).Err
	return p.api.confirm(ctx, explain(err), func() (bool, error) {
		ports, err := p.api.ports.list(ctx)
		return joined(ports, t.Router.ID, t.Subnet.ID), err
	})
}

func (p *Provider) ensureSubnet(ctx context.Context, n *network, s *subnet) (_ *subnet, err error) {
	a := p.networkAddress()
	if n == nil {
		opts := networks.CreateOpts{Name: p.name(a), Description: p.mark(a)}
		n, err = p.api.networks.create(ctx, a, networks.Create(ctx, p.api.neutron, opts).Result)
		if err != nil {
			return nil, err
		}
	}
	want := p.wantedResolvers()
	switch {
	case s != nil && (want == nil || slices.Equal(s.Resolvers, want)):
		return s, nil
	case s != nil:
		return s, explain(subnets.Update(ctx, p.api.neutron, s.ID, subnets.UpdateOpts{DNSNameservers: &want}).Err)
	case want == nil:
		want = resolvers(p.api.neutron.IdentityEndpoint)
	}
	cidr := p.run.Env.Cloud.CIDR.Masked()
	return p.api.subnets.create(ctx, a, subnets.Create(ctx, p.api.neutron, subnets.CreateOpts{
		Name: p.run.Env.Cluster + "-subnet", Description: p.mark(a), NetworkID: n.ID,
		IPVersion: gophercloud.IPv4, CIDR: cidr.String(), AllocationPools: pool(cidr, p.run.Env.VMs),
		DNSNameservers: want,
	}).Result)
}

// pool returns the longest run of addresses that no VM wants. Neutron takes
// those of its DHCP servers from the pool as soon as the subnet exists, while
// a port may ask for one outside it.
func pool(cidr netip.Prefix, vms []resource.VM) []subnets.AllocationPool {
	taken := map[netip.Addr]bool{}
	for _, vm := range vms {
		taken[vm.PrivateIP] = true
	}
	var best, first, last netip.Addr
	var longest, length int
	// The first two addresses are the network's and the gateway's; the last is for broadcast.
	for ip := cidr.Addr().Next().Next(); cidr.Contains(ip.Next()); ip = ip.Next() {
		if taken[ip] {
			length = 0
			continue
		}
		length++
		if length == 1 {
			first = ip
		}
		if length > longest {
			best, last, longest = first, ip, length
		}
	}
	if longest == 0 {
		return nil
	}
	return []subnets.AllocationPool{{Start: best.String(), End: last.String()}}
}

// wantedResolvers returns those of the tree, in its order, or nil if it leaves them open.
func (p *Provider) wantedResolvers() (addresses []string) {
	for _, ip := range p.run.Env.Cloud.DNSServers {
		addresses = append(addresses, ip.String())
	}
	return addresses
}

// resolvers returns SysEleven's resolvers on its cloud, where a subnet has none
// by default. Elsewhere the choice is left to Neutron.
func resolvers(authURL string) []string {
	if u, err := url.Parse(authURL); err == nil && strings.HasSuffix(u.Hostname(), ".syseleven.net") {
		return []string{"37.123.105.116", "37.123.105.117"}
	}
	return nil
}

func (p *Provider) ensureRouter(ctx context.Context, r *router) (*router, error) {
	a, gateway := p.networkAddress(), &routers.GatewayInfo{NetworkID: p.externalID()}
	switch {
	case r == nil:
		opts := routers.CreateOpts{Name: p.run.Env.Cluster + "-router", Description: p.mark(a), GatewayInfo: gateway}
		return p.api.routers.create(ctx, a, routers.Create(ctx, p.api.neutron, opts).Result)
	case r.Gateway.NetworkID != gateway.NetworkID:
		return r, explain(routers.Update(ctx, p.api.neutron, r.ID, routers.UpdateOpts{GatewayInfo: gateway}).Err)
	}
	return r, nil
}

func (p *Provider) removeSubnet(ctx context.Context, t topology) error {
	if t.Joined {
		err := routers.RemoveInterface(ctx, p.api.neutron, t.Router.ID, routers.RemoveInterfaceOpts{SubnetID: t.Subnet.ID}).Err
		if err := unlessGone(explain(err)); err != nil {
			return err
		}
	}
	return p.api.subnets.delete(ctx, t.Subnet.ID)
}

func (p *Provider) removeNetwork(ctx context.Context) (err error) {
	t := p.topology()
	if t.Subnet != nil {
		err = p.removeSubnet(ctx, t)
	}
	if err == nil && t.Router != nil {
		err = p.api.routers.delete(ctx, t.Router.ID)
	}
	if err == nil && t.Network != nil {
		err = p.api.networks.delete(ctx, t.Network.ID)
	}
	return err
}
