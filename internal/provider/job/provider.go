// Package job keeps jobs on their VMs, and runs those that are due.
//
// The controller has no jobs: its watchdog restarts whatever exits. So a job is a task
// of package runner, whose container has the network of the services and none of the
// names or labels by which traffic or the controller could find it.
package job

import (
	"context"
	"maps"
	"sync"
	"time"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

// Config is what a Provider takes from the other parts of a run.
type Config struct {
	Fleet   *runner.Fleet
	Secrets fill.Secrets
	// Networks is nil in a local environment.
	Networks Networks
}

// Networks makes Docker's networks as the VM needs them.
type Networks interface {
	MakeNetworks(ctx context.Context, spec *resource.Spec) error
}

// Provider is the resource.Provider for jobs.
type Provider struct {
	cfg Config
	run *resource.Run

	sites runner.Inventory

	mu     sync.Mutex
	proofs map[string]resource.Proof
}

// New returns a provider. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider {
	return &Provider{cfg: cfg, run: run, proofs: map[string]resource.Proof{}}
}

// Read looks at each VM that the hosts' provider has found to answer.
func (p *Provider) Read(ctx context.Context) (err error) {
	p.sites, err = p.cfg.Fleet.Inventory(ctx, &p.run.Facts, resource.KindJob)
	if err != nil {
		return err
	}
	for i := range p.run.Env.Jobs {
		j := &p.run.Env.Jobs[i]
		if s := p.sites[j.Node()]; s == nil {
			p.run.Facts.Withhold(j.Address(), j.Node())
		} else {
			p.prove(s.Has[j.Name])
		}
	}
	return nil
}

// Skip implements resource.Provider.
func (p *Provider) Skip(resource.State) { p.sites = nil }

// Complete implements resource.Provider.
func (*Provider) Complete(context.Context) {}

// Finish removes what is left of one-off commands whose orca was killed.
func (p *Provider) Finish(ctx context.Context) error {
	for _, s := range p.sites {
		for name, t := range s.Has {
			// Someone may still be reading the output of one that has just ended.
			if !isOneOff(name) || t.Last == nil || t.Busy() || time.Since(t.Last.Ended) < time.Hour {
				continue
			}
			if err := s.Remove(ctx, t.Address); err != nil {
				return err
			}
		}
	}
	return nil
}

// prove notes how a job has fared, for a promotion.
func (p *Provider) prove(t *runner.Installed) {
	if t == nil || t.Job == nil {
		return
	}
	good := t.HasDone(t.Fingerprint)
	if !t.Job.RunsInApply() {
		good = t.Last == nil || t.Last.Fingerprint != t.Fingerprint || !t.Last.IsFailure()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.proofs[t.Job.Name] = resource.Proof{Image: t.Job.Image, Good: good}
}

// Proofs returns how each job has fared, as far as this run has seen.
func (p *Provider) Proofs() map[string]resource.Proof {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.proofs)
}

// A filling is a job's task, with what it lacks.
type filling struct {
	runner.Task
	ips     []resource.Address
	secrets []string
	err     error
}

func (p *Provider) fill(j *resource.Job) (f filling) {
	f.Task, f.err = runner.ForJob(j, p.run.Env.Cluster, func(text resource.Text) string {
		text, ips := fill.IPs(text, &p.run.Facts)
		value, secrets := fill.Text(text, p.cfg.Secrets, fill.AsIs)
		f.ips, f.secrets = append(f.ips, ips...), append(f.secrets, secrets...)
		return value.Reveal()
	})
	return f
}
