package openstack

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
)

// An object is what all things of a project have in common. The types that
// embed it hold only what is compared, so that a digest of one is stable.
type object struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	Project     string            `json:"project_id"`  // in Neutron
	Description string            `json:"description"` // in Neutron
	Metadata    map[string]string `json:"metadata"`    // in Nova and Cinder
}

func (o object) id() string   { return o.ID }
func (o object) base() object { return o }
func (o object) mark() mark   { return parseMark(cmp.Or(o.Metadata[markKey], o.Description)) }

// leaving reports whether the object is as good as gone.
func (object) leaving() bool { return false }

// marked is any type that embeds object.
type marked interface {
	id() string
	base() object
	leaving() bool
}

// A listing is a project's objects of one type.
type listing[T marked] struct {
	all    []T // by ID
	ours   map[resource.Address]*T
	twins  []*T     // those whose mark another one has too
	spares []object // twins that can go: see elect
}

func index[T marked](all []T, s session) listing[T] {
	slices.SortFunc(all, func(a, b T) int { return cmp.Compare(a.id(), b.id()) })
	l := listing[T]{all: all, ours: map[resource.Address]*T{}}
	for i, item := range all {
		o := item.base()
		switch m := o.mark(); {
		case m.cluster != s.cluster, cmp.Or(o.Project, s.project) != s.project, item.leaving():
		case l.ours[m.address] != nil:
			l.twins = append(l.twins, &all[i])
		default:
			l.ours[m.address] = &all[i]
		}
	}
	return l
}

// find returns the first object that matches, or nil.
func (l listing[T]) find(match func(*T) bool) *T {
	for i := range l.all {
		if match(&l.all[i]) {
			return &l.all[i]
		}
	}
	return nil
}

func (l listing[T]) byID(id string) *T {
	return l.find(func(o *T) bool { return (*o).id() == id })
}

// owns reports whether an object of this listing is one of ours.
func (l listing[T]) owns(o *T) bool { return l.ours[(*o).base().mark().address] == o }

// addresses returns those of our objects, in order.
func (l listing[T]) addresses() []resource.Address { return slices.Sorted(maps.Keys(l.ours)) }

// An inventory is all that the project held when it was read.
type inventory struct {
	networks listing[network]
	subnets  listing[subnet]
	routers  listing[router]
	groups   listing[group]
	ports    listing[port]
	ips      listing[floatingIP]
	servers  listing[server]
	volumes  listing[volume]
}

// inventory reads the project. Each service has Keystone check a new token, once for each request that it gets before
// the first check is done, and Nova calls Neutron with the same token. So the services are first asked one after the
// other, that with the most work first: each then works while the next one's check is made.
func (a *api) inventory(ctx context.Context) (*inventory, error) {
	networks, err := a.networks.list(ctx)
	if err != nil {
		return nil, err
	}
	inv := inventory{networks: networks}
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) { inv.servers, err = a.servers.list(ctx); return err })
	g.Go(func() (err error) {
		inv.subnets, err = a.subnets.list(ctx)
		if err == nil {
			inv.volumes, err = a.volumes.list(ctx)
		}
		return err
	})
	g.Go(func() (err error) { inv.routers, err = a.routers.list(ctx); return err })
	g.Go(func() (err error) { inv.groups, err = a.groups.list(ctx); return err })
	g.Go(func() (err error) { inv.ports, err = a.ports.list(ctx); return err })
	g.Go(func() (err error) { inv.ips, err = a.ips.list(ctx); return err })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	// Neutron keeps no order, and digests need one.
	for _, g := range inv.groups.all {
		slices.SortFunc(g.Rules, func(a, b rule) int { return cmp.Compare(a.ID, b.ID) })
	}
	for _, p := range inv.ports.all {
		slices.Sort(p.Groups)
	}
	inv.findSpares()
	return &inv, nil
}

func (inv *inventory) group(vm string) *group {
	return inv.groups.ours[resource.KindFirewall.Address(vm)]
}
func (inv *inventory) port(vm string) *port     { return inv.ports.ours[resource.KindPort.Address(vm)] }
func (inv *inventory) ip(vm string) *floatingIP { return inv.ips.ours[resource.KindIP.Address(vm)] }
func (inv *inventory) server(vm string) *server { return inv.servers.ours[resource.KindVM.Address(vm)] }

// running reports whether a VM is up and on its network.
func (inv *inventory) running(vm string) bool {
	s, p := inv.server(vm), inv.port(vm)
	return s != nil && s.up() && p != nil && p.Up && p.DeviceID == s.ID
}

// holder returns the port that has an address on a network, or nil.
func (inv *inventory) holder(network string, ip netip.Addr) *port {
	return inv.ports.find(func(p *port) bool { return p.NetworkID == network && p.has(ip) })
}

// parts returns the addresses of all our objects that belong to a VM.
func (inv *inventory) parts() []resource.Address {
	return slices.Concat(inv.servers.addresses(), inv.volumes.addresses(), inv.ips.addresses(),
		inv.ports.addresses(), inv.groups.addresses())
}
