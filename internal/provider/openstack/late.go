package openstack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
)

// The cloud goes on with the requests of a run that was killed, so one may take
// effect after the next run has read. That run then repeats it, with one of
// three results:
//
//   - The cloud refuses, which is a resource.ErrConflict: the run plans anew.
//   - There is a second network, subnet, router, group or volume. Only one
//     comes into use. The other is a spare, which Finish removes.
//   - There is a second server, since Nova takes a port only during the build.
//     The one that loses unplugs the other, so awaitLateServer looks first.

// youth is the time within which a volume and its spare are both made.
const youth = 10 * time.Minute

// elect gives each address that several objects claim to the one in use. Those
// of the others that are unused and have its name become spares.
func (l *listing[T]) elect(used func(*T) bool) {
	for i, twin := range l.twins {
		if a := (*twin).base().mark().address; used(twin) && !used(l.ours[a]) {
			l.ours[a], l.twins[i] = twin, l.ours[a]
		}
	}
	l.twins = slices.DeleteFunc(l.twins, func(twin *T) bool {
		o := (*twin).base()
		spare := !used(twin) && o.Name == (*l.ours[o.mark().address]).base().Name
		if spare {
			l.spares = append(l.spares, o)
		}
		return spare
	})
}

func (inv *inventory) findSpares() {
	anyPort := func(match func(*port) bool) bool { return inv.ports.find(match) != nil }
	inv.subnets.elect(func(s *subnet) bool {
		return anyPort(func(p *port) bool { return p.on(s.ID) && (p.routerInterface() || !p.plumbing()) })
	})
	inv.networks.elect(func(n *network) bool {
		return inv.subnets.find(func(s *subnet) bool { return s.NetworkID == n.ID && !inv.subnets.spare(s.ID) }) != nil
	})
	inv.routers.elect(func(r *router) bool {
		return anyPort(func(p *port) bool { return p.DeviceID == r.ID && p.routerInterface() })
	})
	inv.groups.elect(func(g *group) bool {
		return anyPort(func(p *port) bool { return slices.Contains(p.Groups, g.ID) }) ||
			inv.groups.find(func(other *group) bool { return other.refersTo(g) }) != nil
	})
	// A volume that is detached may hold data, and one that is restored from a
	// backup gets the name and mark of the original. Both have been touched long
	// after the first volume with that mark was made.
	inv.volumes.elect(func(v *volume) bool {
		touched := max(time.Time(v.Created).Unix(), time.Time(v.Updated).Unix())
		return !v.free() && v.Status != "creating" || inv.volumes.find(func(first *volume) bool {
			return first.mark() == v.mark() && time.Time(first.Created).Add(youth).Unix() < touched
		}) != nil
	})
}

func (l listing[T]) spare(id string) bool {
	return slices.ContainsFunc(l.spares, func(o object) bool { return o.ID == id })
}

func (inv *inventory) spares() []object {
	return slices.Concat(inv.routers.spares, inv.subnets.spares, inv.networks.spares, inv.groups.spares, inv.volumes.spares)
}

func (d *planner) diffDoubles() {
	f := d.found
	for _, o := range f.spares() {
		d.out.Noticef(o.mark().address, "an interrupted run has left an unused copy of %q (%s), which an apply removes", o.Name, o.ID)
	}
	blockTwins(d, f.networks)
	blockTwins(d, f.subnets)
	blockTwins(d, f.routers)
	blockTwins(d, f.groups)
	blockTwins(d, f.ports)
	blockTwins(d, f.ips)
	blockTwins(d, f.servers)
	blockTwins(d, f.volumes)
}

func blockTwins[T marked](d *planner, l listing[T]) {
	for _, twin := range l.twins {
		a := (*twin).base().mark().address
		d.out.Block(a, fmt.Sprintf("two objects carry its mark: %s and %s", (*l.ours[a]).id(), (*twin).id()),
			fmt.Sprintf("Delete the copy, or clear its description or its %q metadata.", markKey))
	}
}

// Finish removes spares.
func (p *Provider) Finish(ctx context.Context) error {
	a := p.api
	var looks errgroup.Group
	var doubled atomic.Bool
	checks := []func(context.Context) (bool, error){
		a.networks.doubled, a.subnets.doubled, a.routers.doubled, a.groups.doubled, a.volumes.doubled,
	}
	for _, look := range checks {
		looks.Go(func() error {
			found, err := look(ctx)
			doubled.CompareAndSwap(false, found)
			return err
		})
	}
	if err := looks.Wait(); err != nil || !doubled.Load() && len(p.found.spares()) == 0 {
		return err
	}
	now, err := a.inventory(ctx)
	if err != nil {
		return err
	}
	return p.removeSpares(ctx, now, p.run.Options.Selects)
}

// doubled reports whether there are twins, if this session has created anything.
func (c *collection[T]) doubled(ctx context.Context) (bool, error) {
	if len(c.made) == 0 {
		return false, nil
	}
	now, err := c.list(ctx)
	return len(now.twins) > 0, err
}

func (p *Provider) removeSpares(ctx context.Context, inv *inventory, at func(resource.Address) bool) (err error) {
	each := func(spares []object, remove func(context.Context, string) error) {
		for _, o := range spares {
			address := o.mark().address
			if at(address) {
				err = errors.Join(err, remove(ctx, o.ID))
			}
		}
	}
	each(inv.routers.spares, p.api.routers.delete)
	each(inv.subnets.spares, p.api.subnets.delete)
	each(inv.networks.spares, p.api.networks.delete)
	each(inv.groups.spares, p.api.groups.delete)
	each(inv.volumes.spares, func(ctx context.Context, id string) error { return p.removeVolume(ctx, "", id, func(string) {}) })
	return err
}

// awaitLateServer gives a server that an earlier run may have asked for the time
// to show up. Such a run has left the VM's port.
func (p *Provider) awaitLateServer(ctx context.Context, vm *resource.VM, progress func(string)) error {
	if p.found.port(vm.Name) == nil {
		return nil
	}
	progress("making sure that no earlier run is still creating it")
	late, err := p.api.search(ctx, func() (bool, error) {
		now, err := p.api.servers.list(ctx)
		return now.ours[resource.KindVM.Address(vm.Name)] != nil, err
	})
	if late {
		return fmt.Errorf("%w: an earlier run has created the server", resource.ErrConflict)
	}
	return err
}
