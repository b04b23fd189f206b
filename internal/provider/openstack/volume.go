package openstack

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/volumeattach"

	"yourplatform.com/orca/internal/resource"
)

type volume struct {
	object
	Status      string                          `json:"status"`
	Size        int                             `json:"size"`
	Bootable    string                          `json:"bootable"`
	Attachments []attachment                    `json:"attachments"`
	Created     gophercloud.JSONRFC3339MilliNoZ `json:"created_at"`
	Updated     gophercloud.JSONRFC3339MilliNoZ `json:"updated_at"`
}

type attachment struct {
	ServerID string `json:"server_id"`
}

func (v volume) leaving() bool { return v.Status == "deleting" }
func (v *volume) failed() bool { return strings.HasPrefix(v.Status, "error") }
func (v *volume) free() bool   { return v.Status == "available" }
func (v *volume) steady() bool { return v.free() || v.Status == "in-use" }

func (v *volume) attachedTo(s *server) bool {
	return s != nil && slices.Contains(v.Attachments, attachment{s.ID})
}

// volumeAt returns the volume that a VM is to have at an address, or nil.
func volumeAt(vm *resource.VM, a resource.Address) *resource.Volume {
	for i, v := range vm.Volumes {
		if resource.KindVolume.Address(vm.Name, v.Name) == a {
			return &vm.Volumes[i]
		}
	}
	return nil
}

// growsInReplace reports whether a volume is to grow while its server is being
// replaced. The replace then does it, between the old server and the new one:
// the old one may be too broken to let go, and the new one should not be stopped.
func (p *Provider) growsInReplace(vm *resource.VM, want resource.Volume) bool {
	v := p.found.volumes.ours[resource.KindVolume.Address(vm.Name, want.Name)]
	return v != nil && v.Size < want.SizeGB && !v.failed() && !v.free() && p.host(vm) == nil && p.found.server(vm.Name) != nil
}

func (d *planner) diffVolume(vm *resource.VM, want resource.Volume) {
	a := resource.KindVolume.Address(vm.Name, want.Name)
	v, host := d.found.volumes.ours[a], d.host(vm)
	c := change(a, v)
	switch {
	case v == nil:
		checkName(d, a, d.found.volumes, "volume")
		c.Fields = []resource.Field{resource.Added("size_gb", strconv.Itoa(want.SizeGB))}
		if want.Mount != "" {
			field := resource.Added("mount", want.Mount)
			if host != nil && d.run.Env.SSH == nil {
				field.Note = "only a new server mounts it; on this one, do so by hand"
			}
			c.Fields = append(c.Fields, field)
		}
		d.uses[a] = amounts{quotaVolumes: 1, quotaGigabytes: want.SizeGB}
	case v.Status == "error" && len(v.Attachments) == 0:
		c.Action, c.DataLoss = resource.Replace, d.volumeLoss(a, v)
		because(&c, "the volume is in state error")
		d.uses[a] = amounts{quotaGigabytes: want.SizeGB - v.Size}
	case v.failed():
		d.out.Block(a, fmt.Sprintf("volume %s is in state %s", v.ID, v.Status), "Only the cloud's operator can reset that.")
	default:
		d.compareVolume(&c, vm, want, v)
	}
	if host != nil {
		// A node can only be back once it has its addresses.
		c.After = []resource.Address{resource.KindPort.Address(vm.Name), resource.KindIP.Address(vm.Name)}
	}
	d.add(c)
}

func (d *planner) compareVolume(c *resource.Change, vm *resource.VM, want resource.Volume, v *volume) {
	host := d.host(vm)
	d.checkUser(c.Address, v)
	switch {
	case v.Size > want.SizeGB:
		d.out.Block(c.Address, fmt.Sprintf("a volume cannot shrink from %d GB to %d GB", v.Size, want.SizeGB),
			fmt.Sprintf("Set size_gb to %d or more, or add a smaller volume and move the data.", v.Size))
	case v.Size < want.SizeGB:
		c.Fields = []resource.Field{resource.Changed("size_gb", strconv.Itoa(v.Size), strconv.Itoa(want.SizeGB))}
		d.uses[c.Address] = amounts{quotaGigabytes: want.SizeGB - v.Size}
		if d.growsInReplace(vm, want) {
			c.Needs = []resource.Address{resource.KindVM.Address(vm.Name)}
		} else if host != nil && !v.free() {
			because(c, "a volume grows only while it is detached")
			d.interrupts(c)
		}
	}
	switch {
	case host == nil:
	case !v.steady():
		because(c, "the volume is still %s", v.Status)
	case !v.attachedTo(host):
		because(c, "the volume is detached")
	}
}

// checkUser blocks a volume that another server uses.
func (d *planner) checkUser(a resource.Address, v *volume) {
	if s := d.found.servers.find(func(s *server) bool { return v.attachedTo(s) && s != d.found.server(vmOf(a)) }); s != nil {
		d.usedByServer(a, s)
	}
}

