package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/standin"
)

// When a service gets a cover, and when that goes.

// coverOwn comes before a service is sent. Its stand-in is the new version, whose trial that is.
// A service that is covered already, and may not be serving, is replaced under that cover.
func (d *delivery) coverOwn(ctx context.Context) error {
	c := d.coverOf(d.name)
	if !c.serves() || d.m.doubt == "" && d.m.status != nil && d.comesUp(ctx, d.name, d.progress) {
		if err := c.fold(ctx, d.progress); err != nil {
			return err
		}
	}
	if !d.m.restarts() || d.m.undoes || !d.canCover(d.name) {
		return nil
	}
	gate, standIn := d.watchDeploy(&d.m.spec), d.newVersion
	if d.m.asItRuns {
		gate.sent, standIn = nil, func() (standin.StandIn, error) { return c.twin(ctx) }
	}
	switch err := c.spread(ctx, standIn, gate, d.progress); {
	case errors.Is(err, errNoWay):
		d.progress(err.Error())
	case errors.Is(err, resource.ErrInterrupted):
		return err
	case err != nil:
		why, rest, _ := strings.Cut(err.Error(), "\n")
		return errors.New(strings.TrimSpace("its stand-in has failed: " + why + "; the old version still serves, untouched\n" + rest))
	}
	return nil
}

// newVersion returns the stand-in that has the values which the controller would fill in.
func (d *delivery) newVersion() (standin.StandIn, error) {
	var pairs []string
	for _, h := range d.m.Holes() {
		if h.Secret != "" {
			pairs = append(pairs, reference(d.key(h)), d.value(h).Reveal())
		}
	}
	s, values := standin.StandIn{Spec: d.m.spec, Env: map[string]secret.Value{}}, strings.NewReplacer(pairs...)
	for name, text := range d.m.spec.Env {
		s.Env[name] = secret.New(values.Replace(string(text)))
	}
	return s, nil
}

// coverDependents comes before a request that makes the controller restart them. Each gets a twin, which
// its own change ends. One that cannot have it has a gap: the request may be what mends it.
func (d *delivery) coverDependents(ctx context.Context) (release func()) {
	var covers []*cover
	var spreading sync.WaitGroup
	for _, name := range d.restartedBy(d.m) {
		c, progress := d.coverOf(name), func(note string) { d.progress(name + ": " + note) }
		covers = append(covers, c)
		c.hold(1)
		spreading.Go(func() {
			gate := d.watchRestart(name)
			gate.settle, gate.timeout = 0, min(gate.timeout, twinTime)
			if !d.isUp(ctx, name) {
				return
			} else if err := c.spread(ctx, func() (standin.StandIn, error) { return c.twin(ctx) }, gate, progress); err != nil {
				progress(fmt.Sprint("it restarts without a stand-in: ", err))
			}
		})
	}
	spreading.Wait()
	return func() {
		for _, c := range covers {
			c.hold(-1)
		}
	}
}

// restartedBy returns the services that can be covered, of those that restart when one is sent.
func (p *Provider) restartedBy(m match) (names []string) {
	if p.cfg.StandIns == nil || !m.disturbs() {
		return nil
	}
	for _, name := range reached(p.dependents(), m.Name) {
		if p.canCover(name) {
			names = append(names, name)
		}
	}
	return names
}

// awaitCauses has a covered service wait for those that restart it by its record, on which the tree may no longer have it
// depend. Otherwise its change could be over before they start the twin that it is to end.
func (p *Provider) awaitCauses(c *resource.Change, causes []string) {
	if !p.canCover(c.Address.Name()) {
		return
	}
	dependents := map[string][]string{}
	for _, s := range p.wanted() {
		for _, dependency := range s.DependsOn {
			dependents[dependency] = append(dependents[dependency], s.Name)
		}
	}
	waiting := reached(dependents, c.Address.Name())
	for _, cause := range causes {
		if !slices.Contains(waiting, cause) && !slices.Contains(c.After, address(cause)) {
			c.After = append(c.After, address(cause))
		}
	}
}

// uncoverDependents is for a service that has failed, so that the changes of its dependents are not tried.
func (p *Provider) uncoverDependents(ctx context.Context, m match, progress func(string)) {
	var folding sync.WaitGroup
	for _, name := range p.restartedBy(m) {
		folding.Go(func() {
			progress := func(note string) { progress(name + ": " + note) }
			if c := p.coverOf(name); c.serves() && !p.hasSignpost(name) && p.comesUp(ctx, name, progress) {
				_ = c.fold(ctx, progress) // the next apply does what is left
			}
		})
	}
	folding.Wait()
}

// regateAndUncover is the whole of a restart that the controller has made.
func (w *watch) regateAndUncover(ctx context.Context, progress func(string)) error {
	w.answers = true
	if err := w.regate(ctx, progress); err != nil {
		return err
	}
	return w.coverOf(w.name).fold(ctx, progress)
}

// comesUp reports whether a service that has just restarted with its dependency takes requests again.
func (p *Provider) comesUp(ctx context.Context, name string, progress func(string)) bool {
	w := p.watchRestart(name)
	w.spec, w.settle, w.timeout = p.withDomains(&p.running(name).Spec), 0, min(w.timeout, twinTime)
	return w.pass(ctx, progress) == nil
}

// isUp reports whether a service would take a request at this moment.
func (p *Provider) isUp(ctx context.Context, name string) bool {
	w := p.watchRestart(name)
	w.spec = p.withDomains(&p.running(name).Spec)
	_, err := w.look(ctx)
	return err == nil && !w.since.IsZero()
}

// withDomains returns a spec for a probe, which has the domains that its forwarder has taken over.
func (p *Provider) withDomains(spec *resource.Spec) *resource.Spec {
	if front := p.run.Env.Service(spec.Name + "-ingress"); front != nil && front.Behind == spec.Name {
		with := *spec
		with.Domains = front.Hostnames()
		return &with
	}
	return spec
}

// markCovered says in a plan which restarts have no gap.
func (p *Provider) markCovered(d *resource.Diff) {
	for i := range d.Changes {
		c := &d.Changes[i]
		if c.Address.Kind() != resource.KindService || !c.Restarts || c.DataLoss != "" || !p.canCover(c.Address.Name()) {
			continue
		}
		if c.Covered = true; p.run.Env.Service(c.Address.Name()).Cover.Gap {
			d.Noticef(c.Address, "requests for its domains are covered, but callers that come another way see a gap")
		}
	}
}
