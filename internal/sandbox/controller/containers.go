package controller

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// A Fault is a way in which an image fails.
type Fault int

// The faults. Those after CannotStart let the deploy succeed.
const (
	// PullFails fails the deploy, and the old container stays.
	PullFails Fault = iota + 1
	// TimesOut fails the deploy with "did not complete within", and the new
	// container never comes. From 0.3.2 the record is saved.
	TimesOut
	// CannotStart fails the deploy as a bound port does. The master keeps the old
	// container. An agent has destroyed it, and is left with one that is Created.
	CannotStart
	// Exits ends the container at once, after it has logged its environment.
	Exits
	// ExitsLater does the same after two status replies, or two inspections, have
	// shown it running.
	ExitsLater
	// CrashLoops has Docker restart the container once for each status reply,
	// which shows it running, and for each inspection.
	CrashLoops
	// NeverReady has the container run, and answer on no port.
	NeverReady
)

// State is Docker's word for what a container is doing.
type State string

// The states.
const (
	Created    State = "created"
	Running    State = "running"
	Restarting State = "restarting"
	Exited     State = "exited"
)

// A Container is what really runs, whatever the master believes.
type Container struct {
	ID          string // 64 hex digits
	Service     string
	Name        string // orca-<service>, orca-<service>-<i> among several, or orca-<service>-canary-<i>
	Node        string // the hostname
	Image       string
	Env         map[string]string // with secrets filled in
	Domains     []string
	Routes, Cmd []string
	// Foreign marks one that the controller has not made, and Deaf one that answers nothing.
	Foreign, Deaf bool
	Mounts        []string
	Ports         []Port
	Network       string
	Volume        string // the name of its Docker volume, if it has one
	VolumePath    string // where that is mounted
	State         State
	ExitCode      int
	StartedAt     time.Time
	Restarts      int
	LastCrash     Crash // zero unless Docker.Crash has been called
	MemoryLimit   int64
	Serial        int // no two containers have the same; a later one has a higher
}

type container struct {
	Container
	node  *node
	from  workload
	fault Fault
	gone  bool

	shown, inspected int // how often status and Docker have told of it
}

var (
	errPull    = errors.New("failed to pull image")
	errStart   = errors.New("start container failed: port is already allocated")
	errTimeout = errors.New("did not complete within 600s")
	errOffline = errors.New("not connected via WebSocket")
)

// Break makes containers of an image fail from now on. Those that exist already
// are not affected.
func (c *Controller) Break(image string, how Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults[image] = how
}

// Mend undoes Break. A container that has failed stays so until it is replaced.
func (c *Controller) Mend(image string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.faults, image)
}

// FaultOf returns how an image has been broken, or 0.
func (c *Controller) FaultOf(image string) Fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.faults[image]
}

// Containers returns those of every node, connected or not, by name and node.
func (c *Controller) Containers() []Container {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Container
	for _, k := range c.containers {
		all = append(all, k.snapshot())
	}
	slices.SortFunc(all, func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	return all
}

func (k *container) snapshot() Container {
	s := k.Container
	s.Env, s.Domains, s.Mounts = maps.Clone(k.Env), slices.Clone(k.Domains), slices.Clone(k.Mounts)
	return s
}

// containersOn returns those of a node, the oldest first.
func (c *Controller) containersOn(n *node) []*container {
	return slices.DeleteFunc(slices.Clone(c.containers), func(k *container) bool { return k.node != n })
}

// named returns the container orca-<name> of a node, or nil.
func (c *Controller) named(n *node, name string) *container {
	for _, k := range c.containers {
		if k.node == n && k.Name == "orca-"+name {
			return k
		}
	}
	return nil
}

// pull does all that can fail before a container is touched.
func (c *Controller) pull(n *node, w workload) error {
	spec := resource.Spec{Image: w.image(), PullPolicy: w.PullPolicy}
	if n.images[w.image()] && !spec.AlwaysPulls() && c.faults[w.image()] != TimesOut {
		return nil
	}
	return c.download(n, w.image())
}

func (c *Controller) download(n *node, image string) error {
	switch c.faults[image] {
	case PullFails:
		return fmt.Errorf("%w %s: manifest unknown", errPull, image)
	case TimesOut:
		return fmt.Errorf("the deploy %w", errTimeout)
	}
	n.load(image)
	return nil
}

// run makes the container orca-<name>, in place of any that has the name.
func (c *Controller) run(n *node, name string, w workload) *container {
	c.destroy(c.named(n, name))
	c.serial++
	k := &container{node: n, from: w, fault: c.faults[w.image()], Container: Container{
		ID:      fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, c.serial))),
		Service: w.Name, Name: "orca-" + name, Node: n.hostname, Image: w.image(), Env: w.env, Domains: w.domains(),
		Mounts: w.Mounts, Ports: w.ports(), Network: w.network(), State: Running, StartedAt: c.now(), Serial: c.serial,
	}}
	k.Routes, k.Cmd, k.Deaf = w.Routes, w.Cmd, k.fault == NeverReady
	if limit := w.memoryLimitBytes(); limit != nil {
		k.MemoryLimit = int64(*limit)
	}
	if w.Volume != nil {
		k.Volume, k.VolumePath = k.Name+"-data", w.Volume["path"]
	}
	if c.portIsTaken(n, name, w) || c.barred[n.hostname+" "+k.Volume] {
		k.fault = CannotStart
	}
	switch k.fault {
	case CannotStart:
		k.State, k.ExitCode, k.StartedAt = Created, 128, time.Time{}
	case Exits:
		k.State, k.ExitCode = Exited, 1
	case CrashLoops:
		k.State, k.ExitCode = Restarting, 1
	}
	c.containers = append(c.containers, k)
	return k
}

// destroy removes a container, if there is one. It tells neither master nor agent.
func (c *Controller) destroy(k *container) {
	if k == nil {
		return
	}
	k.gone = true
	c.containers = slices.DeleteFunc(c.containers, func(other *container) bool { return other == k })
	c.changed.Broadcast()
}

// up reports whether the controller would call the container running.
func (k *container) up() bool {
	return k != nil && !k.gone && (k.State == Running || k.State == Restarting)
}

// age moves a failing container on, now that it is looked at for the nth time.
func (c *Controller) age(k *container, nth int) {
	switch {
	case k.State == Restarting:
		k.Restarts++
		k.StartedAt = c.now()
	case k.State == Running && k.fault == ExitsLater && nth >= 3:
		k.State, k.ExitCode = Exited, 1
	}
}

// crashLog is the log of a container that prints its secrets as it dies.
func (k *container) crashLog() string {
	var log strings.Builder
	for _, name := range slices.Sorted(maps.Keys(k.Env)) {
		fmt.Fprintf(&log, "config: %s=%s\n", name, k.Env[name])
	}
	return log.String() + "fatal: cannot start\n"
}
