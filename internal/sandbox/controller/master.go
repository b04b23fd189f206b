package controller

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// On the master, a deploy first compares the number of containers that are
// believed to run with the number wanted, and looks at the spec only if the two
// agree. Most of its traps follow from that.

func (c *Controller) reconcileOnMaster(s *service, w workload, wait waiter) (touched bool, err error) {
	before, same := *s, c.sameContainer(s.spec, w.spec)
	s.spec, s.desired = w.spec, w.count()
	s.forgetDead()
	if same && len(s.instances) == s.desired {
		s.askDocker()
		if s.running() == 0 {
			s.forgetDead()
		}
	}

	touched = true
	switch have := len(s.instances); {
	case have < s.desired:
		err = c.scaleUp(s, w, wait)
	case have > s.desired:
		c.scaleDown(s)
	case same:
		touched = false
	case w.Deploy["strategy"] == "canary":
		err = c.startCanaries(s, w, wait)
	default:
		err = c.roll(s, w, wait)
	}
	if err != nil {
		if !errors.Is(err, errCutOff) && !errors.Is(err, errTimeout) {
			s.spec, s.desired = before.spec, before.desired
		}
		return false, err
	}
	c.updateRoutes(s)
	c.loadCertificates(s.spec)
	return touched, nil
}

// askDocker brings up to date what the master believes of its own containers.
func (s *service) askDocker() {
	for _, in := range s.instances {
		if in.node.master {
			in.running = in.container.up()
		}
	}
}

// forgetDead leaves the containers themselves lying, until their names are needed.
func (s *service) forgetDead() {
	s.instances = slices.DeleteFunc(s.instances, func(in *instance) bool { return !in.running })
}

// replicaName is the name of a new container, and with that of its volume.
func (s *spec) replicaName(i int) string {
	if s.count() > 1 {
		return fmt.Sprint(s.Name, "-", i)
	}
	return s.Name
}

// startOnMaster keeps the container that has the name unless the new one starts.
func (c *Controller) startOnMaster(name string, w workload, wait waiter) (*instance, error) {
	if err := c.pull(c.nodes[0], w); err != nil {
		return nil, err
	}
	if c.faults[w.image()] == CannotStart || c.portIsTaken(c.nodes[0], name, w) {
		return nil, errStart
	}
	k := c.run(c.nodes[0], name, w)
	if err := c.awaitReady(k, wait); err != nil {
		return nil, err
	}
	return &instance{node: k.node, container: k, running: true}, nil
}

// scaleUp leaves the containers that there are on their old spec.
func (c *Controller) scaleUp(s *service, w workload, wait waiter) error {
	var started []*instance
	for i := len(s.instances); i < w.count(); i++ {
		in, err := c.startOnMaster(w.replicaName(i), w, wait)
		if err != nil {
			return err
		}
		started = append(started, in)
	}
	s.instances = append(s.instances, started...)
	return nil
}

// scaleDown removes the last instances, and canaries only after all others.
func (c *Controller) scaleDown(s *service) {
	rank := map[bool]int{true: 0, false: 1}
	slices.SortStableFunc(s.instances, func(a, b *instance) int { return cmp.Compare(rank[a.canary], rank[b.canary]) })
	c.retire(s, s.instances[s.desired:]...)
}

// roll makes every replica anew, and then removes the old containers whose names
// were not among the new.
func (c *Controller) roll(s *service, w workload, wait waiter) error {
	old := slices.Clone(s.instances)
	for i, replaced := range old {
		in, err := c.startOnMaster(w.replicaName(i), w, wait)
		if err != nil {
			return err
		}
		if at := slices.Index(s.instances, replaced); at >= 0 { // a pause may have come between
			s.instances[at] = in
		}
	}
	c.retire(s, old...)
	return nil
}

// startCanaries reports no failure to start one.
func (c *Controller) startCanaries(s *service, w workload, wait waiter) error {
	for i := range w.count() {
		in, err := c.startOnMaster(fmt.Sprint(w.Name, "-canary-", i), w, wait)
		switch {
		case errors.Is(err, errCutOff):
			return err
		case err == nil:
			in.canary = true
			s.instances = append(s.instances, in)
		}
	}
	return nil
}
