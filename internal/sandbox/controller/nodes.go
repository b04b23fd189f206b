package controller

import (
	"fmt"
	"hash/fnv"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// staleAfter is how old the heartbeat of a disconnected agent is: past the 30 s
// after which the master drops a silent connection, and short of the 60 s after
// which it drops the node.
const staleAfter = 55 * time.Second

type node struct {
	id       uint64
	hostname string
	peerIP   string
	master   bool

	listed, connected, drained bool
}

func (n *node) address() string {
	if n.master {
		return n.hostname + ":6880"
	}
	return n.hostname + ":6881"
}

func (n *node) decimalID() string { return strconv.FormatUint(n.id, 10) }

func (c *Controller) addNode(hostname string) {
	i := len(c.nodes)
	n := &node{hostname: hostname, master: i == 0, listed: true, connected: true}
	if n.master {
		hash := fnv.New64a()
		hash.Write([]byte(hostname))
		n.id = hash.Sum64() | 1<<63 | 1 // fits neither an int64 nor a float64
	} else {
		n.id, n.peerIP = 1_790_000_000_000+uint64(i), fmt.Sprint("192.0.2.", i)
	}
	c.nodes = append(c.nodes, n)
}

// Join connects an agent. One that comes back starts the containers that it
// lacks, and replaces those that differ in any way from their record with the
// secrets as they are now. Joining a connected node does nothing.
func (c *Controller) Join(hostname string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.hostname == hostname })
	if i < 0 {
		c.addNode(hostname)
		return
	}
	n := c.nodes[i]
	if n.connected {
		return
	}
	n.listed, n.connected = true, true
	for _, name := range c.serviceNames() {
		if s := c.services[name]; s.node == n && !s.paused && s.desired > 0 {
			c.resync(s)
		}
	}
}

func (c *Controller) resync(s *service) {
	s.instances = c.containersOf(s)
	env, err := c.resolveEnv(s.spec)
	if err != nil || s.running() > 0 && s.instances[0].madeFrom(s.spec, env) {
		return
	}
	_ = c.replace(s, env) // shows in last_failure alone
}

// Disconnect cuts an agent off. It stays listed, with a heartbeat 55 seconds
// old, and its containers run on while status shows them stopped.
func (c *Controller) Disconnect(hostname string) {
	c.changeAgent(hostname, func(n *node) { n.connected = false })
}

// Leave cuts an agent off and takes it off the list of nodes.
func (c *Controller) Leave(hostname string) {
	c.changeAgent(hostname, func(n *node) { n.listed, n.connected = false, false })
}

// Drain blocks deploys to an agent. Nothing moves.
func (c *Controller) Drain(hostname string) {
	c.changeAgent(hostname, func(n *node) { n.drained = true })
}

// changeAgent panics if there is no such agent, which is a mistake in a test.
func (c *Controller) changeAgent(hostname string, change func(*node)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.nodes, func(n *node) bool { return !n.master && n.hostname == hostname })
	if i < 0 {
		panic("the simulated controller has no agent " + hostname)
	}
	change(c.nodes[i])
}

// resolvePin finds the node for placement.node. Nothing schedules, and nothing
// falls back to the master.
func (c *Controller) resolvePin(pin *string) (*node, error) {
	master := c.nodes[0]
	if pin == nil || slices.Contains([]string{"master", "localhost", "127.0.0.1", master.hostname}, *pin) {
		return master, nil
	}
	matches := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool {
		return !n.listed || *pin == "" || !slices.Contains([]string{n.decimalID(), n.address(), n.hostname, n.peerIP}, *pin)
	})
	if len(matches) == 0 {
		return nil, fmt.Errorf("placement '%s' matches no registered node", *pin)
	}
	switch matches = slices.DeleteFunc(matches, func(n *node) bool { return n.drained }); len(matches) {
	case 0:
		return nil, fmt.Errorf("placement '%s' matches only drained node(s)", *pin)
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("placement '%s' matches multiple nodes", *pin)
}

func (c *Controller) clusterInfo(request) reply {
	var nodes []object
	for _, n := range c.nodes {
		if !n.listed {
			continue
		}
		heartbeat := time.Now().UTC()
		if !n.connected {
			heartbeat = heartbeat.Add(-staleAfter)
		}
		labels := object{}
		if n.master {
			labels = object{"role": "master", "hostname": n.hostname}
		}
		nodes = append(nodes, object{
			"node_id": n.id, "address": n.address(), "peer_ip": orNull(n.peerIP), "labels": labels,
			"last_heartbeat": heartbeat.Format(time.RFC3339Nano), "drain": n.drained,
			"cpu_percent": 0, "memory_bytes": 0, "memory_total": 0, "disk_used": 0, "disk_total": 0,
			"net_rx": 0, "net_tx": 0, "gpus": []object{},
		})
	}
	return ok(object{
		"cluster_name": c.config.Cluster, "domain": nil, "acme_email": nil,
		"version": c.config.Version, "commit": "simulated", "node_count": len(nodes), "nodes": nodes,
	})
}

func (c *Controller) setDrain(drained bool) func(request) reply {
	return func(r request) reply {
		for _, n := range c.nodes {
			if n.listed && n.decimalID() == r.PathValue("id") {
				n.drained = drained
				return ok(object{"node_id": n.id, "drain": drained})
			}
		}
		return reply{http.StatusNotFound, "node not found"}
	}
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
