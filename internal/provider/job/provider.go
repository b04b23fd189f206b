// Package job keeps jobs on their VMs, and runs those that are due.
//
// The controller has no jobs: its watchdog restarts whatever exits. So a job is a task
// of package runner, whose container has the network of the services and none of the
// names or labels by which traffic or the controller could find it.
package job

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"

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

	// sites has, by VM, each that has been read or is yet to be built.
	sites map[string]*site

	mu     sync.Mutex
	proofs map[string]resource.Proof
}

// A site is a machine with the jobs that it has.
type site struct {
	*runner.Machine
	unborn bool
	jobs   map[string]*runner.Installed
	// oneOffs are what is left of commands that `orca run` was given.
	oneOffs []*runner.Installed
}

// New returns a provider. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider {
	return &Provider{cfg: cfg, run: run, proofs: map[string]resource.Proof{}}
}

// Read looks at each VM that the hosts' provider has found to answer.
func (p *Provider) Read(ctx context.Context) error {
	p.sites = map[string]*site{}
	var reads multierror.Group
	for _, vm := range p.cfg.Fleet.VMs() {
		reads.Go(func() (err error) {
			var s *site
			switch p.run.Facts.Missed(vm).State {
			case resource.Up:
				s, err = p.look(ctx, vm)
			case resource.Absent:
				s = &site{Machine: p.cfg.Fleet.Unborn(vm), unborn: true}
			}
			if s != nil {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.sites[vm] = s
			}
			return err
		})
	}
	if err := reads.Wait().ErrorOrNil(); err != nil {
		return err
	}
	for i := range p.run.Env.Jobs {
		j := &p.run.Env.Jobs[i]
		if s := p.sites[j.Node()]; s == nil {
			p.run.Facts.Withhold(j.Address(), j.Node())
		} else {
			p.prove(s.jobs[j.Name])
		}
	}
	return nil
}

func (p *Provider) look(ctx context.Context, vm string) (*site, error) {
	m, err := p.cfg.Fleet.Machine(ctx, vm)
	if err != nil {
		return nil, err
	}
	s := &site{Machine: m}
	s.jobs, err = m.Tasks(ctx, resource.KindJob)
	if err != nil && vm != "" {
		return nil, fmt.Errorf("%s: %w", vm, err)
	}
	for name, t := range s.jobs {
		if strings.HasPrefix(name, oneOffMark) {
			s.oneOffs = append(s.oneOffs, t)
			delete(s.jobs, name)
		}
	}
	return s, err
}

// Skip implements resource.Provider.
func (p *Provider) Skip(resource.State) { p.sites = nil }

// Complete implements resource.Provider.
func (*Provider) Complete(context.Context) {}

// Finish removes what is left of one-off commands whose orca was killed.
func (p *Provider) Finish(ctx context.Context) error {
	for _, s := range p.sites {
		for _, t := range s.oneOffs {
			if t.Last == nil || t.Busy() || time.Since(t.Last.Ended) < time.Hour { // someone may be reading its output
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
