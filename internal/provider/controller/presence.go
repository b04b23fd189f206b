package controller

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// What those who move and restore data need of the controller.

// Look reads the services as they run, which takes no secret.
func (p *Provider) Look(ctx context.Context) error { return Switch{Provider: p}.Read(ctx) }

// Presence returns nil for a service that the controller lacks, and says whether that has been read.
func (p *Provider) Presence(name string) (*resource.Presence, bool) {
	if !p.wasRead() || p.services[name] == nil {
		return nil, p.wasRead()
	}
	status, s := p.services[name], p.run.Env.Service(name)
	r, ours := p.store.receipt(name)
	if !ours && s == nil {
		return nil, true
	}
	present := &resource.Presence{
		VM: p.vmOf(status.Node), Image: status.Image, Replicas: status.Desired, Paused: status.State == paused, Runs: status.Running > 0,
		HasVolume: ours && r.data != noData || !ours && s.Volume != nil, Settled: s != nil && (!ours || r.data == hashesOf(&s.Spec).data),
	}
	present.Proven = ours && !r.pending
	_, present.Mounted = p.mountedData(name)
	for other, status := range p.services {
		if slices.Contains(status.DependsOn, name) {
			present.Dependents = append(present.Dependents, other)
		}
	}
	slices.Sort(present.Dependents)
	why, hint := p.outOfReach(name)
	present.Obstacle = strings.TrimSpace(cmp.Or(why, p.volumeSwap(name)) + "\n" + hint)
	return present, true
}

// Matches reports whether a service has passed its gate as the tree has it.
func (p *Provider) Matches(name string) bool {
	s := p.run.Env.Service(name)
	if !p.wasRead() || s == nil {
		return false
	}
	spec, _ := p.toSend(s)
	r, ours := p.store.receipt(name)
	return ours && !r.pending && r.spec == hashesOf(&spec).spec
}

// Pause returns once a service has no container. A change that follows finds it so.
func (p *Provider) Pause(ctx context.Context, name string, progress func(string)) error {
	// An agent that has only just joined may be yet to take it.
	if err := p.awaitNode(ctx, p.services[name].Node, false, progress); err != nil {
		return err
	}
	status := *p.latest(name)
	if err := (Switch{Provider: p}).stop(ctx, &status, progress); err != nil {
		return err
	}
	status.State, status.Running, status.Desired = paused, 0, 0
	p.halted.Store(name, &status)
	return nil
}

// Resume ends a pause, and returns once the service is healthy.
func (p *Provider) Resume(ctx context.Context, name string, progress func(string)) error {
	defer p.halted.Delete(name)
	return Switch{Provider: p}.start(ctx, p.services[name], progress)
}

// latest returns a service's status as it was read or, if this run has paused it since, as it is now.
func (p *Provider) latest(name string) *statusEntry {
	if status, halted := p.halted.Load(name); halted {
		return status.(*statusEntry)
	}
	return p.services[name]
}

// successorOf returns the service that was renamed from one, or from that behind a forwarder, if the run sends it.
func (p *Provider) successorOf(name string) *resource.Service {
	for _, s := range p.renamed {
		isForwarder := strings.HasPrefix(name, s.RenamedFrom+"-ingress") && p.leadsTo(name) == s.RenamedFrom
		isSent := s.Held == "" && p.run.Options.Covers(address(s.Name)) && !p.run.Facts.Withheld(address(s.Name))
		if (name == s.RenamedFrom || isForwarder) && isSent {
			return s
		}
	}
	return nil
}

func renamedIn(env *resource.Environment) (renamed []*resource.Service) {
	for i := range env.Services {
		if env.Services[i].RenamedFrom != "" {
			renamed = append(renamed, &env.Services[i])
		}
	}
	return renamed
}
