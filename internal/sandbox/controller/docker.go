package controller

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// Docker is the daemon of one node. What is done through it happens behind the
// controller's back: the master notices at its next status, and an agent at its
// next heartbeat.
//
// A ref is a container's name, or its ID or the first 12 digits of that. The
// methods that take one report whether there is such a container.
type Docker struct {
	c        *Controller
	hostname string
}

// Docker returns the daemon of a node, whether or not that has joined.
func (c *Controller) Docker(node string) Docker { return Docker{c, node} }

// List returns the containers, by name.
func (d Docker) List() []Container {
	return slices.DeleteFunc(d.c.Containers(), func(k Container) bool { return k.Node != d.hostname })
}

// Inspect describes a container, and moves a failing one on by a step.
func (d Docker) Inspect(ref string) (described Container, ok bool) {
	ok = d.with(ref, func(k *container) {
		k.inspected++
		d.c.age(k, k.inspected)
		described = k.snapshot()
	})
	return described, ok
}

// CanPull reports whether a pull of an image would succeed.
func (d Docker) CanPull(image string) bool {
	return !slices.Contains([]Fault{PullFails, TimesOut}, d.c.FaultOf(image))
}

// Crashes reports whether a container of an image would start and then fail.
func (d Docker) Crashes(image string) bool {
	return slices.Contains([]Fault{Exits, ExitsLater, CrashLoops}, d.c.FaultOf(image))
}

// Bar says whether a volume lacks its folder, so that no container starts on it.
func (d Docker) Bar(volume string, barred bool) {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	d.c.barred[d.hostname+" "+volume] = barred
}

// Stop ends a container, and its restarts.
func (d Docker) Stop(ref string) bool { return d.with(ref, d.c.halt) }

// Remove removes a container, running or not.
func (d Docker) Remove(ref string) bool { return d.with(ref, d.c.destroy) }

// Logs returns a container's last lines, or all if tail is negative. Unless
// SetLogs has said otherwise, a container logs its environment.
func (d Docker) Logs(ref string, tail int) (log string, ok bool) {
	if tail < 0 {
		tail = math.MaxInt
	}
	ok = d.with(ref, func(k *container) {
		var set bool
		log, set = d.c.logs[k.Service]
		if set {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(k.Env)) {
			log += fmt.Sprintf("starting with %s=%s\n", name, k.Env[name])
		}
	})
	return lastLines(log, tail), ok
}

func (d Docker) with(ref string, do func(*container)) bool {
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	for _, k := range d.c.containersOn(d.c.node(d.hostname)) {
		if ref == k.Name || ref == k.ID || ref == k.ID[:12] {
			do(k)
			return true
		}
	}
	return false
}

func (c *Controller) halt(k *container) {
	if k.up() {
		k.State = Exited
		c.changed.Broadcast()
	}
}

// Plant starts a container that has the controller's labels and is unknown to it,
// as an interrupted deploy leaves one. Its name is orca-<name>, unless the name
// already starts so.
func (c *Controller) Plant(node, name, image string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	stray := &spec{Name: strings.TrimPrefix(name, "orca-"), containerSpec: containerSpec{Image: &image}}
	c.run(c.machine(node), stray.Name, workload{spec: stray})
}

// Run starts a container of which the controller knows nothing, in place of any of its name.
// It takes the Name, Image, Cmd, Env and Mounts, and publishes ports as extra_ports does.
func (d Docker) Run(k Container, ports ...string) error {
	d.Remove(k.Name)
	d.c.mu.Lock()
	defer d.c.mu.Unlock()
	keys := containerSpec{Image: &k.Image, Cmd: k.Cmd, Mounts: k.Mounts, ExtraPorts: ports, RestartPolicy: new("unless-stopped")}
	n, w := d.c.machine(d.hostname), workload{&spec{Name: k.Name, containerSpec: keys}, k.Env}
	if err := d.c.pull(n, w); err != nil {
		return err
	}
	started := d.c.run(n, k.Name, w)
	if started.Name, started.Foreign = k.Name, true; started.State == Created {
		return errStart
	}
	return nil
}
