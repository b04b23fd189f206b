package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// Services returns the state of each service on the controller or in the tree.
// Unlike Read, it needs no secret.
func (p *Provider) Services(ctx context.Context) ([]resource.ServiceStatus, error) {
	if err := p.survey(ctx); err != nil {
		return nil, err
	}
	p.hear(ctx)
	all := map[string]resource.ServiceStatus{}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		absent := resource.ServiceStatus{Name: s.Name, VM: s.Node(), Image: s.Image, Desired: s.Count(), Health: "missing"}
		if s.Held != "" {
			absent.Health = "held"
		}
		all[s.Name] = absent
	}
	var mu sync.Mutex
	var looks errgroup.Group
	looks.SetLimit(8)
	for name, s := range p.services {
		looks.Go(func() error {
			status := p.statusOf(ctx, s)
			mu.Lock()
			defer mu.Unlock()
			all[name] = status
			return nil
		})
	}
	_ = looks.Wait()
	return slices.SortedFunc(maps.Values(all), func(a, b resource.ServiceStatus) int {
		return cmp.Or(cmp.Compare(a.VM, b.VM), cmp.Compare(a.Name, b.Name))
	}), nil
}

func (p *Provider) statusOf(ctx context.Context, s *statusEntry) resource.ServiceStatus {
	status := resource.ServiceStatus{Name: s.Name, VM: s.Node, Image: s.Image, Running: s.Running, Desired: s.Desired, Health: s.State}
	if s.LastFailure != nil {
		status.LastFailure = &s.LastFailure.Failure
	}
	if s.State != paused {
		status.Certificates = p.certificates(ctx, s)
	}
	var notes []string
	inTree := p.run.Env.Service(s.Name)
	switch r, ours := p.store.receipt(s.Name); {
	case !ours:
		notes = append(notes, "not deployed by orca")
	case r.pending:
		notes = append(notes, "last deploy unfinished")
	case inTree == nil:
		notes = append(notes, "not in the tree")
	case inTree.Held != "":
		notes = append(notes, "held")
	}
	if s.parked && inTree != nil {
		status.Image = inTree.Image
	}
	status.Note = strings.Join(append(notes, p.witnessNotes(s)...), "; ")
	return status
}

// witnessNotes returns what a service's VM adds to its status.
func (p *Provider) witnessNotes(s *statusEntry) (notes []string) {
	vm := p.witnessOf(s.Node)
	if vm == "" {
		return nil
	} else if p.silent[vm] != nil {
		return []string{"Docker on " + vm + " could not be asked, so this is the controller's word"}
	}
	if why, _ := p.cluster.unready(s.Node); why != "" {
		notes = append(notes, why)
	}
	serving, strays := sortOut(p.containers[s.Name], s.Name, vm, s.Desired)
	for _, c := range serving {
		if c.Restarts > 0 {
			notes = append(notes, fmt.Sprintf("Docker's restart count of %s is %d", c.Name, c.Restarts))
		}
	}
	for _, c := range strays {
		notes = append(notes, fmt.Sprintf("stray container %s on %s, %s", c.Name, c.VM, c.State))
	}
	return notes
}

// survey reads the services and their receipts, which takes no secret.
func (p *Provider) survey(ctx context.Context) (err error) {
	if err := p.readCluster(ctx); err != nil {
		return err
	}
	p.roster, err = p.client.roster(ctx)
	if err != nil {
		return err
	}
	p.store, err = readStore(ctx, p.client, p.written)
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
