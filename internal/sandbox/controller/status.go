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

func newFailure(reason, message string) *failure {
	return &failure{Reason: reason, Message: message, ObservedAt: time.Now().UTC()}
}

// running counts as the master does: a container that Docker is restarting
// runs, and one on an agent that is away does not.
func (s *service) running() int {
	n := 0
	for _, k := range s.instances {
		if k.State != Exited && s.node.connected {
			n++
		}
	}
	return n
}

func (c *Controller) status(r request) reply {
	entries, query := []statusEntry{}, r.URL.Query()
	for _, s := range c.services { // in no order, as on the real one
		if query.Has("project") && s.spec.Project != query.Get("project") {
			continue
		}
		for _, k := range s.instances {
			k.age(s)
		}
		entries = append(entries, s.entry())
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
	actual := c.containersOf(s)
	if s.running() == 0 || len(actual) == 0 {
		return reply{http.StatusServiceUnavailable, "service '" + name + "' has no running instance"}
	}
	log, set := c.logs[name]
	if !set && actual[0].fault == CrashLoops {
		log = actual[0].lastWords()
	}
	lines := slices.Collect(strings.Lines(log))
	return ok(strings.Join(lines[max(0, len(lines)-tail):], ""))
}
