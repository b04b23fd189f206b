package openstack

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"

	"yourplatform.com/orca/internal/resource"
)

// A claim is a mark that is yet to be written.
type claim struct {
	service *gophercloud.ServiceClient
	url     string
	key     string            // of the object in Neutron, which keeps the mark in its description
	marks   map[string]string // the metadata for Nova and Cinder
}

// An importer collects the result of one Claim.
type importer struct {
	*Provider
	resource.Diff
}

// Claim implements resource.Importer. A server comes with its port, floating IP
// and volumes, and a network with its subnet and router.
func (p *Provider) Claim(ctx context.Context, a resource.Address, id string) (_ []resource.Notice, err error) {
	if p.catalog == nil {
		p.catalog, err = p.api.catalog(ctx)
		if err != nil {
			return nil, err
		}
	}
	im, vm := &importer{Provider: p}, p.run.Env.VM(vmOf(a))
	switch {
	case a.Kind() == resource.KindNetwork:
		err = im.network(id)
	case !slices.Contains(p.run.Env.Addresses(), a):
		err = resource.Hint(fmt.Errorf("the tree does not ask for %s", a), "Describe it in vms/ first, as it is now.")
	case a.Kind() == resource.KindVM:
		err = im.server(vm, id)
	case a.Kind() == resource.KindVolume:
		_, err = take(im, p.api.volumes, p.found.volumes, a, id)
	case a.Kind() == resource.KindFirewall:
		_, err = take(im, p.api.groups, p.found.groups, a, id)
	case a.Kind() == resource.KindPort:
		_, err = take(im, p.api.ports, p.found.ports, a, id, func(port *port) bool { return port.has(vm.PrivateIP) })
	default:
		if ip := p.found.ips.find(func(ip *floatingIP) bool { return ip.Address == id }); ip != nil {
			id = ip.ID
		}
		_, err = take(im, p.api.ips, p.found.ips, a, id, func(ip *floatingIP) bool {
			return p.found.port(vm.Name) != nil && ip.PortID == p.found.port(vm.Name).ID
		})
	}
	return im.Notices, err
}

// take claims the one object with that id or name. Without either it looks for
// one that is ours already, then for our name, then by each guess in turn.
func take[T marked, P editable[T]](
	im *importer, c *collection[T], l listing[T], a resource.Address, id string, guesses ...func(*T) bool,
) (*T, error) {
	named := func(name string) func(*T) bool {
		return func(o *T) bool { return (*o).id() == name || (*o).base().Name == name }
	}
	guesses = append([]func(*T) bool{func(o *T) bool { return o == l.ours[a] }, named(im.name(a))}, guesses...)
	if id != "" {
		guesses = []func(*T) bool{named(id)}
	}
	noun := strings.ReplaceAll(c.key, "_", " ")
	for _, guess := range guesses {
		var fit []*T
		var ids []string
		for i := range l.all {
			if o := &l.all[i]; guess(o) && !(*o).leaving() && cmp.Or((*o).base().Project, c.project) == c.project {
				fit, ids = append(fit, o), append(ids, (*o).id())
			}
		}
		if len(fit) == 1 {
			return fit[0], adopt(im, c, l, P(fit[0]), a)
		} else if len(fit) > 1 {
			hint := "Give the ID of one: " + strings.Join(ids, ", ") + "."
			return nil, resource.Hint(fmt.Errorf("more than one %s could be %s", noun, a), hint)
		}
	}
	err := fmt.Errorf("the project has no %s that fits %s", noun, cmp.Or(id, string(a)))
	return nil, resource.Hint(err, "Give its ID or its name after the address.")
}

// editable is a pointer to a type that embeds object.
type editable[T marked] interface {
	*T
	edit() *object
}

func (o *object) edit() *object { return o }

// adopt enters an object in the inventory as ours, and notes the mark to write.
func adopt[T marked, P editable[T]](im *importer, c *collection[T], l listing[T], item P, a resource.Address) error {
	o := item.edit()
	what := fmt.Sprintf("%s %q (%s)", strings.ReplaceAll(c.key, "_", " "), o.Name, o.ID)
	switch m, taken := o.mark(), l.ours[a]; {
	case taken == (*T)(item):
		return nil
	case taken != nil:
		return fmt.Errorf("%s is already %s", a, (*taken).id())
	case m != mark{}:
		return fmt.Errorf("%s is %s of cluster %s", what, m.address, m.cluster)
	}
	l.ours[a] = item
	next := claim{service: c.service, url: c.service.ServiceURL(c.path, o.ID), marks: map[string]string{markKey: im.mark(a)}}
	if c.service == im.api.neutron {
		if o.Description != "" {
			what += fmt.Sprintf("; the mark replaces its description, %q", o.Description)
		}
		next.key, o.Description = c.key, im.mark(a)
	} else {
		o.Metadata = next.marks
	}
	im.claims = append(im.claims, next)
	im.Noticef(a, "%s", what)
	return nil
}

