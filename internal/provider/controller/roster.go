package controller

import (
	"context"
	"net/http"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// A stub is a record on the master that has no replicas, and so never a container.
// Stubs do three things that the API has no route for. Each says what it is for
// in place of an image, which is what a person sees in the controller's own status.
//
//   - A keeper, <service>@tls, has the domains of a service on the master. At its
//     start the master loads no certificate for a service whose container still
//     runs, but it does for a record that has none.
//   - A tombstone replaces the record of a pruned service, before v0.3.2. It refers
//     to no secret and no node, and the name can be deployed over it.
//   - A parked record stands for replicas = 0 on an agent, which before v0.3.2 would
//     run one container all the same.
const (
	keeperSuffix   = "@tls" // which no service of a tree can have
	keeperImage    = "(orca keeps its certificates) "
	tombstoneImage = "(removed by orca)"
	parkedImage    = "(orca runs no replica) on "
)

func stub(name, image string) resource.Spec {
	// With any other strategy the controller waits 5 s for requests to drain.
	return resource.Spec{Name: name, Image: image, Replicas: new(resource.Replicas(0)), Deploy: &resource.Deploy{Strategy: canary}}
}

// A roster is the controller's records, by the name of their service.
type roster struct {
	services   map[string]*statusEntry // parked ones too
	keepers    map[string]*statusEntry
	tombstones map[string]*statusEntry
	signposts  map[string]*statusEntry // and their tombstones
}

// paused reports whether a deploy under that name has to be followed by a start.
func (r roster) paused(name string) bool {
	return r.services[name].isPaused() || r.tombstones[name].isPaused()
}

// A statusEntry is all that the controller tells of a service. It describes the
// controller's record, which is not always what the container runs.
type statusEntry struct {
	Name        string          `json:"name"`
	Image       string          `json:"image"`
	Runtime     string          `json:"runtime"`
	Desired     int             `json:"desired_replicas"`
	Running     int             `json:"running_replicas"`
	State       string          `json:"status"` // running, degraded, stopped or paused; from Docker also restarting
	Domain      string          `json:"domain"`
	Domains     []string        `json:"domains"`
	Project     string          `json:"project"`
	DependsOn   []string        `json:"depends_on"`
	Node        string          `json:"node"`
	MemoryLimit resource.Memory `json:"memory_limit_bytes"`
	LastFailure *failure        `json:"last_failure"`

	// parked says that the record has nothing of the spec but its node.
	parked bool
}

const (
	running    = "running"
	restarting = "restarting"
	stopped    = "stopped"
	paused     = "paused"
)

func (s *statusEntry) isPaused() bool { return s != nil && s.State == paused }

type failure struct {
	resource.Failure
	Message string `json:"message"` // may hold lines of the container's log
}

func (c *client) roster(ctx context.Context) (roster, error) {
	answer, _, err := call[struct{ Services []*statusEntry }](ctx, c, http.MethodGet, "/status", nil, "services")
	r := roster{services: map[string]*statusEntry{}, keepers: map[string]*statusEntry{}, tombstones: map[string]*statusEntry{}}
	r.signposts = map[string]*statusEntry{}
	for _, s := range answer.Services {
		if s == nil {
			continue
		}
		if len(s.Domains) == 0 && s.Domain != "" {
			s.Domains = []string{s.Domain}
		}
		if node, parked := strings.CutPrefix(s.Image, parkedImage); parked {
			s.Node, s.Image, s.parked = node, "", true
		}
		covered, isSignpost := strings.CutPrefix(s.Name, signpostPrefix)
		switch kept, isKeeper := strings.CutSuffix(s.Name, keeperSuffix); {
		case isSignpost:
			r.signposts[covered] = s
		case isKeeper:
			r.keepers[kept] = s
		case s.Image == tombstoneImage:
			r.tombstones[s.Name] = s
		default:
			r.services[s.Name] = s
		}
	}
	return r, err
}
