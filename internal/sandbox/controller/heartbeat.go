package controller

// Heartbeats come with requests, not with time: one with each for cluster/info,
// and one with every third for status.
const statusesPerHeartbeat = 3

func (c *Controller) heartbeat() {
	c.unbeaten = 0
	for _, n := range c.nodes {
		if n.connected {
			c.takeHeartbeat(n)
		}
	}
}

// takeHeartbeat takes one node's heartbeat. It says nothing of a container that the agent
// does not track, so the master goes on believing whatever it did.
func (c *Controller) takeHeartbeat(n *node) {
	n.heartbeat = c.now()
	for name, k := range n.tracked {
		s := c.services[name]
		if s == nil || s.on(n) == nil {
			continue
		}
		s.on(n).running, s.failure = k.up(), c.crash(k)
	}
}

// crash returns what an agent reports of a container, which is nil if that runs.
func (c *Controller) crash(k *container) *failure {
	if k.up() {
		return nil
	}
	f := &failure{Reason: "Stopped", Message: "container is not running", ObservedAt: c.now()}
	if k.gone {
		return f
	}
	f.Message, f.ExitCode, f.RestartCount = c.log(k, 20), new(k.ExitCode), k.Restarts
	switch {
	case k.Restarts >= 3:
		f.Reason = "CrashLoopBackOff"
	case k.ExitCode != 0:
		f.Reason = "Error"
	}
	return f
}

// HeartbeatInSwap makes a heartbeat fall into each replacement on an agent, as it
// does into one in four on a real one. Status then shows the service running
// once, and stopped from then until the next heartbeat.
func (c *Controller) HeartbeatInSwap(on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.heartbeatInSwap = on
}

// deliverLateHeartbeat follows the status reply that has shown the service running.
func (c *Controller) deliverLateHeartbeat(s *service) {
	for _, in := range s.instances {
		if in.swapped {
			in.swapped, in.running, s.failure = false, false, c.crash(&container{gone: true})
			c.unbeaten = 0
		}
	}
}
