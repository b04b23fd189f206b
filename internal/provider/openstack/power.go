package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"yourplatform.com/orca/internal/resource"
)

// updateServer brings an existing server to its flavor and has it running.
func (p *Provider) updateServer(ctx context.Context, vm *resource.VM, id string, progress func(string)) error {
	s, err := p.wake(ctx, id, progress)
	if err != nil {
		return err
	}
	if s.Flavor.Name != vm.Flavor {
		s, err = p.resize(ctx, s, vm.Flavor, progress)
		if err != nil {
			return err
		}
	}
	if _, err := p.start(ctx, s, progress); err != nil {
		return err
	}
	if p.found.server(vm.Name).Status == "BUILD" {
		return nil // it is a new server, whose creation was interrupted
	}
	return p.awaitNode(ctx, vm, progress)
}

// settle returns a server once nothing is under way, and confirms a resize that
// waits for it. A server in state ERROR is an error.
func (p *Provider) settle(ctx context.Context, id string, progress func(string)) (*server, error) {
	confirmed := false
	return p.api.servers.await(ctx, id, func(s *server) (bool, error) {
		switch {
		case s.leaving():
			// Nova shows it for a moment before it answers like this itself.
			return false, &refusal{"server " + s.Name, http.StatusNotFound, "it has been deleted"}
		case s.Task != "":
			return false, nil
		case s.Status == "ERROR":
			return false, errors.New(s.fault())
		case s.Status == "VERIFY_RESIZE" && !confirmed:
			// The status lags behind a confirmation, so an earlier run may have sent one.
			progress("confirming the resize")
			confirmed = true
			err := explain(servers.ConfirmResize(ctx, p.api.nova, id).Err)
			if code := statusOf(err); code == http.StatusConflict || code == http.StatusBadRequest {
				err = nil
			}
			return false, err
		}
		passing := []string{"BUILD", "REBUILD", "REBOOT", "HARD_REBOOT", "RESIZE", "VERIFY_RESIZE", "REVERT_RESIZE"}
		return !slices.Contains(passing, s.Status), nil
	})
}

// reach returns a server that has settled in the given status.
func (p *Provider) reach(ctx context.Context, id, status string, progress func(string)) (*server, error) {
	s, err := p.settle(ctx, id, progress)
	if err == nil && s.Status != status {
		return nil, fmt.Errorf("the server is in state %s instead of %s", s.Status, status)
	}
	return s, err
}

// start has a settled server running.
func (p *Provider) start(ctx context.Context, s *server, progress func(string)) (*server, error) {
	var err error
	switch s.Status {
	case "ACTIVE":
		return s, nil
	case "PAUSED":
		err = servers.Unpause(ctx, p.api.nova, s.ID).Err
	case "SUSPENDED":
		err = servers.Resume(ctx, p.api.nova, s.ID).Err
	case "SHELVED", "SHELVED_OFFLOADED":
		err = servers.Unshelve(ctx, p.api.nova, s.ID, servers.UnshelveOpts{}).Err
	default:
		err = servers.Start(ctx, p.api.nova, s.ID).Err
	}
	if err != nil {
		return nil, explain(err)
	}
	progress("starting")
	return p.reach(ctx, s.ID, "ACTIVE", progress)
}

// wake returns a server that has settled and is either running or stopped,
// which is what Nova needs for most actions.
func (p *Provider) wake(ctx context.Context, id string, progress func(string)) (*server, error) {
	s, err := p.settle(ctx, id, progress)
	if err != nil || s.Status == "SHUTOFF" {
		return s, err
	}
	return p.start(ctx, s, progress)
}

func (p *Provider) resize(ctx context.Context, s *server, flavor string, progress func(string)) (_ *server, err error) {
	progress("resizing to " + flavor)
	if err := servers.Resize(ctx, p.api.nova, s.ID, servers.ResizeOpts{FlavorRef: p.catalog.flavor(flavor).ID}).Err; err != nil {
		return nil, explain(err)
	}
	// A resize that finds no host ends like one that worked, with no fault.
	s, err = p.settle(ctx, s.ID, progress)
	if err == nil && s.Flavor.Name != flavor {
		return nil, fmt.Errorf("the resize to %s failed and the server is still %s, "+
			"probably because no host has room: see `openstack server event list %s`", flavor, s.Flavor.Name, s.ID)
	}
	return s, err
}

// whileStopped does some work on a server from wake while it is stopped. One that
// was running, now or when it was read, is started again, even if the work fails.
func (p *Provider) whileStopped(ctx context.Context, vm *resource.VM, s *server, progress func(string), work func() error) (err error) {
	if s.Status != "SHUTOFF" {
		progress("stopping the server")
		if err := servers.Stop(ctx, p.api.nova, s.ID).Err; err != nil {
			return explain(err)
		}
		s, err = p.reach(ctx, s.ID, "SHUTOFF", progress)
		if err != nil {
			return err
		}
	} else if !p.found.server(vm.Name).up() {
		return work()
	}
	failed := work()
	if _, err := p.start(ctx, s, progress); failed != nil || err != nil {
		return errors.Join(failed, err)
	}
	return p.awaitNode(ctx, vm, progress)
}

func (p *Provider) awaitNode(ctx context.Context, vm *resource.VM, progress func(string)) error {
	p.booting(vm.Name)
	if p.cfg.Nodes == nil {
		return nil
	}
	progress("waiting for the node")
	return p.cfg.Nodes.AwaitBoot(ctx, vm.Name)
}

// checkResize blocks the resizes that Nova refuses, and those that SysEleven does.
func (d *planner) checkResize(vm *resource.VM, s *server) {
	to := d.checkFlavor(vm)
	if to == nil {
		return
	}
	a, from := resource.KindVM.Address(vm.Name), s.Flavor
	refuse := func(format string, args ...any) {
		d.out.Block(a, fmt.Sprintf(format, args...), fmt.Sprintf(
			"Choose another flavor, or have a new server with --replace %[1]s --allow-destroy %[1]s, which loses the root disk.", a))
	}
	switch {
	case strings.HasPrefix(from.Name, "l1"):
		refuse("a server with local storage (%s) cannot be resized", from.Name)
	case localDisk(from.Name) != localDisk(to.Name):
		refuse("a resize cannot change the type of storage, as from %s to %s", from.Name, to.Name)
	case vm.RootGB == 0 && to.Disk < from.Disk:
		refuse("a resize cannot shrink the root disk from %d GB (%s) to %d GB (%s)", from.Disk, from.Name, to.Disk, to.Name)
	}
	d.uses[a] = amounts{quotaCores: to.VCPUs - from.VCPUs, quotaRAM: to.RAM - from.RAM}
}

// localDisk reports whether a flavor's root disk is an SSD in the host, as with
// SysEleven's l1 family and SCS names that end in s.
func localDisk(flavor string) bool {
	return strings.HasPrefix(flavor, "l1") || strings.HasPrefix(flavor, "SCS-") && strings.HasSuffix(flavor, "s")
}
