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
	heartbeat                  time.Time
	rejoinsIn                  int // requests for cluster/info, after a restart of the master
	// tracked are the containers that an agent reports on and can stop, by
	// service. It forgets them when it restarts.
	tracked map[string]*container
	proxy   *proxy
	images  map[string]bool
}

func (n *node) address() string {
	if n.master {
		return n.hostname + ":6880"
	}
	return n.hostname + ":6881"
}

func (n *node) decimalID() string { return strconv.FormatUint(n.id, 10) }

func (c *Controller) addNode(hostname string) *node {
	i := len(c.nodes)
	n := &node{hostname: hostname, master: i == 0, listed: true, connected: true, tracked: map[string]*container{}, proxy: newProxy()}
	if n.master {
		hash := fnv.New64a()
		hash.Write([]byte(hostname))
		n.id = hash.Sum64() | 1<<63 | 1 // fits neither an int64 nor a float64
	} else {
		n.id, n.peerIP = 1_790_000_000_000+uint64(i), fmt.Sprint("192.0.2.", i)
	}
	c.nodes = append(c.nodes, n)
	return n
}

// node returns the one with a hostname, or nil.
func (c *Controller) node(hostname string) *node {
	for _, n := range c.nodes {
		if n.hostname == hostname {
			return n
		}
	}
	return nil
}

// machine is like node, but a host that has never joined becomes an absent agent.
func (c *Controller) machine(hostname string) *node {
	n := c.node(hostname)
	if n == nil {
		n = c.addNode(hostname)
		n.listed, n.connected = false, false
	}
	return n
}

// Join connects an agent. One that comes back starts the containers that it
// lacks, and replaces those whose secrets or record have changed, other than in
// depends_on, project or backup. Joining a connected node does nothing.
func (c *Controller) Join(hostname string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.machine(hostname); !n.connected {
		c.connect(n)
	}
}

// HasAgent reports whether an agent is connected, or on its way back to a master that has restarted.
func (c *Controller) HasAgent(hostname string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.node(hostname)
	return n != nil && !n.master && (n.connected || n.rejoinsIn > 0)
}

// Disconnect cuts an agent off. It stays listed, with a heartbeat 55 seconds
// old, and its containers run on while status shows them stopped.
func (c *Controller) Disconnect(hostname string) {
	c.changeAgent(hostname, c.disconnect)
}

// Leave cuts an agent off and takes it off the list of nodes.
func (c *Controller) Leave(hostname string) {
	c.changeAgent(hostname, c.delist)
}

// Drain blocks deploys to an agent. Nothing moves.
func (c *Controller) Drain(hostname string) {
	c.changeAgent(hostname, func(n *node) { n.drained = true })
}

// changeAgent panics if there is no such agent, which is a mistake in a test.
func (c *Controller) changeAgent(hostname string, change func(*node)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.node(hostname)
	if n == nil || n.master {
		panic("the simulated controller has no agent " + hostname)
	}
	change(n)
}

func (n *node) answersTo(pin *string) bool {
	if n.master && (pin == nil || slices.Contains([]string{"master", "localhost", "127.0.0.1"}, *pin)) {
		return true
	}
	return pin != nil && *pin != "" && slices.Contains([]string{n.decimalID(), n.address(), n.hostname, n.peerIP}, *pin)
}

// pinned returns the node that a spec names, whatever state that is in, or nil.
func (c *Controller) pinned(s *spec) *node {
	for _, n := range c.nodes {
		if n.answersTo(s.Placement.Node) {
			return n
		}
	}
	return nil
}

// resolvePin finds the node for placement.node. Nothing schedules, and nothing
// falls back to the master.
func (c *Controller) resolvePin(pin *string) (*node, error) {
	if master := c.nodes[0]; master.answersTo(pin) {
		return master, nil
	}
	matches := slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return !n.listed || !n.answersTo(pin) })
	if len(matches) == 0 {
		return nil, fmt.Errorf("placement '%s' matches no registered node", *pin)
	}
	matches = slices.DeleteFunc(matches, func(n *node) bool { return n.drained })
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("placement '%s' matches only drained node(s)", *pin)
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("placement '%s' matches multiple nodes", *pin)
}

func (c *Controller) clusterInfo(request) reply {
	c.rejoin()
	c.heartbeat()
	var nodes []object
	for _, n := range c.nodes {
		if !n.listed {
			continue
		}
		labels := object{}
		if n.master {
			labels = object{"role": "master", "hostname": n.hostname}
		}
		nodes = append(nodes, object{
			"node_id": n.id, "address": n.address(), "peer_ip": orNull(n.peerIP), "labels": labels,
			"last_heartbeat": n.heartbeat.Format(time.RFC3339Nano), "drain": n.drained,
			"cpu_percent": 0, "memory_bytes": 0, "memory_total": 0, "disk_used": 0, "disk_total": 0,
			"net_rx": 0, "net_tx": 0, "gpus": []object{},
		})
	}
	return ok(object{
		"cluster_name": c.config.Cluster, "domain": nil, "acme_email": orNull(c.acmeEmail),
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
