package controller

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// Services returns the state of each service on the controller or in the tree.
// Unlike Read, it needs no secret.
func (p *Provider) Services(ctx context.Context) ([]resource.ServiceStatus, error) {
	if err := p.survey(ctx); err != nil {
		return nil, err
	}
	all := map[string]resource.ServiceStatus{}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		absent := resource.ServiceStatus{Name: s.Name, VM: s.Node(), Image: s.Image, Desired: s.Count(), Health: "missing"}
		if s.Held != "" {
			absent.Health = "held"
		}
		all[s.Name] = absent
	}
	for name, s := range p.services {
		status := resource.ServiceStatus{Name: name, VM: s.Node, Image: s.Image, Running: s.Running, Desired: s.Desired, Health: s.State}
		if s.LastFailure != nil {
			status.LastFailure = &s.LastFailure.Failure
		}
		switch r, ours := p.store.receipt(name); {
		case !ours:
			status.Note = "not deployed by orca"
		case r.pending:
			status.Note = "last deploy unfinished"
		case p.run.Env.Service(name) == nil:
			status.Note = "not in the tree"
		case p.run.Env.Service(name).Held != "":
			status.Note = "held"
		}
		all[name] = status
	}
	return slices.SortedFunc(maps.Values(all), func(a, b resource.ServiceStatus) int {
		return cmp.Or(cmp.Compare(a.VM, b.VM), cmp.Compare(a.Name, b.Name))
	}), nil
}
