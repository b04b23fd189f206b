package controller

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// gate returns once a service has been running for the whole settle time. A
// deploy's 200 proves little: it is also the answer for a container that starts
// and exits at once. If spec is given, status must show it too.
func (p *Provider) gate(ctx context.Context, name string, spec *resource.Spec, progress func(string)) (err error) {
	defer func() { p.gated.Store(name, err == nil) }()
	settle := p.run.Env.Controller.Settle
	start := time.Now()
	var since time.Time // of running without a break
	return p.poll(ctx, p.run.Env.Controller.Timeout, func() (string, error) {
		asked := time.Now()
		services, err := p.client.services(ctx)
		if err != nil {
			return "", err
		}
		status := services[name]
		if status == nil {
			return "", errors.New("the controller does not list it")
		}
		if spec != nil {
			if fields := statusFields(status, spec); len(fields) > 0 {
				return "", fmt.Errorf("the controller has %s %q, although it was sent %q", fields[0].Name, *fields[0].Old, *fields[0].New)
			}
		}
		switch {
		case status.State != running && !since.IsZero():
			return "", status.failure("it started, and is now ")
		// A failure that is shown at first may be that of the container before.
		case status.State != running && status.LastFailure != nil && asked.Sub(start) > settle:
			return "", status.failure("it is ")
		case status.State != running:
			return "it to run; it is " + status.describe(), nil
		case since.IsZero():
			since = time.Now()
		case asked.Sub(since) >= settle:
			return "", nil
		}
		return fmt.Sprintf("it to stay up for %s", settle), nil
	}, progress)
}

func (s *statusEntry) failure(prefix string) error {
	if s.LastFailure == nil || s.LastFailure.Message == "" {
		return errors.New(prefix + s.describe())
	}
	return errors.New(prefix + s.describe() + "\n" + s.LastFailure.Message)
}

// AwaitReturn returns once a VM that has just started is back on the controller.
func (p *Provider) AwaitReturn(ctx context.Context, vm string) error {
	known := slices.ContainsFunc(p.cluster.Nodes, func(n node) bool { return n.matches(vm) })
	if !known && len(p.run.Env.ServicesOn(vm)) == 0 {
		return nil // it may have no agent at all
	}
	return p.awaitNode(ctx, vm, true, func(string) {})
}

// awaitNode returns once the controller can deploy to the VM. With anew, only a
// heartbeat from now on counts, and not one from before the VM went down.
func (p *Provider) awaitNode(ctx context.Context, vm string, anew bool, progress func(string)) error {
	var since time.Time
	return p.poll(ctx, p.run.Env.Controller.Timeout, func() (string, error) {
		c, err := p.client.cluster(ctx)
		if _, silent := errors.AsType[*url.Error](err); silent && anew {
			return "the controller to answer", nil
		} else if err != nil {
			return "", err
		}
		if anew && since.IsZero() {
			since = c.now
		}
		if why, _ := c.unready(vm); why != "" {
			return "its node: " + why, nil
		}
		if !c.onMaster(vm) && slices.ContainsFunc(c.Nodes, func(n node) bool { return n.matches(vm) && n.Heartbeat.Before(since) }) {
			return "its node to report again", nil
		}
		return "", nil
	}, progress)
}

// poll calls check until it fails or has nothing more to wait for.
func (p *Provider) poll(ctx context.Context, timeout time.Duration, check func() (waitingFor string, err error), progress func(string)) error {
	// Several looks within the settle time, and at most one a second in a long wait.
	pause := min(max(p.run.Env.Controller.Settle/5, 2*time.Millisecond), time.Second)
	var last string
	for start := time.Now(); ; {
		waitingFor, err := check()
		switch {
		case err != nil || waitingFor == "":
			return err
		case time.Since(start) > timeout:
			return fmt.Errorf("gave up after %s of waiting for %s", timeout, waitingFor)
		case waitingFor != last:
			last = waitingFor
			progress("waiting for " + waitingFor)
		}
		if err := transport.Sleep(ctx, max(pause, min(time.Since(start)/20, time.Second))); err != nil {
			return err
		}
	}
}