func (p *Provider) applyVolume(ctx context.Context, vm *resource.VM, c resource.Change, progress func(string)) error {
	want := volumeAt(vm, c.Address)
	if c.Action == resource.Replace {
		if err := p.removeVolume(ctx, vm.Name, p.found.volumes.ours[c.Address].ID, progress); err != nil {
			return err
		}
	}
	if c.Action != resource.Update {
		_, err := p.api.volumes.create(ctx, c.Address, volumes.Create(ctx, p.api.cinder, volumes.CreateOpts{
			Name: p.name(c.Address), Size: want.SizeGB, Metadata: map[string]string{markKey: p.mark(c.Address)},
		}, nil).Result)
		if err != nil {
			return err
		}
	}
	id, err := p.api.volumes.idAt(p.found.volumes, c.Address)
	if err != nil {
		return err
	}
	host := p.host(vm)
	if host != nil {
		defer p.lockServer(vm.Name)()
		host, err = p.wake(ctx, host.ID, progress)
		if err != nil {
			return err
		}
	}
	v, err := p.awaitVolume(ctx, id, (*volume).steady)
	switch {
	case err != nil:
		return err
	case host == nil:
		return p.grow(ctx, v, want.SizeGB, progress)
	case v.attachedTo(host) && v.Size >= want.SizeGB:
		return nil
	}

	growAndAttach := func() error {
		if err := p.grow(ctx, v, want.SizeGB, progress); err != nil {
			return err
		}
		return p.attach(ctx, host, v, progress)
	}
	if !v.attachedTo(host) {
		return growAndAttach()
	}
	// SysEleven cannot extend an attached volume, and a mounted one must not be pulled.
	return p.whileStopped(ctx, vm, host, progress, func() error {
		if err := p.detach(ctx, host, v, progress); err != nil {
			return err
		}
		return growAndAttach()
	})
}

// awaitVolume returns a volume once it is ready, and fails if it breaks.
func (p *Provider) awaitVolume(ctx context.Context, id string, ready func(*volume) bool) (*volume, error) {
	return p.api.volumes.await(ctx, id, func(v *volume) (bool, error) {
		if v.failed() {
			return false, fmt.Errorf("volume %s is in state %s", v.Name, v.Status)
		}
		return ready(v), nil
	})
}

// grow extends a detached volume, if it is smaller than size.
func (p *Provider) grow(ctx context.Context, v *volume, size int, progress func(string)) error {
	if v.Size >= size {
		return nil
	}
	progress(fmt.Sprintf("growing to %d GB", size))
	if err := volumes.ExtendSize(ctx, p.api.cinder, v.ID, volumes.ExtendSizeOpts{NewSize: size}).Err; err != nil {
		return explain(err)
	}
	v, err := p.awaitVolume(ctx, v.ID, (*volume).steady)
	if err == nil && v.Size < size {
		return fmt.Errorf("volume %s still has %d GB", v.Name, v.Size)
	}
	return err
}

func (p *Provider) attach(ctx context.Context, s *server, v *volume, progress func(string)) error {
	progress("attaching")
	if err := volumeattach.Create(ctx, p.api.nova, s.ID, volumeattach.CreateOpts{VolumeID: v.ID}).Err; err != nil {
		return explain(err)
	}
	// Nova has reserved the volume before it answers, and frees it if it fails.
	v, err := p.awaitVolume(ctx, v.ID, (*volume).steady)
	if err == nil && !v.attachedTo(s) {
		return fmt.Errorf("server %s did not take volume %s", s.Name, v.Name)
	}
	return err
}

func (p *Provider) detach(ctx context.Context, s *server, v *volume, progress func(string)) error {
	progress("detaching")
	if err := volumeattach.Delete(ctx, p.api.nova, s.ID, v.ID).Err; err != nil {
		return explain(err)
	}
	v, err := p.awaitVolume(ctx, v.ID, (*volume).steady)
	if err == nil && !v.free() {
		return fmt.Errorf("server %s did not let go of volume %s", s.Name, v.Name)
	}
	return err
}

func (p *Provider) removeVolume(ctx context.Context, vm, id string, progress func(string)) error {
	if err := p.release(ctx, vm, id, progress); err != nil {
		return unlessGone(err)
	}
	if err := p.api.volumes.delete(ctx, id); err != nil {
		return err
	}
	_, err := p.awaitVolume(ctx, id, func(*volume) bool { return false })
	return unlessGone(err)
}

// release takes a volume off a VM's server, if that still exists and has it.
func (p *Provider) release(ctx context.Context, vm, id string, progress func(string)) (err error) {
	defer p.lockServer(vm)()
	s := p.found.server(vm)
	if s != nil {
		s, err = p.wake(ctx, s.ID, progress)
		if unlessGone(err) != nil {
			return err
		}
	}
	v, err := p.api.volumes.await(ctx, id, func(v *volume) (bool, error) {
		return v.free() || v.failed() || v.steady() && v.attachedTo(s), nil
	})
	if err != nil {
		return err
	}
	if err := p.unmount(ctx, vm, s, v, progress); err != nil || !v.attachedTo(s) {
		return err
	}
	return p.detach(ctx, s, v, progress)
}

// unmount prepares a server that stays for the loss of a volume. One that is
// stopped has nothing mounted, and its script is mended when it is next read.
func (p *Provider) unmount(ctx context.Context, name string, s *server, v *volume, progress func(string)) error {
	vm := p.run.Env.VM(name)
	if p.cfg.Guests == nil || vm == nil || p.host(vm) == nil || s == nil || !s.up() || v.failed() {
		return nil
	}
	if !p.found.server(name).up() {
		p.run.Facts.SetStarted(name)
	}
	progress("unmounting")
	return p.cfg.Guests.Release(ctx, name, v.ID)
}
