package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"yourplatform.com/orca/internal/transport"
)

// AwaitBoot returns once a VM that has been started is back, with its services. A run
// that has not read the controller cannot tell whether it should come back.
func (p *Provider) AwaitBoot(ctx context.Context, vm string) error {
	if !p.wasRead() {
		return nil
	}
	hasNode := slices.ContainsFunc(p.cluster.Nodes, func(n node) bool { return n.matches(vm) })
	if !hasNode && len(p.run.Env.ServicesOn(vm)) == 0 {
		return nil
	}
	if err := p.awaitReturn(ctx, vm); err != nil {
		return err
	}
	return p.awaitServices(ctx, vm)
}

// AwaitRestart returns once a VM whose controller has restarted is back, with its agents and its services.
func (p *Provider) AwaitRestart(ctx context.Context, vm string, agents []string) error {
	if err := p.awaitReturn(ctx, vm); err != nil {
		return err
	}
	if err := p.awaitAgents(ctx, agents); err != nil || !p.wasRead() {
		return err
	}
	return p.awaitServices(ctx, append(agents, vm)...)
}

func (p *Provider) wasRead() bool { return p.cluster != nil && !p.cluster.blank }

// awaitReturn returns once a VM that has just started is back on the controller.
func (p *Provider) awaitReturn(ctx context.Context, vm string) error {
	return p.awaitNode(ctx, vm, true, func(string) {})
}

// awaitAgents gives agents the time to find a master that has restarted. One that
// stays away stops only what has to be sent to it.
func (p *Provider) awaitAgents(ctx context.Context, agents []string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, min(rejoinTime, p.run.Env.Controller.Timeout/2), errStayedAway)
	defer cancel()
	err := p.poll(ctx, rejoinTime, func() (string, error) {
		c, err := p.client.cluster(ctx)
		if err != nil {
			return "", err
		}
		for _, vm := range agents {
			if why, _ := c.unready(vm); why != "" && !c.drains(vm) {
				return why, nil
			}
		}
		return "", nil
	}, func(string) {})
	if errors.Is(context.Cause(ctx), errStayedAway) {
		return nil
	}
	return err
}

var errStayedAway = errors.New("an agent has stayed away")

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
func (p *Provider) poll(
	ctx context.Context, timeout time.Duration, check func() (waitingFor string, err error), progress func(string),
) error {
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
		if err := transport.Sleep(ctx, p.pauseAfter(time.Since(start))); err != nil {
			return err
		}
	}
}

// pauseAfter returns the time until the next look. Most containers answer within their first
// second, so looks are quick at first. Then there are several within the settle time, and in
// a long wait one a second.
func (p *Provider) pauseAfter(waited time.Duration) time.Duration {
	steady := min(max(p.run.Env.Controller.Settle/5, waited/20), time.Second)
	return max(min(steady, max(waited/2, 250*time.Millisecond)), cmp.Or(p.cfg.Pace, 50*time.Millisecond))
}
