package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/standin"
	"yourplatform.com/orca/internal/transport"
)

// The controller stops a container before it starts the next. So for blue-green a stand-in is
// started beside it and gated, a signpost turns the requests there, and only then is the service
// sent. Both go once the service has passed its own gate. They depend on nothing that orca has
// to do, so a run that is killed leaves the site up, and the next one finds them.

const (
	// routeTime is more than an agent takes to notice that a container has gone.
	routeTime = 6 * time.Second
	// twinTime bounds the start of a dependent's stand-in, which may be waiting for the very change that waits for it.
	twinTime = 2 * time.Minute
)

// A cover is all that stands in for one service. Its methods take its lock.
type cover struct {
	*Provider
	name string
	how  *resource.Cover // nil if the tree no longer asks for one

	mu sync.Mutex
	// vms may have a stand-in. raised says that there may be a signpost, and routed that it has the requests.
	vms            []string
	raised, routed bool
	// holds counts the requests under way that restart the service.
	holds int
}

func (p *Provider) coverOf(service string) *cover {
	c := &cover{Provider: p, name: service, vms: slices.Clone(p.standIns[service]), raised: p.hasSignpost(service)}
	// The master routes only to a container that it counts.
	if status := p.signposts[service]; status != nil && (status.Running > 0 || !p.cluster.onMaster(status.Node)) {
		c.routed = slices.ContainsFunc(p.containers[signpostPrefix+service], resource.Container.Runs)
	}
	if s := p.run.Env.Service(service); s != nil {
		c.how = s.Cover
	}
	known, _ := p.covers.LoadOrStore(service, c)
	return known.(*cover)
}

// hasLeftovers reports whether a run that was cut off, or has failed, has left part of a service's cover.
func (p *Provider) hasLeftovers(service string) bool {
	return p.hasSignpost(service) || len(p.standIns[service]) > 0
}

// canCover reports whether a service has requests to cover, and the means.
func (p *Provider) canCover(name string) bool {
	s, status := p.run.Env.Service(name), p.latest(name)
	if s == nil || s.Cover == nil || status == nil || p.cfg.StandIns == nil || s.Count() == 0 {
		return false
	}
	front := p.latest(s.Cover.Front)
	serves := func(status *statusEntry, as *resource.Service) bool {
		vm := p.witnessOf(status.Node)
		return status.Running > 0 && status.State != paused && vm == as.Node() && p.silent[vm] == nil
	}
	wanted := p.run.Env.Service(s.Cover.Front)
	return front != nil && serves(status, s) && serves(front, wanted) && len(p.coveredDomains(s)) > 0 && !p.turns(wanted)
}

// turns reports whether a forwarder is to lead to another port. It follows its service, and a cover would only make that gap longer.
func (p *Provider) turns(front *resource.Service) bool {
	was := p.running(front.Name)
	return front.Behind != "" && len(was.Cmd) > 0 && was.Cmd[len(was.Cmd)-1] != front.Cmd[len(front.Cmd)-1]
}

// coveredDomains returns those that are served now, and will be.
func (p *Provider) coveredDomains(s *resource.Service) []string {
	wanted := p.run.Env.Service(s.Cover.Front).Hostnames()
	return slices.DeleteFunc(slices.Clone(p.services[s.Cover.Front].Domains), func(domain string) bool {
		return !slices.Contains(wanted, domain)
	})
}

// errNoWay is why a service goes without its cover, as it does without blue-green.
var errNoWay = errors.New("its forwarder's VM cannot reach a stand-in, so it has a gap: apply the firewall too")

// spread has a stand-in take a service's requests, unless one does. If that fails, nothing has changed.
func (c *cover) spread(ctx context.Context, standIn func() (standin.StandIn, error), gate *watch, progress func(string)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.routed {
		return nil
	} else if err := c.clear(ctx, true, progress); err != nil {
		return err
	}
	s, err := standIn()
	if err == nil {
		err = c.try(ctx, s, gate, progress)
	}
	if err == nil && c.run.Stopped() {
		err = resource.ErrInterrupted
	}
	if err == nil {
		progress("turning the requests to its stand-in")
		service := c.run.Env.Service(c.name)
		err = c.raise(ctx, c.signpostFor(&s.Spec, &c.run.Env.Service(c.how.Front).Spec, c.coveredDomains(service)), progress)
	}
	if err == nil {
		return c.drain(ctx, 0, progress)
	} else if ctx.Err() != nil {
		return err
	}
	if clearErr := c.clear(ctx, true, progress); clearErr != nil {
		return fmt.Errorf("%w\nThe next apply removes its stand-in: %w", err, clearErr)
	}
	return err
}

