// Package controller simulates an Orca controller, its agents and their
// containers in memory, faults included: a deploy can look applied when it was
// not, and a running service can be one that crashes. It shares no types with
// the client, so that a mistake there is not repeated here.
//
// It was written from a description of the controller and has not been compared
// with a running one. Nothing in it happens with the passing of time, so there
// is no watchdog, probing, adoption or rate limit; nor are there canaries.
package controller

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/Masterminds/semver/v3"
)

// Config describes a cluster.
type Config struct {
	Cluster string   // default "orca"
	Version string   // reported as given; default "0.3.2"
	Token   string   // an admin's token
	Master  string   // the master's hostname; default "orca-master"
	Agents  []string // hostnames of the agents that are connected from the start
}

// The releases in which behaviour changed. The simulator plays an older one by
// leaving these out, and in no other way.
const (
	refusesUnknownSecrets = "0.3.0-rc.2" // before: the container gets the reference itself
	validatesMemory       = "0.3.0-rc.4" // before: a bad limit is no limit
	comparesResources     = "0.3.0"      // before: new resources or build are only recorded
	restartsDependents    = "0.2.13"
	stopsOnAgents         = "0.3.2" // before: a paused service runs on
	removesServices       = "0.3.2"
)

// A Controller is an http.Handler. Its methods are safe for concurrent use.
type Controller struct {
	config Config
	mux    *http.ServeMux

	mu         sync.Mutex
	tokens     map[string]Role
	nodes      []*node // the master first
	services   map[string]*service
	containers []*container
	serial     int
	secrets    map[string]string
	faults     map[string]Fault  // by image
	busy       map[string]int    // by service
	logs       map[string]string // by service
}

// A service is what the master knows of one, which need not be the truth.
type service struct {
	spec    *spec
	saved   *spec // what a restart of the master would load
	history []*spec
	node    *node
	desired int
	paused  bool
	// instances are the containers that the master believes in.
	instances []*container
	failure   *failure
}

// New returns a cluster without services or secrets.
func New(config Config) *Controller {
	config.Cluster = cmp.Or(config.Cluster, "orca")
	config.Version = cmp.Or(config.Version, "0.3.2")
	c := &Controller{
		config:   config,
		tokens:   map[string]Role{config.Token: Admin},
		services: map[string]*service{},
		secrets:  map[string]string{},
		faults:   map[string]Fault{},
		busy:     map[string]int{},
		logs:     map[string]string{},
	}
	c.addNode(cmp.Or(config.Master, "orca-master"))
	for _, hostname := range config.Agents {
		c.addNode(hostname)
	}
	c.mux = c.routes()
	return c
}

// since reports whether the version played is the release or a later one.
func (c *Controller) since(release string) bool {
	version, err := semver.NewVersion(c.config.Version)
	return err == nil && !version.LessThan(semver.MustParse(release))
}

// serviceNames returns the names of all services, sorted.
func (c *Controller) serviceNames() []string { return slices.Sorted(maps.Keys(c.services)) }

// AddToken makes a token valid.
func (c *Controller) AddToken(token string, role Role) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokens[token] = role
}

// Busy makes the next deploys of a service pass it over without a word, as
// they do while another operation holds it.
func (c *Controller) Busy(service string, times int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.busy[service] = times
}

// SetLogs sets what a service has logged.
func (c *Controller) SetLogs(service, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logs[service] = text
}

// Record returns the master's record of a service: the keys that were sent,
// less the unknown and the null. It need not be what runs.
func (c *Controller) Record(service string) (json.RawMessage, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, ok := c.services[service]
	if !ok {
		return nil, false
	}
	return slices.Clone(s.spec.record), true
}

// Secrets returns a copy of the secret store.
func (c *Controller) Secrets() map[string]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.secrets)
}

// RestartMaster keeps the containers and loses all that was not saved: records
// of failed deploys, history, and what scale and rollback did.
func (c *Controller) RestartMaster() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, s := range c.services {
		if s.saved == nil {
			delete(c.services, name)
			continue
		}
		loaded := &service{spec: s.saved, saved: s.saved, node: s.node, desired: s.saved.count(), paused: s.paused}
		if n, err := c.resolvePin(s.saved.Placement.Node); err == nil {
			loaded.node = n
		}
		loaded.instances = c.containersOf(loaded)
		c.services[name] = loaded
	}
}
