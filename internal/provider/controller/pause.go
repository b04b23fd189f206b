package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// A Switch is a resource.Provider that pauses services, or ends their pause.
// It sends no spec, and so needs no secret.
type Switch struct {
	*Provider
	Services []string
	On       bool
}

// Read implements resource.Provider.
func (s Switch) Read(ctx context.Context) error {
	if err := s.survey(ctx); err != nil {
		return err
	}
	s.hear(ctx)
	return nil
}

// Diff implements resource.Provider.
func (s Switch) Diff() resource.Diff {
	var d resource.Diff
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Services))) {
		at, status := address(name), s.services[name]
		if why, hint := s.outOfReach(name); why != "" {
			d.Block(at, why, hint)
			continue
		}
		want := map[bool]string{true: running, false: paused}[s.On]
		vm := s.witnessOf(status.Node)
		switch {
		case !s.On && s.leavesRunning(status) && vm == "":
			why := fmt.Sprintf("controller %s would call it paused and leave it running on its agent; that takes [ssh], or %s",
				s.cluster.Version, removeVersion)
			d.Block(at, why, fmt.Sprintf("Add [ssh] to the overlay, or run `docker stop orca-%s` on %s.", name, status.Node))
		case !s.On && s.volumeSwap(name) != "":
			d.Block(at, s.volumeSwap(name), "Stop it with Docker, copy the data over, and apply with --allow-destroy "+string(at)+".")
		case status.State == want && (s.On || !slices.ContainsFunc(s.containers[name], resource.Container.Runs) && !s.hasLeftovers(name)):
			d.Noticef(at, "it is %s already", want)
		default:
			c := resource.Change{
				Address: at, Action: resource.Update, VM: status.Node, Restarts: true,
				Fields: []resource.Field{resource.Changed("status", status.State, want)},
			}
			before := s.dependents()[name]
			if s.On {
				before = status.DependsOn
			}
			for _, other := range before {
				c.After = append(c.After, address(other))
			}
			d.Add(c)
		}
	}
	return d
}

// outOfReach says why nothing can be done to a service as it runs, and the way forward.
func (p *Provider) outOfReach(name string) (why, hint string) {
	status := p.services[name]
	if status == nil {
		return "the controller has no such service", diag.Suggest(name, slices.Collect(maps.Keys(p.services)))
	}
	if _, ours := p.store.receipt(name); !ours && p.run.Env.Service(name) == nil {
		return "it is not in the tree, and was not deployed by orca", "Use the controller's own command for it."
	}
	// A stop answers 200 and shows as paused even if the agent never hears of it.
	if why, hint := p.cluster.unready(status.Node); why != "" {
		return why, hint
	}
	if err := p.silent[p.witnessOf(status.Node)]; err != nil {
		return err.Error(), ""
	}
	return "", ""
}

// Apply implements resource.Provider.
func (s Switch) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	status := s.services[changes[0].Address.Name()]
	if s.On {
		return s.start(ctx, status, progress)
	}
	return s.stop(ctx, status, progress)
}

func (s Switch) start(ctx context.Context, status *statusEntry, progress func(string)) error {
	if err := s.resume(ctx, status, progress); err != nil {
		return err
	}
	w := s.watchRestart(status.Name)
	if err := w.pass(ctx, progress); err != nil {
		return w.withLog(ctx, err)
	}
	return nil
}

// resume ends a pause, and leaves the gate to its caller.
func (s Switch) resume(ctx context.Context, status *statusEntry, progress func(string)) error {
	gone := s.witnessOf(status.Node) != "" && len(s.containers[status.Name]) == 0
	if gone && s.leavesRunning(status) {
		if err := s.awaitGone(ctx, status.Name, progress); err != nil {
			return err
		}
	}
	if service := s.run.Env.Service(status.Name); service != nil && s.cfg.Hosts != nil {
		if err := s.cfg.Hosts.MakeNetworks(ctx, &service.Spec); err != nil {
			return err
		}
	}
	return s.client.start(transport.WithTimeout(ctx, s.run.Env.Controller.Timeout), status.Name)
}

func (s Switch) stop(ctx context.Context, status *statusEntry, progress func(string)) error {
	if err := s.coverOf(status.Name).drop(ctx, progress); err != nil {
		return err
	}
	return s.pause(ctx, status, progress)
}

func (s Switch) pause(ctx context.Context, status *statusEntry, progress func(string)) error {
	// A second pause would start a container on an agent that has none.
	if status.State != paused {
		if err := s.client.stop(transport.WithTimeout(ctx, s.run.Env.Controller.Timeout), status.Name); err != nil {
			return err
		}
	}
	if err := s.sweep(ctx, status.Name, status.Node, 0); err != nil {
		return err
	}
	if s.leavesRunning(status) {
		return s.awaitGone(ctx, status.Name, progress)
	}
	now, err := s.client.roster(ctx)
	if err == nil && (!now.paused(status.Name) || now.services[status.Name].Running > 0) {
		return errors.New("the controller does not show it as stopped")
	}
	return err
}

// awaitGone returns once an agent has reported that it lacks a service's container.
// Until then the master would take a start to be done already.
func (p *Provider) awaitGone(ctx context.Context, name string, progress func(string)) error {
	return p.poll(ctx, p.run.Env.Controller.Timeout, func() (string, error) {
		now, err := p.client.roster(ctx)
		if status := now.services[name]; err == nil && status != nil && status.Running > 0 {
			return "its agent to report", nil
		}
		return "", err
	}, progress)
}

// Finish implements resource.Provider.
func (Switch) Finish(context.Context) error { return nil }

// Complete implements resource.Provider.
func (Switch) Complete(context.Context) {}

// Backfill does nothing: without the secrets, no spec is known.
func (Switch) Backfill(context.Context, func(string) string) error { return nil }
