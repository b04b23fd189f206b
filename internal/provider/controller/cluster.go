package controller

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/Masterminds/semver/v3"

	"yourplatform.com/orca/internal/resource"
)

const (
	// removeVersion is the first whose API can delete a service.
	removeVersion = "v0.3.2"
	// silence is how long an agent, which reports every 5 s, may say nothing.
	// The controller goes on listing it for 60 s.
	silence = 20 * time.Second
)

type cluster struct {
	Name    string `json:"cluster_name"`
	Version string `json:"version"`
	Nodes   []node `json:"nodes"`
	// ACMEContact is empty for a master that serves no HTTPS.
	ACMEContact string `json:"acme_email"`

	now   time.Time
	blank bool // it does not exist yet
}

type node struct {
	ID        uint64            `json:"node_id"` // the master's is a 64-bit hash
	Address   string            `json:"address"`
	PeerIP    string            `json:"peer_ip"`
	Labels    map[string]string `json:"labels"`
	Heartbeat time.Time         `json:"last_heartbeat"`
	Drain     bool              `json:"drain"`
}

func (n node) isMaster() bool { return n.Labels["role"] == "master" }

// matches reports whether a pin names the node, by the controller's own rule.
func (n node) matches(pin string) bool {
	host, _, _ := net.SplitHostPort(n.Address)
	return n.isMaster() && meansMaster(pin) ||
		pin != "" && slices.Contains([]string{strconv.FormatUint(n.ID, 10), n.Address, host, n.Labels["hostname"], n.PeerIP}, pin)
}

func meansMaster(pin string) bool {
	return slices.Contains([]string{"", "master", "localhost", "127.0.0.1"}, pin)
}

func (c *cluster) onMaster(pin string) bool {
	return meansMaster(pin) || slices.ContainsFunc(c.Nodes, func(n node) bool { return n.isMaster() && n.matches(pin) })
}

// sameNode reports whether two pins name one machine.
func (c *cluster) sameNode(a, b string) bool {
	return a == b || slices.ContainsFunc(c.Nodes, func(n node) bool { return n.matches(a) && n.matches(b) })
}

func (c *cluster) drains(pin string) bool {
	return slices.ContainsFunc(c.Nodes, func(n node) bool { return n.matches(pin) && n.Drain })
}

// heartbeat returns when a node last reported.
func (c *cluster) heartbeat(pin string) (last time.Time) {
	for _, n := range c.Nodes {
		if n.matches(pin) {
			last = n.Heartbeat
		}
	}
	return last
}

// unready says why the controller could not deploy to a pin, and the way
// forward. Both are empty if it could.
func (c *cluster) unready(pin string) (why, hint string) {
	if c.blank || c.onMaster(pin) {
		return "", ""
	}
	nodes := slices.DeleteFunc(slices.Clone(c.Nodes), func(n node) bool { return !n.matches(pin) })
	switch {
	case len(nodes) == 0:
		return fmt.Sprintf("node %s has not joined the controller", pin),
			"Start the agent on that machine. Its hostname must be " + pin + "."
	case len(nodes) > 1:
		return fmt.Sprintf("%d nodes are named %s", len(nodes), pin),
			"Give each machine its own hostname. One that is gone leaves the list after a minute."
	case nodes[0].Drain:
		return fmt.Sprintf("node %s is drained", pin), "Undrain it on the controller."
	case c.now.Sub(nodes[0].Heartbeat) > silence:
		return fmt.Sprintf("node %s is not connected", pin), "Check the agent on that machine, and its way to the master."
	}
	return "", ""
}

func (c *cluster) atLeast(version string) bool {
	v, err := semver.NewVersion(c.Version)
	return err == nil && !v.LessThan(semver.MustParse(version))
}

// check refuses a controller that is another environment's, or too old.
func (c *cluster) check(env *resource.Environment) error {
	if stock := env.Local && c.Name == "orca"; c.Name != env.Cluster && !stock {
		return resource.Hint(fmt.Errorf("it belongs to cluster %q, but %s is cluster %q", c.Name, env.Name, env.Cluster),
			"Point ORCA_API_URL at the controller of "+env.Name+".")
	}
	for _, vm := range env.VMs {
		if master := env.Master(); master != "" && !c.onMaster(master) && c.onMaster(vm.Name) {
			return resource.Hint(fmt.Errorf("it runs on %s, but the tree has %s as the master", vm.Name, master),
				"A controller does not move with the role. Change that back, or point ORCA_API_URL at a new one on "+master+".")
		}
	}
	if !c.atLeast(resource.OldestController) {
		version := cmp.Or(c.Version, "unknown")
		return resource.Hint(fmt.Errorf("its version is %q, and orca needs %s or later", version, resource.OldestController),
			"Older controllers ignore some changes while reporting success. Upgrade the master, then the agents.")
	}
	return nil
}
