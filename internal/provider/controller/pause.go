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
func (s Switch) Read(ctx context.Context) error { return s.survey(ctx) }

// Diff implements resource.Provider.
func (s Switch) Diff() resource.Diff {
	var d resource.Diff
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.Services))) {
		at, status := address(name), s.services[name]
		if status == nil {
			d.Block(at, "the controller has no such service", diag.Suggest(name, slices.Collect(maps.Keys(s.services))))
			continue
		}
		_, ours := s.store.receipt(name)
		want := map[bool]string{true: running, false: paused}[s.On]
		// A stop answers 200 and shows as paused even if the agent never hears of it.
		switch why, hint := s.cluster.unready(status.Node); {
		case !ours && s.run.Env.Service(name) == nil:
			d.Block(at, "it is not in the tree, and was not deployed by orca", "Use the controller's own command for it.")
		case why != "":
			d.Block(at, why, hint)
		case !s.On && !s.cluster.onMaster(status.Node) && !s.cluster.atLeast(removeVersion):
			d.Block(at, fmt.Sprintf("controller %s would call it paused and leave it running on its agent; that takes %s", s.cluster.Version, removeVersion),
				fmt.Sprintf("Upgrade the controller, or run `docker stop orca-%s` on %s.", name, status.Node))
		case status.State == want:
			d.Noticef(at, "it is %s already", want)
		default:
			c := resource.Change{Address: at, Action: resource.Update, VM: status.Node, Restarts: true, Fields: []resource.Field{resource.Changed("status", status.State, want)}}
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

// Apply implements resource.Provider.
func (s Switch) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	name, slow := changes[0].Address.Name(), transport.WithTimeout(ctx, s.run.Env.Controller.Timeout)
	if s.On {
		if err := s.client.start(slow, name); err != nil {
			return err
		}
		return s.gate(ctx, name, nil, progress)
	}
	if err := s.client.stop(slow, name); err != nil {
		return err
	}
	services, err := s.client.services(ctx)
	if err == nil && (services[name] == nil || services[name].State != paused || services[name].Running > 0) {
		return errors.New("the controller does not show it as stopped")
	}
	return err
}

// Finish implements resource.Provider.
func (Switch) Finish(context.Context) error { return nil }
