package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/transport"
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

// survey reads the services and their receipts, which takes no secret.
func (p *Provider) survey(ctx context.Context) (err error) {
	if err := p.readCluster(ctx); err != nil {
		return err
	}
	if p.services, err = p.client.services(ctx); err != nil {
		return err
	}
	p.store, err = readStore(ctx, p.client)
	return err
}

// Survey returns what the controller has of each service of ours.
func (p *Provider) Survey(ctx context.Context) (map[string]resource.Deployed, error) {
	if err := p.survey(ctx); err != nil {
		return nil, err
	}
	return p.Deployed(), nil
}

// Salt returns the controller's salt, which is empty until it holds a secret of ours.
func (p *Provider) Salt() secret.Value {
	if p.store == nil {
		return secret.Value{}
	}
	return secret.New(p.store.salt)
}

// State reports whether the controller has a service, and whether that has been seen healthy and runs.
func (p *Provider) State(service string) (exists, up bool) {
	r, _ := p.store.receipt(service)
	return p.Has(service), p.Has(service) && p.services[service].State == running && !r.pending
}

// Has reports whether Read found the service.
func (p *Provider) Has(service string) bool { return p.services[service] != nil }

// Expects reports whether a VM has a node, or is about to need one.
func (p *Provider) Expects(vm string) bool {
	return p.cluster != nil && !p.cluster.blank &&
		(slices.ContainsFunc(p.cluster.Nodes, func(n node) bool { return n.matches(vm) }) || len(p.run.Env.ServicesOn(vm)) > 0)
}

// Logs returns a service's log, which may hold secrets.
func (p *Provider) Logs(ctx context.Context, service string, tail int, follow bool) (io.ReadCloser, error) {
	if err := p.readCluster(ctx); err != nil {
		return nil, err
	}
	if follow {
		ctx = transport.Streaming(ctx)
	}
	resp, err := p.client.request(ctx, http.MethodGet, fmt.Sprintf("%s/logs?tail=%d&follow=%t", servicePath(service), tail, follow), nil)
	if refused, ok := errors.AsType[*statusError](err); ok && refused.code == http.StatusNotFound {
		services, _ := p.client.services(ctx)
		return nil, resource.Hint(fmt.Errorf("the controller has no service %q", service), diag.Suggest(service, slices.Sorted(maps.Keys(services))))
	} else if err != nil {
		return nil, err
	}
	return resp.Body, nil
}
