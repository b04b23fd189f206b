package controller

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// rejoinsAfter is the request for cluster/info, counted from a restart of the
// master, that first lists its agents again.
const rejoinsAfter = 3

// A home is what the master keeps on disk.
type home struct {
	records map[string]*spec
	paused  map[string]bool
	secrets map[string]string
}

func newHome() home {
	return home{records: map[string]*spec{}, paused: map[string]bool{}, secrets: map[string]string{}}
}

// A Restart says what a master finds when it starts.
type Restart struct {
	ACMEEmail string
	HomeLost  bool // its records, secrets and issued certificates are gone
}

// RestartMaster keeps the containers and loses all that was not saved: records
// of failed deploys, history, what scale and rollback did, routes, and loaded
// certificates. The agents are unlisted until the third request for cluster/info.
func (c *Controller) RestartMaster() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restartMaster(Restart{ACMEEmail: c.acmeEmail})
}

// RestartMasterWith is like RestartMaster, after a change on the master's disk.
func (c *Controller) RestartMasterWith(r Restart) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.restartMaster(r)
}

func (c *Controller) restartMaster(r Restart) {
	master := c.nodes[0]
	if r.HomeLost {
		c.home, master.proxy = newHome(), newProxy()
	}
	c.starts++
	c.changed.Broadcast()
	c.acmeEmail, c.services, c.routed = r.ACMEEmail, map[string]*service{}, map[route]bool{}
	master.proxy.restart()
	for _, n := range c.nodes[1:] {
		alive := n.connected || n.rejoinsIn > 0
		c.delist(n)
		n.drained = false
		if alive {
			n.rejoinsIn = rejoinsAfter
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.home.records)) {
		c.restore(c.home.records[name])
	}
}

// restore finds a container again only if it has the service's plain name. It
// loads no certificate then, and nothing else will.
func (c *Controller) restore(saved *spec) {
	master := c.nodes[0]
	switch k := c.named(master, saved.Name); {
	case c.home.paused[saved.Name]:
		s := c.record(saved)
		s.paused = true
		if !c.since(stopsOnAgents) {
			s.desired = 0
		}
	case c.pinned(saved) != master:
		c.record(saved)
	case k.up() && k.State == Running:
		s := c.record(saved)
		s.instances = []*instance{{node: master, container: k, running: true}}
		c.updateRoutes(s)
	default:
		_, _ = c.reconcile(saved, noWait) // a failure is only logged
	}
}

// rejoin brings the agents one request nearer to a master that has restarted.
func (c *Controller) rejoin() {
	for _, n := range c.nodes {
		switch {
		case n.rejoinsIn > 1:
			n.rejoinsIn--
		case n.rejoinsIn == 1:
			c.connect(n)
			c.adopt(n)
		}
	}
}

// adopt makes a record, without env or volume, for each running container of an
// agent that has none.
func (c *Controller) adopt(n *node) {
	for _, k := range c.containersOn(n) {
		name := strings.TrimPrefix(k.Name, "orca-")
		if k.State != Running || k.Foreign || c.services[name] != nil {
			continue
		}
		keys := object{"name": name, "image": k.Image, "domains": k.Domains, "placement": object{"node": n.decimalID()}}
		if k.from.Port != nil {
			keys["port"] = k.from.Port
		}
		if k.from.Network != nil {
			keys["network"] = k.from.Network
		}
		data, _ := json.Marshal(keys)
		adopted := new(spec)
		_ = json.Unmarshal(data, adopted)
		c.home.records[name] = adopted
		c.record(adopted).instances = []*instance{{node: n, running: true}}
	}
}

// RestartAgent starts an agent, or starts it again. It loses track of the
// containers of paused services, and can then no longer stop them.
func (c *Controller) RestartAgent(hostname string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.machine(hostname)
	c.disconnect(n)
	clear(n.tracked)
	n.proxy.restart()
	c.loadAgentCertificates(n)
	c.connect(n)
}

// Rebuild puts a new server in a node's place, on which the controller has not
// started yet. Its containers are gone unless Docker's data is kept, and then
// only those with a restart policy run.
func (c *Controller) Rebuild(hostname string, keepsDocker bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.machine(hostname)
	if !n.master {
		c.delist(n)
	}
	if !keepsDocker {
		n.images = nil
	}
	for _, k := range c.containersOn(n) {
		switch {
		case !keepsDocker:
			c.destroy(k)
		case *cmp.Or(k.from.RestartPolicy, new("no")) == "no":
			c.halt(k)
		}
	}
}
