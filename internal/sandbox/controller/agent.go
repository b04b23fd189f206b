package controller

import (
	"errors"
	"fmt"
	"slices"
)

// An agent runs one container for a service, whatever its replicas. The master
// has one instance for it, which it sets to running when it sends a deploy and
// otherwise changes only on a heartbeat.

func (c *Controller) reconcileOnAgent(s *service, n *node, w workload, wait waiter) (touched bool, err error) {
	same := c.sameContainer(s.spec, w.spec)
	s.spec, s.desired = w.spec, w.count()
	if s.desired == 0 && c.since(stopsOnAgents) {
		touched = s.running() > 0
		c.retire(s, s.instances...)
		return touched, nil
	}
	if same && s.running() > 0 {
		return false, nil
	}
	// Neither the record nor this instance is taken back if the deploy fails.
	if len(s.instances) == 0 {
		s.instances = []*instance{{node: n, running: true}}
	}
	err = c.dispatch(s, n, w, wait)
	return err == nil, err
}

// recreateOnAgent stops the container before the pull, so a failure leaves
// nothing running, and nothing for a heartbeat to report.
func (c *Controller) recreateOnAgent(s *service, n *node) error {
	w, err := c.workload(s.spec)
	if err != nil {
		return err
	}
	if n.connected {
		c.stopOnAgent(n, w.Name)
	}
	return c.dispatch(s, n, w, noWait)
}

// dispatch has an agent replace the container of a service.
func (c *Controller) dispatch(s *service, n *node, w workload, wait waiter) error {
	if !n.connected {
		return fmt.Errorf("agent %d %w", n.id, errOffline)
	}
	if err := c.pull(n, w); errors.Is(err, errTimeout) {
		return err
	} else if err != nil {
		return fmt.Errorf("deploy failed on agent %d: %w", n.id, err)
	}
	replaces := c.named(n, w.Name) != nil
	k := c.run(n, w.Name, w)
	if k.State == Created {
		return fmt.Errorf("deploy failed on agent %d: %w", n.id, errStart)
	}
	n.tracked[w.Name] = k
	c.loadAgentCertificates(n)
	if in := s.on(n); in != nil {
		in.running, in.swapped = true, replaces && c.heartbeatInSwap
	}
	return c.awaitReady(k, wait)
}

func (c *Controller) stopOnAgent(n *node, service string) {
	c.destroy(n.tracked[service])
	delete(n.tracked, service)
}

func (c *Controller) disconnect(n *node) {
	n.connected, n.rejoinsIn, n.heartbeat = false, 0, c.now().Add(-staleAfter)
	for _, s := range c.services {
		s.instances = slices.DeleteFunc(s.instances, func(in *instance) bool { return in.node == n })
	}
}

func (c *Controller) delist(n *node) {
	c.disconnect(n)
	n.listed = false
}

// connect lets an agent in. Its first heartbeat comes before it has looked for
// its containers, so after a restart they show as stopped until the second.
func (c *Controller) connect(n *node) {
	n.listed, n.connected, n.rejoinsIn = true, true, 0
	var placed []*service
	for _, name := range c.serviceNames() {
		s := c.services[name]
		if target, _ := c.resolvePin(s.spec.Placement.Node); target != n {
			continue
		}
		if s.on(n) == nil {
			s.instances = append(s.instances, &instance{node: n})
		}
		placed = append(placed, s)
	}
	c.takeHeartbeat(n)
	for _, s := range placed {
		if !s.paused && (s.desired > 0 || !c.since(stopsOnAgents)) {
			c.resync(s, n)
		}
	}
}

// resync tells nobody of a failure.
func (c *Controller) resync(s *service, n *node) {
	w, err := c.workload(s.spec)
	if err != nil {
		return
	}
	if k := c.named(n, w.Name); k.up() && k.from.fingerprint() == w.fingerprint() {
		n.tracked[w.Name] = k
		return
	}
	_ = c.dispatch(s, n, w, noWait)
}
