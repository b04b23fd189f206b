package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// Apply carries out one change.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	c := changes[0]
	switch name := c.Address.Name(); {
	case c.Address.Kind() == resource.KindSecret:
		for _, form := range p.wantedSecrets()[name].forms {
			if err := p.store.put(ctx, name, p.value(form)); err != nil {
				return err
			}
		}
		return nil
	case c.Action == resource.Delete:
		return p.remove(ctx, name)
	case c.Action == resource.Restart:
		return p.gate(ctx, name, nil, progress)
	default:
		return p.update(ctx, p.compare(p.run.Env.Service(name)), c.Restarts, progress)
	}
}

func (p *Provider) remove(ctx context.Context, name string) error {
	p.deploying.Lock()
	err := p.client.remove(transport.WithTimeout(ctx, p.run.Env.Controller.Timeout), name)
	p.deploying.Unlock()
	if err != nil {
		return err
	}
	// The receipt goes last: a service without one would never be pruned.
	return p.store.trim(ctx, name, 0)
}

// update sends a service between two receipts. Whatever goes wrong in between
// leaves the pending one, and the next apply sends the service again.
func (p *Provider) update(ctx context.Context, m match, restarted bool, progress func(string)) error {
	next := receipt{service: m.Name, hashes: m.want, attempt: m.receipt.attempt, protect: m.Protect}
	if !m.sends() {
		if restarted {
			if err := p.gate(ctx, m.Name, &m.spec, progress); err != nil {
				return err
			}
		}
		return p.store.record(ctx, next)
	}
	if err := p.awaitNode(ctx, m.Node(), false, progress); err != nil {
		return err
	}
	if err := p.cfg.Revisions.PutRevision(ctx, m.want.spec, &resource.Revision{Desired: *m.Service, Sent: m.spec}); err != nil {
		return fmt.Errorf("writing to the ledger: %w", err)
	}

	// The controller does nothing for a spec that equals its record, and after a
	// failed deploy to an agent it does: the record is changed, the container not.
	// And on the master, while the number of containers is not the one asked
	// for, it only adds or removes some, and records the rest as done. A new
	// attempt number makes the spec differ, for this send or for a second.
	scales := m.restarts() && p.cluster.onMaster(m.Node()) && m.status.Running > 0 && m.Count() > 0 && m.status.Running != m.Count()
	if m.doubt != "" || m.receipt.pending || scales {
		next.attempt++
	}
	pending := next
	pending.pending, pending.protect = true, m.Protect || m.receipt.protect
	if m.ours && m.receipt.data != noData {
		pending.data = m.receipt.data // until the move is known to have happened
	}
	if err := p.store.record(ctx, pending); err != nil {
		return err
	}
	if scales {
		if err := p.send(ctx, withAttempt(m.spec, m.receipt.attempt), progress); err != nil {
			return err
		}
	}
	if err := p.send(ctx, withAttempt(m.spec, next.attempt), progress); err != nil {
		return err
	}
	// A deploy starts a paused service's containers, but leaves it marked as paused.
	if m.status != nil && m.status.State == paused {
		if err := p.client.start(transport.WithTimeout(ctx, p.run.Env.Controller.Timeout), m.Name); err != nil {
			return err
		}
	}
	if err := p.gate(ctx, m.Name, &m.spec, progress); err != nil {
		return err
	}
	return p.store.record(ctx, next)
}

func withAttempt(spec resource.Spec, attempt int) resource.Spec {
	if attempt > 0 {
		spec.Env = maps.Clone(spec.Env)
		spec.Env[resource.AttemptVariable] = resource.Text(strconv.Itoa(attempt))
	}
	return spec
}

// send deploys a spec, and waits out any other operation on the service.
func (p *Provider) send(ctx context.Context, spec resource.Spec, progress func(string)) error {
	timeout := p.run.Env.Controller.Timeout
	return p.poll(ctx, timeout, func() (string, error) {
		p.deploying.Lock()
		defer p.deploying.Unlock()
		err := p.client.deploy(transport.WithTimeout(ctx, timeout), spec)
		if errors.Is(err, errBusy) {
			return "the controller to finish another operation on it", nil
		}
		return "", err
	}, progress)
}

// Finish deletes the receipts and the secret values that nothing uses any more.
func (p *Provider) Finish(ctx context.Context) error {
	services, err := p.client.services(ctx)
	if err != nil {
		return err
	}
	settled := true
	for _, name := range p.store.ours() {
		keep := 1
		if services[name] == nil && p.services[name] == nil && p.run.Env.Service(name) == nil {
			keep = 0
		}
		if err := p.store.trim(ctx, name, keep); err != nil {
			return err
		}
		if r, _ := p.store.receipt(name); r.pending {
			settled = false
		}
	}
	// After a failed deploy the controller's saved record, which a restart of
	// the master brings back, can refer to keys that usage shows as unused.
	if !settled {
		return nil
	}
	users, err := p.client.usage(ctx)
	if err != nil {
		return err
	}
	wanted := map[string]bool{}
	for _, use := range p.wantedSecrets() {
		for _, form := range use.forms {
			wanted[p.key(form)] = true
		}
	}
	for _, key := range p.store.valueKeys() {
		if services, listed := users[key]; listed && len(services) == 0 && !wanted[key] {
			if err := p.store.delete(ctx, key); err != nil {
				return err
			}
		}
	}
	if len(p.run.Env.Services) == 0 {
		return p.store.dropSalts(ctx)
	}
	return nil
}