func (im *importer) network(id string) error {
	a, f, cidr := im.networkAddress(), im.found, im.run.Env.Cloud.CIDR
	subnetOf := func(n *network) *subnet {
		return f.subnets.find(func(s *subnet) bool { return s.NetworkID == n.ID && s.CIDR == cidr })
	}
	n, err := take(im, im.api.networks, f.networks, a, id, func(n *network) bool { return n.mark() == mark{} && subnetOf(n) != nil })
	if err != nil {
		return err
	}
	s := subnetOf(n)
	if s == nil {
		return resource.Hint(fmt.Errorf("network %q has no subnet %s", n.Name, cidr), "Set [cloud] cidr to the range that it has.")
	}
	if err := adopt(im, im.api.subnets, f.subnets, s, a); err != nil {
		return err
	}
	if r := f.routers.find(func(r *router) bool { return joined(f.ports, r.ID, s.ID) }); r != nil {
		return adopt(im, im.api.routers, f.routers, r, a)
	}
	return nil
}

func (im *importer) server(vm *resource.VM, id string) error {
	a, f := resource.KindVM.Address(vm.Name), im.found
	portOf := func(s *server) *port {
		return f.ports.find(func(p *port) bool { return p.DeviceID == s.ID && p.has(vm.PrivateIP) })
	}
	s, err := take(im, im.api.servers, f.servers, a, id,
		func(s *server) bool { return s.Name == vm.Name }, func(s *server) bool { return s.mark() == mark{} && portOf(s) != nil })
	if err != nil {
		return err
	}
	if s.Image.ID != "" && s.Metadata[imageIDKey] == "" {
		// An upload that has been hidden since has no name any more, and must not look like another image.
		image := im.imageOf(s)
		if image == s.Image.ID {
			image = vm.Image
			im.Noticef(a, "its image %s is no longer listed, and is taken to be %q", s.Image.ID, image)
		}
		maps.Copy(s.Metadata, map[string]string{imageKey: image, imageIDKey: s.Image.ID})
	}

	if port := cmp.Or(portOf(s), f.ports.find(func(p *port) bool { return p.DeviceID == s.ID })); port != nil {
		if err := adopt(im, im.api.ports, f.ports, port, resource.KindPort.Address(vm.Name)); err != nil {
			return err
		}
		// One that the tree does not ask for would be released, and could not be had again.
		if ip := f.ips.find(func(ip *floatingIP) bool { return ip.PortID == port.ID }); ip != nil && vm.PublicIP {
			ip.Name = ip.Address
			if err := adopt(im, im.api.ips, f.ips, ip, resource.KindIP.Address(vm.Name)); err != nil {
				return err
			}
		}
	}
	return im.volumes(vm, s)
}

// volumes pairs a server's disks with those of the tree: by name, then by size,
// then because only one of each is left. It never guesses among several.
func (im *importer) volumes(vm *resource.VM, s *server) error {
	l := im.found.volumes
	var disks []*volume
	for i := range l.all {
		if v := &l.all[i]; v.attachedTo(s) && !l.owns(v) && !s.bootsFrom(v) {
			disks = append(disks, v)
		}
	}
	address := func(want resource.Volume) resource.Address { return resource.KindVolume.Address(vm.Name, want.Name) }
	for _, fits := range []func(*volume, resource.Volume) bool{
		func(v *volume, want resource.Volume) bool { return strings.HasSuffix("-"+v.Name, "-"+want.Name) },
		func(v *volume, want resource.Volume) bool { return v.Size == want.SizeGB },
		func(*volume, resource.Volume) bool { return true },
	} {
		open := slices.DeleteFunc(slices.Clone(vm.Volumes), func(want resource.Volume) bool { return l.ours[address(want)] != nil })
		for _, want := range open {
			fit := slices.DeleteFunc(slices.Clone(disks), func(v *volume) bool { return !fits(v, want) })
			rival := func(other resource.Volume) bool { return other != want && fits(fit[0], other) }
			if len(fit) != 1 || slices.ContainsFunc(open, rival) {
				continue
			}
			if err := adopt(im, im.api.volumes, l, fit[0], address(want)); err != nil {
				return err
			}
			disks = slices.DeleteFunc(disks, func(v *volume) bool { return v == fit[0] })
		}
	}
	for _, v := range disks {
		im.Noticef("", "volume %q (%s) matches no single volume of the tree and is left alone; "+
			"`orca import --env %s volume/%s/NAME %[2]s` takes it", v.Name, v.ID, im.run.Env.Name, vm.Name)
	}
	return nil
}

// Mark implements resource.Importer. What was claimed first is marked last, so
// that an import that is cut short can simply be run again.
func (p *Provider) Mark(ctx context.Context) error {
	for _, c := range slices.Backward(p.claims) {
		var err error
		var answer struct{} // anything but JSON is an error
		opts := &gophercloud.RequestOpts{OkCodes: []int{200}}
		if c.key != "" {
			body := map[string]map[string]string{c.key: {"description": c.marks[markKey]}}
			_, err = c.service.Put(ctx, c.url, body, &answer, opts) //nolint:bodyclose // gophercloud closes it
		} else {
			body := map[string]map[string]string{"metadata": c.marks}
			_, err = c.service.Post(ctx, c.url+"/metadata", body, &answer, opts) //nolint:bodyclose // gophercloud closes it
		}
		if err != nil {
			return explain(err)
		}
	}
	return nil
}
