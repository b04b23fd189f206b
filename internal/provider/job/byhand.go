package job

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/transport"
)

// oneOffMark starts the name of a command's task. No name in a tree can.
const oneOffMark = "_"

func isOneOff(name string) bool { return strings.HasPrefix(name, oneOffMark) }

// A Handle is a job that is on a machine, to be run or looked into.
type Handle struct {
	*runner.Installed
	machine *runner.Machine
	// Outdated says that the tree has the job otherwise.
	Outdated bool
}

// Find returns a job as it was last applied, or nil. It needs no Read, and no secret.
func (p *Provider) Find(ctx context.Context, name string) (*Handle, error) {
	vms, want := p.cfg.Fleet.VMs(), p.run.Env.Job(name)
	if want != nil { // where it most likely is
		vms = slices.Insert(vms, 0, want.Node())
	}
	var errs []error
	for _, vm := range vms {
		s, err := p.cfg.Fleet.Site(ctx, vm, resource.KindJob)
		switch {
		case err != nil && want != nil && vm == want.Node():
			return nil, err
		case err != nil:
			errs = append(errs, err)
		case s.Has[name] != nil && s.Has[name].Job != nil:
			t := s.Has[name]
			return &Handle{t, s.Machine, want != nil && len(fields(t.Job, want)) > 0}, nil
		}
	}
	return nil, errors.Join(errs...)
}

// VM returns the name of the job's machine.
func (h *Handle) VM() string { return h.machine.VM }

// Log returns the output of the last run, which may hold secrets.
func (h *Handle) Log(ctx context.Context, part resource.LogPart) (io.ReadCloser, error) {
	if h.Last == nil {
		return nil, fmt.Errorf("%s has not run yet", h.Address)
	}
	return h.machine.Log(ctx, h.Address, h.Last, part), nil
}

// Run runs the job now, and returns its exit status. If the context ends, so does its container.
func (h *Handle) Run(ctx context.Context, out runner.Output) (int, error) {
	if h.Busy() {
		since := h.Last.Started.Format(time.DateTime + " MST")
		return 0, resource.Hint(fmt.Errorf("%s has been running since %s", h.Address, since),
			"Its runs never overlap. `orca logs -f` follows that one.")
	}
	// The run is seen to its end, so that nothing is left behind.
	whole, over := context.WithCancel(context.WithoutCancel(ctx))
	defer over()
	defer context.AfterFunc(ctx, func() {
		for whole.Err() == nil { // it may be yet to start
			_ = h.machine.Stop(whole, h.Address)
			_ = transport.Sleep(whole, time.Second)
		}
	})()
	run, err := h.machine.Run(whole, h.Address, runner.Now, &out)
	if err != nil {
		return 0, err
	}
	trouble, started := h.machine.Trouble(h.Address, run)
	switch {
	case !run.IsFailure() || started && run.Outcome == resource.Failed:
		return run.Status, nil
	case run.Outcome == resource.Failed:
		return 0, fmt.Errorf("its container could not be started\n%s", trouble)
	}
	return run.Status, errors.New(failure(run, h.Job))
}

// RunCommand runs a command in a new container of a service, as the tree has that. Its secrets must have been fetched.
func (p *Provider) RunCommand(
	ctx context.Context, s *resource.Service, command []string, timeout time.Duration, out runner.Output,
) (int, error) {
	j := &resource.Job{From: s.Name, Timeout: timeout}
	j.Files, j.Spec = s.Files, resource.Spec{
		Name: oneOffMark + s.Name + "-" + strings.ToLower(rand.Text()[:6]), Image: s.Image, Env: s.Env, Mounts: s.Mounts,
		Network: s.Network, Internal: s.Internal, PullPolicy: s.PullPolicy, Placement: s.Placement, Resources: s.Resources,
	}
	if s.Volume != nil && s.Count() <= 1 {
		j.Mounts = append(slices.Clip(j.Mounts), resource.VolumeName(s.Name)+":"+s.Volume.Path)
	}
	for _, word := range command {
		j.Cmd = append(j.Cmd, resource.Text(word))
	}
	f := p.fill(j)
	switch {
	case f.err != nil:
		return 0, f.err
	case len(f.secrets) > 0:
		return 0, resource.Hint(fmt.Errorf("secret %s is not in %s", f.secrets[0], p.run.Env.Secrets), "Add it there.")
	case len(f.ips) > 0:
		return 0, fmt.Errorf("%s needs %s, which does not exist yet", s.Name, f.ips[0])
	}
	m, err := p.cfg.Fleet.Machine(ctx, s.Node())
	if err != nil {
		return 0, err
	}
	if err := p.install(ctx, m, f.Task, nil); err != nil {
		return 0, err
	}
	h := Handle{Installed: &runner.Installed{Address: f.Address, Description: f.Description}, machine: m}
	status, err := h.Run(ctx, out)
	return status, errors.Join(err, m.Remove(context.WithoutCancel(ctx), f.Address))
}
