package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/provider/controller"
	"yourplatform.com/orca/internal/provider/host"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// In an incident the controller may be down and the manifest broken, so a service's
// containers are found by asking Docker alone.

// A whereabouts is the containers of a service on one machine.
type whereabouts struct {
	daemon     host.Daemon
	containers []resource.Container
}

func (w whereabouts) runs() bool { return slices.ContainsFunc(w.containers, resource.Container.Runs) }

// needDocker refuses something that takes a way to the containers, if there is none.
func (s *session) needDocker(what string) error {
	if env := s.run.Env; s.hosts == nil && !env.Local {
		problem := fmt.Errorf("%s needs SSH, and %s does not say how its VMs are reached", what, env.Name)
		return resource.Hint(problem, "Add [ssh] to "+tree.OverlayFile(env.Name)+".")
	}
	return nil
}

// find returns a service's containers, running or not. It looks on the VM that the
// tree names, and on the others only if none runs there.
func (s *session) find(ctx context.Context, service string) (whereabouts, error) {
	env := s.run.Env
	if err := s.locate(ctx); err != nil {
		return whereabouts{}, fmt.Errorf("reading %s: %w", cloudName, err)
	}
	var home string
	if known := env.Service(service); known != nil && !env.Local && env.VM(known.Node()) != nil {
		home = known.Node()
	}
	if s.run.Facts.VMState(home) == resource.Absent { // the tree is ahead of the cloud
		home = ""
	}
	vms, found, errs := []string{home}, make([]whereabouts, 1+len(env.VMs)), make([]error, 1+len(env.VMs))
	if home != "" || env.Local {
		found[0], errs[0] = s.lookOn(ctx, home, service)
	}
	if !found[0].runs() && !env.Local {
		vms = append(vms, slices.DeleteFunc(s.hosts.VMs(), func(vm string) bool { return vm == home })...)
		var looks sync.WaitGroup
		for i := 1; i < len(vms); i++ {
			looks.Go(func() { found[i], errs[i] = s.lookOn(ctx, vms[i], service) })
		}
		looks.Wait()
	}
	if errs[0] != nil { // what another VM has may be left over from a move
		return whereabouts{}, errs[0]
	}
	found = slices.DeleteFunc(found, func(w whereabouts) bool { return len(w.containers) == 0 })
	switch running := slices.DeleteFunc(slices.Clone(found), func(w whereabouts) bool { return !w.runs() }); {
	case len(running) > 1:
		problem := fmt.Errorf("%s runs on both %s and %s", service, running[0].containers[0].VM, running[1].containers[0].VM)
		return whereabouts{}, resource.Hint(problem, "`orca status --env "+env.Name+"` says which is the stray.")
	case len(running) == 1:
		return running[0], nil
	case len(found) > 0:
		return found[0], nil
	}
	if err := errors.Join(errs...); err != nil {
		return whereabouts{}, fmt.Errorf("%s has no container on the VMs that answer: %w", service, err)
	}
	return whereabouts{}, s.noContainer(service)
}

func (s *session) lookOn(ctx context.Context, vm, service string) (w whereabouts, err error) {
	w.daemon = host.LocalDaemon()
	if !s.run.Env.Local {
		w.daemon, err = s.hosts.Daemon(ctx, vm)
	}
	if err != nil {
		return whereabouts{}, err
	}
	all, err := w.daemon.Containers(ctx, controller.ContainerName(service))
	w.containers = controller.ContainersOf(s.run.Env, service, all)
	return w, err
}

var errNoContainer = errors.New("has no container")

func (s *session) noContainer(service string) error {
	env := s.run.Env
	hint := fmt.Sprintf("`orca status --env %s %s` says why.", env.Name, service)
	if env.Service(service) == nil {
		hint = diag.Suggest(service, workloadNames(env))
	}
	return resource.Hint(fmt.Errorf("%s %w", service, errNoContainer), hint)
}

// findRunning returns the first of a service's containers that runs.
func (s *session) findRunning(ctx context.Context, service string) (host.Daemon, resource.Container, error) {
	w, err := s.find(ctx, service)
	if err != nil {
		return host.Daemon{}, resource.Container{}, err
	}
	if i := slices.IndexFunc(w.containers, resource.Container.Runs); i >= 0 {
		return w.daemon, w.containers[i], nil
	}
	problem := fmt.Errorf("%s does not run: its container on %s is %s", service, w.containers[0].VM, w.containers[0].State)
	return host.Daemon{}, resource.Container{}, resource.Hint(problem, fmt.Sprintf("See `orca logs --env %s %s`.", s.run.Env.Name, service))
}

// replicaName returns a container's name as a reader knows it: web, or web-1 among several.
func replicaName(c resource.Container) string {
	return strings.TrimPrefix(c.Name, controller.ContainerName(""))
}
