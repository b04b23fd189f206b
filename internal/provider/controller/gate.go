package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
)

// gate returns once a service has been healthy for the whole settle time. A
// deploy's 200 proves little: it is also the answer for a container that starts
// and exits at once. Status proves more, but counts a crash loop as running, so
// where the VM can be reached the service must also answer its probe, and Docker
// must not restart it. If sent is given, status must show that spec.
func (p *Provider) gate(ctx context.Context, name string, sent *resource.Spec, progress func(string)) error {
	w := watch{Provider: p, name: name, sent: sent, spec: sent, start: time.Now(), restarts: -1}
	if s := p.run.Env.Service(name); sent == nil && s != nil && p.services[name] != nil && s.Node() == p.services[name].Node {
		w.spec = &s.Spec
	}
	err := p.poll(ctx, p.run.Env.Controller.Timeout, func() (string, error) { return w.look(ctx) }, progress)
	if p.gated.Store(name, err == nil); err == nil || ctx.Err() != nil {
		return err
	}
	// A log can be shown only once the secrets that it may hold are known.
	s := p.run.Env.Service(name)
	if s == nil {
		return err
	} else if _, unknown := p.cfg.Secrets(ctx, s.Secrets()); unknown != nil {
		return err
	}
	if p.cfg.Hosts != nil && w.spec != nil {
		w.lastWords = cmp.Or(p.cfg.Hosts.Logs(ctx, w.spec), w.lastWords)
	}
	if w.lastWords != "" {
		return fmt.Errorf("%w\n%s", err, w.lastWords)
	}
	return err
}

// A watch is the state of one gate.
type watch struct {
	*Provider
	name       string
	sent, spec *resource.Spec

	start, since time.Time // of the watch, and of being healthy without a break
	restarts     int       // at the first look
	lastWords    string
}

func (w *watch) look(ctx context.Context) (waitingFor string, err error) {
	settle, asked := w.run.Env.Controller.Settle, time.Now()
	services, err := w.client.services(ctx)
	if err != nil {
		return "", err
	}
	status := services[w.name]
	if status == nil {
		return "", errors.New("the controller does not list it")
	}
	if w.sent != nil {
		if fields := statusFields(status, w.sent); len(fields) > 0 {
			return "", fmt.Errorf("the controller has %s %q, although it was sent %q", fields[0].Name, *fields[0].Old, *fields[0].New)
		}
	}
	if status.LastFailure != nil {
		w.lastWords = status.LastFailure.Message
	}
	switch {
	case status.State != running && !w.since.IsZero():
		return "", errors.New("it started, and is now " + status.describe())
	// A failure that is shown at first may be that of the container before.
	case status.State != running && status.LastFailure != nil && asked.Sub(w.start) > settle:
		return "", errors.New("it is " + status.describe())
	case status.State != running:
		return "it to run; it is " + status.describe(), nil
	}
	if waitingFor, err := w.lookCloser(ctx); waitingFor != "" || err != nil {
		return waitingFor, err
	}
	if w.since.IsZero() {
		w.since = time.Now()
	} else if asked.Sub(w.since) >= settle {
		return "", nil
	}
	return fmt.Sprintf("it to stay up for %s", settle), nil
}

// lookCloser asks the service's VM.
func (w *watch) lookCloser(ctx context.Context) (waitingFor string, err error) {
	if w.cfg.Hosts == nil || w.spec == nil {
		return "", nil
	}
	health, err := w.cfg.Hosts.Health(ctx, w.spec)
	if w.restarts < 0 {
		w.restarts = health.Restarts
	}
	switch {
	case err != nil:
		return "", err
	case health.Restarts > w.restarts:
		return "", fmt.Errorf("it is in a crash loop: Docker's restart count has gone from %d to %d", w.restarts, health.Restarts)
	case health.Unready == "":
		return "", nil
	case !w.since.IsZero():
		return "", errors.New("it was up, and now " + health.Unready)
	}
	return "it to answer; " + health.Unready, nil
}

// AwaitServices returns once the services that went down with a VM are healthy
// again. Those that this run is about to send have a gate of their own.
func (p *Provider) AwaitServices(ctx context.Context, vm string) error {
	var gates errgroup.Group
	for _, s := range p.wanted() {
		if s.Node() == vm && !p.compare(s).sends() {
			gates.Go(func() error {
				if err := p.regate(ctx, s.Name, func(string) {}); err != nil {
					return fmt.Errorf("%s has not come back: %w", address(s.Name), err)
				}
				return nil
			})
		}
	}
	return gates.Wait()
}

// regate is the gate of a service that has restarted without being sent. If it
// fails, its receipt says so, since status may go on calling it running.
func (p *Provider) regate(ctx context.Context, name string, progress func(string)) error {
	err := p.gate(ctx, name, nil, progress)
	if r, ours := p.store.receipt(name); err != nil && ours && ctx.Err() == nil {
		r.pending = true
		return errors.Join(err, p.store.record(ctx, r))
	}
	return err
}