// try starts a stand-in that no request can reach, and returns once it has passed a gate.
func (c *cover) try(ctx context.Context, s standin.StandIn, gate *watch, progress func(string)) error {
	env, loopback := c.run.Env, netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(c.how.Port))
	home, front := env.Service(c.name).Node(), &env.Service(c.how.Front).Spec
	if s.At = loopback; front.Node() != home {
		s.At = netip.AddrPortFrom(env.VM(home).PrivateIP, loopback.Port())
	}
	progress("starting a stand-in")
	if err := c.start(ctx, home, s); err != nil {
		return err
	}
	gate.trial, gate.spec = true, c.withDomains(&s.Spec)
	if err := gate.pass(ctx, func(note string) { progress("stand-in: " + note) }); err != nil && gate.sent != nil {
		return gate.withLog(ctx, err)
	} else if err != nil || s.At == loopback {
		return err
	}
	if !c.cfg.StandIns.Reaches(ctx, front.Node(), s.At) {
		return errNoWay
	}
	return c.start(ctx, front.Node(), standin.StandIn{Spec: socat(c.name, c.how, front, s.Spec.Port, s.At.String()), At: loopback})
}

func (c *cover) start(ctx context.Context, vm string, s standin.StandIn) error {
	if !slices.Contains(c.vms, vm) {
		c.vms = append(c.vms, vm)
	}
	return c.cfg.StandIns.Start(ctx, vm, s, c.run.Env.Controller.Timeout)
}

// twin returns the stand-in that is what the service runs now.
func (c *cover) twin(ctx context.Context) (standin.StandIn, error) {
	like := c.running(c.name)
	containers, err := c.containersOn(ctx, like.Node(), c.name)
	if containers = only(containers, resource.Container.Runs); err != nil || len(containers) == 0 {
		return standin.StandIn{}, cmp.Or(err, errors.New("it has no container that runs"))
	}
	return c.cfg.StandIns.Twin(ctx, containers[0], like.Spec)
}

// drain gives the requests under way their time, after the proxy has had some to change its routes.
func (c *cover) drain(ctx context.Context, routing time.Duration, progress func(string)) error {
	wait := routing + 10*time.Second
	if c.how != nil {
		wait = routing + c.how.Drain
	}
	progress(fmt.Sprintf("waiting %s for the requests under way", wait))
	return transport.Sleep(ctx, cmp.Or(c.cfg.Pace, wait))
}

// fold turns the requests back to the service, which has to be healthy, and removes all that has stood in.
func (c *cover) fold(ctx context.Context, progress func(string)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holds > 0 {
		return nil
	}
	return c.clear(ctx, true, progress)
}

// drop is fold for a service that is to serve no longer.
func (c *cover) drop(ctx context.Context, progress func(string)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clear(ctx, false, progress)
}

func (c *cover) clear(ctx context.Context, gently bool, progress func(string)) error {
	// A killed run may have taken the signpost only a moment ago.
	mayHaveRequests, routing := c.raised || len(c.standIns[c.name]) > 0 && len(c.vms) > 0, routeTime
	if c.raised {
		progress("turning the requests back")
		if wasOnAgent, err := c.lower(ctx, progress); err != nil {
			return err
		} else if !wasOnAgent {
			routing = 0
		}
	}
	if gently && mayHaveRequests {
		if err := c.drain(ctx, routing, progress); err != nil {
			return err
		}
	}
	for ; len(c.vms) > 0; c.vms = c.vms[1:] {
		if err := c.cfg.StandIns.End(ctx, c.vms[0], c.name); err != nil {
			return err
		}
	}
	return nil
}

// serves reports whether the stand-in has the service's requests.
func (c *cover) serves() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.routed
}

// hold keeps the cover from being folded until it is given -1.
func (c *cover) hold(by int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holds += by
}
