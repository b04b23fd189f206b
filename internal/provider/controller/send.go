package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// deploy sends a service between two receipts. Whatever goes wrong in between
// leaves the pending one, and the next apply sends the service again.
func (p *Provider) deploy(ctx context.Context, m match, progress func(string)) error {
	if err := p.awaitNode(ctx, m.spec.Node(), false, progress); err != nil {
		return err
	}
	if err := p.cfg.Revisions.PutRevision(ctx, m.want.spec, &resource.Revision{Desired: *m.Service, Sent: m.spec}); err != nil {
		return err
	}
	next, err := p.send(ctx, m, progress)
	if err == nil {
		err = p.gate(ctx, m.Name, &m.spec, progress)
	}
	if err != nil {
		return err
	}
	return p.store.record(ctx, next)
}

// send returns the receipt that the service is to have once it is healthy.
func (p *Provider) send(ctx context.Context, m match, progress func(string)) (receipt, error) {
	// The controller does nothing for a spec that equals its record, and after a
	// failed deploy to an agent it does: the record is changed, the container not.
	// And on the master, while the number of containers is not the one asked
	// for, it only adds or removes some, and records the rest as done. A new
	// attempt number makes the spec differ, for this send or for a second.
	scales := m.restarts() && p.cluster.onMaster(m.spec.Node()) && m.status.Running > 0 && m.spec.Count() > 0 && m.status.Running != m.spec.Count()
	next := receipt{service: m.Name, hashes: m.want, attempt: m.receipt.attempt, protect: m.Protect}
	if m.doubt != "" || m.receipt.pending || scales {
		next.attempt++
	}
	attempts := []int{next.attempt}
	if scales {
		attempts = []int{m.receipt.attempt, next.attempt}
	}
	pending := next
	pending.pending, pending.protect = true, m.Protect || m.receipt.protect
	if m.ours && m.receipt.data != noData {
		pending.data = m.receipt.data // until the move is known to have happened
	}

	p.deploying.Lock()
	defer p.deploying.Unlock()
	if p.run.Stopped() && !m.undoes {
		return next, resource.ErrInterrupted
	}
	if err := p.store.record(ctx, pending); err != nil {
		return next, err
	}
	timeout := p.run.Env.Controller.Timeout
	slow := transport.WithTimeout(ctx, timeout)
	for _, attempt := range attempts {
		if err := p.poll(ctx, timeout, func() (string, error) {
			if err := p.client.deploy(slow, withAttempt(m.spec, attempt)); !errors.Is(err, errBusy) {
				return "", err
			}
			return "the controller to finish another operation on it", nil
		}, progress); err != nil {
			return next, err
		}
	}
	// A deploy starts a paused service's containers, but leaves it marked as paused.
	if m.status != nil && m.status.State == paused {
		return next, p.client.start(slow, m.Name)
	}
	return next, nil
}

func withAttempt(spec resource.Spec, attempt int) resource.Spec {
	if attempt > 0 {
		env := map[string]resource.Text{resource.AttemptVariable: resource.Text(strconv.Itoa(attempt))}
		maps.Copy(env, spec.Env)
		spec.Env = env
	}
	return spec
}

var keyReference = regexp.MustCompile(`\$\{secrets\.([^}]*)\}`)

// rollBack sends the spec with which a service that has just failed was last
// healthy. That refers to the secret values of its day, which are still stored,
// since values are deleted only after an apply that succeeds.
func (p *Provider) rollBack(ctx context.Context, failed match, progress func(string)) (err error) {
	hash := failed.receipt.spec
	if failed.receipt.pending {
		if hash, err = p.cfg.Revisions.LastHealthy(ctx, failed.Name); err != nil {
			return err
		}
	}
	if hash == "" || hash == failed.want.spec {
		return errors.New("it has not been healthy with another spec")
	}
	revision, err := p.cfg.Revisions.Revision(ctx, hash)
	if err != nil || revision == nil {
		return cmp.Or(err, errors.New("the ledger lacks its last healthy spec"))
	}
	for _, value := range revision.Sent.Env {
		for _, ref := range keyReference.FindAllStringSubmatch(string(value), -1) {
			if !p.store.has(ref[1]) {
				return fmt.Errorf("the value that secret %s had then is gone", secretOf(ref[1]))
			}
		}
	}
	services, err := p.client.services(ctx)
	if err != nil {
		return err
	}
	progress("rolling back")
	back := match{Service: &revision.Desired, spec: revision.Sent, want: hashesOf(&revision.Sent), status: services[failed.Name], doubt: "it has failed", undoes: true}
	back.Protect = back.Protect || failed.receipt.protect
	back.receipt, back.ours = p.store.receipt(failed.Name)
	return p.deploy(ctx, back, progress)
}
