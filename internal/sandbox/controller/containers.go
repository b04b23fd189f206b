package controller

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Fault is a way in which an image fails.
type Fault int

// The faults. Those after TimesOut let the deploy succeed.
const (
	// PullFails fails the deploy, and the old container stays.
	PullFails Fault = iota + 1
	// TimesOut fails the deploy with "did not complete within". The record is
	// saved, and the new container never comes.
	TimesOut
	// Exits ends the container at once, after it has logged its environment.
	Exits
	// ExitsLater does the same after two status replies have shown it running.
	ExitsLater
	// CrashLoops has Docker restart the container once for each status reply,
	// which shows it running.
	CrashLoops
)

// State is Docker's word for what a container is doing.
type State string

// The states.
const (
	Running    State = "running"
	Restarting State = "restarting"
	Exited     State = "exited"
)

// A Container is what really runs, whatever the master believes.
type Container struct {
	Service  string
	Name     string // orca-<service>, or orca-<service>-<i> among several
	Node     string // the hostname
	Image    string
	Env      map[string]string // with secrets filled in
	Mounts   []string
	Network  string
	Volume   string // the name of its Docker volume, if it has one
	State    State
	Restarts int
	Serial   int // no two containers have the same; a later one has a higher
}

type container struct {
	Container
	node  *node
	spec  *spec
	fault Fault
	seen  int // how many status replies have counted it
}

var (
	errNoImage = errors.New("no image, module or build is given")
	errPull    = errors.New("failed to pull image")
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

// Containers returns those of every node, connected or not, by name and node.
func (c *Controller) Containers() []Container {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []Container
	for _, k := range c.containers {
		snapshot := k.Container
		snapshot.Env, snapshot.Mounts = maps.Clone(k.Env), slices.Clone(k.Mounts)
		all = append(all, snapshot)
	}
	slices.SortFunc(all, func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Node, b.Node))
	})
	return all
}

// containersOf returns the containers that a service really has on its node.
func (c *Controller) containersOf(s *service) []*container {
	return slices.DeleteFunc(slices.Clone(c.containers), func(k *container) bool {
		return k.Service != s.spec.Name || k.node != s.node
	})
}

// pull does all that can fail before a container is touched.
func (c *Controller) pull(s *service) error {
	var err error
	var reason string
	switch image := s.spec.image(); {
	case !s.node.connected:
		reason, err = "AgentUnreachable", fmt.Errorf("node %d is %w", s.node.id, errOffline)
	case image == "":
		reason, err = "DeployError", errNoImage
	case c.faults[image] == PullFails:
		reason, err = "ImagePullError", fmt.Errorf("%w %s: manifest unknown", errPull, image)
	case c.faults[image] == TimesOut:
		reason, err = "DeployTimeout", fmt.Errorf("the deploy %w", errTimeout)
	default:
		s.failure = nil
		return nil
	}
	if !s.node.master && (errors.Is(err, errPull) || errors.Is(err, errNoImage)) {
		err = fmt.Errorf("deploy failed on agent %d: %w", s.node.id, err)
	}
	s.failure = newFailure(reason, err.Error())
	return err
}

// replace gives a service new containers, unless the pull fails.
func (c *Controller) replace(s *service, env map[string]string) error {
	if err := c.pull(s); err != nil {
		return err
	}
	c.shrink(s, 0)
	c.grow(s, env)
	return nil
}

// grow starts containers until there are enough. An agent runs only one.
func (c *Controller) grow(s *service, env map[string]string) {
	want := s.desired
	if !s.node.master {
		want = min(want, 1)
	}
	for i := len(s.instances); i < want; i++ {
		c.serial++
		k := &container{node: s.node, spec: s.spec, fault: c.faults[s.spec.image()], Container: Container{
			Service: s.spec.Name, Name: "orca-" + s.spec.Name, Node: s.node.hostname, Image: s.spec.image(),
			Env: env, Mounts: s.spec.Mounts, Network: s.spec.network(), State: Running, Serial: c.serial,
		}}
		if want > 1 {
			k.Name += fmt.Sprint("-", i)
		}
		if s.spec.Volume != nil {
			k.Volume = k.Name + "-data"
		}
		switch k.fault {
		case Exits:
			k.exit(s)
		case CrashLoops:
			k.State = Restarting
		}
		c.containers, s.instances = append(c.containers, k), append(s.instances, k)
	}
}

// shrink removes the dead containers of a service, and all but the first keep
// of the others. On a node that is away they are only forgotten.
func (c *Controller) shrink(s *service, keep int) {
	alive := slices.DeleteFunc(s.instances, func(k *container) bool { return k.State == Exited })
	s.instances = alive[:min(keep, len(alive))]
	if s.node.connected {
		gone := slices.DeleteFunc(c.containersOf(s), func(k *container) bool { return slices.Contains(s.instances, k) })
		c.containers = slices.DeleteFunc(c.containers, func(k *container) bool { return slices.Contains(gone, k) })
	}
}

// madeFrom compares the whole resolved spec, as an agent's fingerprint does.
func (k *container) madeFrom(s *spec, env map[string]string) bool {
	return bytes.Equal(k.spec.record, s.record) && maps.Equal(k.Env, env)
}

// age moves a failing container on by one status reply.
func (k *container) age(s *service) {
	k.seen++
	switch {
	case k.fault == CrashLoops:
		k.Restarts++
	case k.fault == ExitsLater && k.seen == 3:
		k.exit(s)
	}
}

func (k *container) exit(s *service) {
	k.State = Exited
	s.failure = newFailure("Error", k.lastWords())
	s.failure.ExitCode = new(1)
}

// lastWords is the log of a container that prints its secrets as it dies.
func (k *container) lastWords() string {
	var log strings.Builder
	for _, name := range slices.Sorted(maps.Keys(k.Env)) {
		fmt.Fprintf(&log, "config: %s=%s\n", name, k.Env[name])
	}
	return log.String() + "fatal: cannot start\n"
}
