package controller

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type statusEntry struct {
	Name             string   `json:"name"`
	Image            string   `json:"image"`
	Runtime          string   `json:"runtime"`
	DesiredReplicas  int      `json:"desired_replicas"`
	RunningReplicas  int      `json:"running_replicas"`
	Status           string   `json:"status"`
	Domain           *string  `json:"domain"`
	Domains          []string `json:"domains"`
	Project          string   `json:"project,omitempty"`
	DependsOn        []string `json:"depends_on,omitempty"`
	Node             *string  `json:"node,omitempty"`
	MemoryLimitBytes *uint64  `json:"memory_limit_bytes,omitempty"`
	LastFailure      *failure `json:"last_failure,omitempty"`
}

type failure struct {
	Reason       string    `json:"reason"`
	Message      string    `json:"message"`
	ExitCode     *int      `json:"exit_code,omitempty"`
	RestartCount int       `json:"restart_count"`
	ObservedAt   time.Time `json:"observed_at"`
}

func (c *Controller) status(r request) reply {
	for _, k := range c.containers {
		k.shown++
		c.age(k, k.shown)
	}
	c.unbeaten++
	if c.unbeaten >= statusesPerHeartbeat {
		c.heartbeat()
	}
	entries, query := []statusEntry{}, r.URL.Query()
	for _, s := range c.services { // in no order, as on the real one
		s.askDocker()
		if !query.Has("project") || s.spec.Project == query.Get("project") {
			entries = append(entries, s.entry())
			c.deliverLateHeartbeat(s)
		}
	}
	return ok(object{"cluster_name": c.config.Cluster, "services": entries})
}

func (s *service) entry() statusEntry {
	e := statusEntry{
		Name: s.spec.Name, Image: s.spec.image(), Runtime: cmp.Or(s.spec.Runtime, "container"),
		DesiredReplicas: s.desired, RunningReplicas: s.running(), Domains: s.spec.domains(),
		Project: s.spec.Project, DependsOn: s.spec.DependsOn, Node: s.spec.Placement.Node,
		MemoryLimitBytes: s.spec.memoryLimitBytes(), LastFailure: s.failure,
	}
	if len(e.Domains) > 0 {
		e.Domain = &e.Domains[0]
	}
	switch {
	case s.paused:
		e.Status = "paused"
	case e.RunningReplicas == 0 && s.desired > 0:
		e.Status = "stopped"
	case e.RunningReplicas < s.desired:
		e.Status = "degraded"
	default:
		e.Status, e.LastFailure = "running", nil
	}
	return e
}

func (c *Controller) serviceLogs(r request) reply {
	tail, err := strconv.Atoi(cmp.Or(r.URL.Query().Get("tail"), "100"))
	if err != nil || tail < 0 {
		return reply{http.StatusBadRequest, "tail must be a whole number"}
	}
	name := r.PathValue("name")
	s := c.services[name]
	if s == nil {
		return reply{http.StatusNotFound, notFound(name)}
	}
	for _, in := range s.instances {
		switch {
		case !in.node.master && in.node.connected:
			k := c.named(in.node, name)
			if k == nil {
				return ok("error reading logs: No such container: orca-" + name)
			}
			return ok(c.log(k, tail))
		case in.node.master && in.running:
			return ok(c.log(in.container, tail))
		}
	}
	return reply{http.StatusServiceUnavailable, "service '" + name + "' has no running instance"}
}

// log returns the last lines that a container has written.
func (c *Controller) log(k *container, tail int) string {
	log, set := c.logs[k.Service]
	if !set && k.ExitCode == 1 {
		log = k.crashLog()
	}
	return lastLines(log, tail)
}

func lastLines(text string, n int) string {
	lines := slices.Collect(strings.Lines(text))
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
