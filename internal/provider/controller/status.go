package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// Services returns the state of each service on the controller or in the tree, or only
// of those that are named. Unlike Read, it needs no secret.
func (p *Provider) Services(ctx context.Context, names ...string) ([]resource.ServiceStatus, error) {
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
	unwanted := func(name string) bool { return len(names) > 0 && !slices.Contains(names, name) }
	maps.DeleteFunc(all, func(name string, _ resource.ServiceStatus) bool { return unwanted(name) })
	var mu sync.Mutex
	var looks errgroup.Group
	looks.SetLimit(8)
	for name, s := range p.services {
		if unwanted(name) {
			continue
		}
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

// Names returns those of the services that the controller had when it was read.
func (p *Provider) Names() []string { return slices.Sorted(maps.Keys(p.services)) }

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
		status.Troubles = append(status.Troubles, "last deploy unfinished")
	case inTree == nil:
		notes = append(notes, "not in the tree")
	case inTree.Held != "":
		notes = append(notes, "held")
	}
	if s.parked && inTree != nil {
		status.Image = inTree.Image
	}
	status.Troubles = append(status.Troubles, p.troubles(s)...)
	status.Note = strings.Join(slices.Concat(notes, status.Troubles, p.witnessNotes(s)), "; ")
	return status
}

// justRestarted is Docker's longest pause between two restarts of a container.
const justRestarted = time.Minute

// troubles returns what is wrong with a service although it may count as running.
func (p *Provider) troubles(s *statusEntry) (troubles []string) {
	if why, _ := p.cluster.unready(s.Node); why != "" && !p.cluster.drains(s.Node) {
		troubles = append(troubles, why)
	}
	vm := p.witnessOf(s.Node)
	if p.silent[vm] != nil {
		troubles = append(troubles, "Docker on "+vm+" could not be asked, so this is the controller's word")
	}
	serving, _ := sortOut(p.containers[s.Name], s.Name, vm, s.Desired)
	for _, c := range serving {
		if c.Runs() && c.Restarts > 0 && p.cluster.now.Sub(c.Started) < justRestarted {
			troubles = append(troubles, "Docker has restarted "+c.Name+" within the last minute")
		}
	}
	return troubles
}

// witnessNotes returns what a service's VM adds to its status.
func (p *Provider) witnessNotes(s *statusEntry) (notes []string) {
	vm := p.witnessOf(s.Node)
	if vm == "" || p.silent[vm] != nil {
		return nil
	}
	if p.cluster.drains(s.Node) {
		notes = append(notes, fmt.Sprintf("node %s is drained", s.Node))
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
