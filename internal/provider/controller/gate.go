package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/standin"
)

// A service passes its gate once it has been healthy for the whole settle time. A
// deploy's 200 proves little: it is also the answer for a container that starts
// and exits at once. With a witness, healthy means that Docker runs its containers
// and does not restart them, and that they answer their probe. Without one it means
// that status says "running".

// How often Docker may restart a container before it has been up. It waits 0.1 s,
// and twice as long each time.
const (
	restartsAfterDeploy = 2
	// After a boot nothing has waited for its database.
	restartsAfterBoot = 8
)

// A watch is the state of one gate.
type watch struct {
	*Provider
	name, pin string
	vm        string // the witness, or ""
	replicas  int
	// spec has the probe, if that is known. Status must show sent, if that is set.
	spec, sent *resource.Spec
	// booting allows for containers that are yet to be started.
	booting bool
	// canaries has the canaries judged, and not the containers that they stand beside.
	canaries bool
	// trial has its stand-in judged, of which the controller knows nothing.
	trial bool
	// answers says that the gate is the whole of what is left of a change.
	answers bool

	settle, timeout time.Duration

	// old has the containers from before the deploy. The others have Docker's restart
	// count of each container, at the start and at the last look.
	old                 map[string]bool
	restarts, lastCount map[string]int

	start, since time.Time // of the gate, and of being healthy without a break
	reports      []time.Time
	wasUp        bool
	lastWords    string
}

// watchDeploy returns the gate for a spec that is about to be sent.
func (p *Provider) watchDeploy(spec *resource.Spec) *watch {
	w := &watch{Provider: p, name: spec.Name, pin: spec.Node(), replicas: spec.Count(), spec: p.withDomains(spec), sent: spec}
	w.settle, w.timeout = p.run.Env.Controller.Settle, p.run.Env.Controller.Timeout
	w.restarts, w.lastCount = map[string]int{}, map[string]int{}
	if spec.Runtime != wasm {
		w.vm = p.witnessOf(w.pin)
	}
	return w
}

// watchRestart returns the gate for a service that starts again as it was.
func (p *Provider) watchRestart(name string) *watch {
	status, s := p.services[name], p.run.Env.Service(name)
	known := &resource.Spec{Name: name, Runtime: status.Runtime, Placement: &resource.Placement{Node: status.Node}}
	if s != nil && s.Node() == status.Node {
		known = &s.Spec
	}
	w := p.watchDeploy(known)
	w.sent = nil
	return w
}

// pass returns once the service has passed, or with the reason why it has not.
func (w *watch) pass(ctx context.Context, progress func(string)) error {
	w.start, w.since = time.Now(), time.Time{}
	err := w.poll(ctx, w.timeout, func() (string, error) {
		waitingFor, err := w.look(ctx)
		if w.answers && !w.since.IsZero() && (w.vm != "" || w.wasUp) {
			resource.Answered(ctx)
		}
		return waitingFor, err
	}, progress)
	if !w.trial {
		w.gated.Store(w.name, err == nil)
	}
	return err
}

func (w *watch) look(ctx context.Context) (waitingFor string, err error) {
	if w.trial {
		asked := time.Now()
		waitingFor, err := w.askDocker(ctx)
		return w.verdict(waitingFor, err, asked, true)
	}
	now, asked, err := w.lookout.roster(ctx, w.client)
	if err != nil {
		return "", err
	}
	status := now.services[w.name]
	if status == nil {
		return "", errors.New("the controller does not list it")
	}
	if w.sent == nil {
		w.replicas = status.Desired
	} else if fields := statusFields(status, w.sent); len(fields) > 0 {
		return "", fmt.Errorf("the controller has %s %q, although it was sent %q", fields[0].Name, *fields[0].Old, *fields[0].New)
	}
	if status.LastFailure != nil {
		w.lastWords = status.LastFailure.Message
	}
	if w.vm != "" {
		waitingFor, err = w.askDocker(ctx)
	}
	current := true
	// Of its own containers the master knows as much as Docker, and routes only to those that it counts.
	if onMaster := w.cluster.onMaster(w.pin); err == nil && waitingFor == "" && (w.vm == "" || onMaster) {
		if !onMaster && w.replicas > 0 {
			current, err = w.hasReportedTwice(ctx)
			if err != nil {
				return "", err
			}
		}
		waitingFor, err = w.askStatus(status, current)
	}
	return w.verdict(waitingFor, err, asked, current)
}

// verdict returns what a look that began at some time leaves to wait for.
func (w *watch) verdict(waitingFor string, err error, asked time.Time, current bool) (string, error) {
	switch {
	case err != nil || waitingFor != "":
		w.since = time.Time{}
		return waitingFor, err
	case w.since.IsZero():
		w.since = time.Now()
	case asked.Sub(w.since) < w.settle:
	case current:
		return "", nil
	default:
		return "its agent to report", nil
	}
	return fmt.Sprintf("it to stay up for %s", w.settle), nil
}

// askStatus judges by the controller's word. One that is not current proves nothing.
func (w *watch) askStatus(status *statusEntry, current bool) (waitingFor string, err error) {
	mayYetStart := w.booting && (status.LastFailure == nil || w.vm != "")
	switch {
	case w.canaries && w.vm == "" && status.Running < 2*w.replicas:
		return "", errors.New("its canary does not run")
	case status.State == running:
		w.wasUp = w.wasUp || len(w.reports) != 1 // until a report has come, that is only the master's hope
		return "", nil
	case mayYetStart || !current:
		return "it to run; it is " + status.describe(), nil
	case w.wasUp:
		return "", errors.New("it started, and is now " + status.describe())
	}
	return "", errors.New("it is " + status.describe())
}

// hasReportedTwice reports whether the agent had sent two heartbeats since the first
// call. Before the first, status says "running" of any container that was sent; and the
// first may have been made during the swap, and then says "stopped" of a healthy one.
func (w *watch) hasReportedTwice(ctx context.Context) (bool, error) {
	if len(w.reports) > 2 {
		return true, nil
	}
	c, err := w.client.cluster(ctx)
	if err != nil {
		return false, err
	}
	if why, _ := c.unready(w.pin); why != "" {
		return false, errors.New(why)
	}
	if last := c.heartbeat(w.pin); !slices.ContainsFunc(w.reports, last.Equal) {
		w.reports = append(w.reports, last)
	}
	return false, nil
}

func (w *watch) askDocker(ctx context.Context) (waitingFor string, err error) {
	containers, err := w.judged(ctx)
	if errors.Is(err, resource.ErrNoDocker) && w.booting {
		return "Docker to start", nil
	} else if err != nil {
		return "", err
	}
	if err := w.crashLoop(containers); err != nil {
		return "", err
	}
	why, final := w.unready(ctx, containers)
	switch {
	case why == "":
		return "", nil
	case w.booting:
	case !w.since.IsZero():
		return "", errors.New("it was up, and now " + why)
	case final:
		return "", errors.New(why)
	}
	return "it to answer; " + why, nil
}

// judged returns the containers that the gate is about.
func (w *watch) judged(ctx context.Context) ([]resource.Container, error) {
	if name := standin.Container(w.name); w.trial {
		containers, err := w.cfg.Hosts.Containers(ctx, w.vm, name)
		return only(containers, func(c resource.Container) bool { return c.Name == name }), err
	}
	containers, err := w.containersOn(ctx, w.vm, w.name)
	if w.canaries {
		return only(containers, func(c resource.Container) bool { return isCanary(c, w.name) }), err
	}
	serving, _ := sortOut(containers, w.name, w.vm, w.replicas)
	return serving, err
}

// unready says why the containers do not count as up, and whether waiting is of no use.
func (w *watch) unready(ctx context.Context, containers []resource.Container) (why string, final bool) {
	if len(containers) == 0 && w.replicas > 0 {
		return "Docker has no container for it", true
	}
	for _, c := range containers {
		switch {
		case c.State == restarting:
			return "its container is restarting", false
		case !c.Runs():
			return fmt.Sprintf("its container is %s (%s)", c.State, failureOf(c)), true
		}
		if why := w.cfg.Hosts.Probe(ctx, w.spec, c); why != "" {
			return why, false
		}
	}
	return "", false
}

// crashLoop returns the error for a container that Docker has restarted too often.
func (w *watch) crashLoop(containers []resource.Container) error {
	for _, c := range containers {
		from, seen := w.restarts[c.ID]
		if !seen && w.sent == nil { // nothing tells how old it is
			from = c.Restarts
		}
		w.restarts[c.ID] = from
		allowed := restartsAfterDeploy
		if w.booting {
			allowed = restartsAfterBoot
		}
		if c.Restarts-from > allowed || !w.booting && !w.since.IsZero() && c.Restarts > w.lastCount[c.ID] {
			return fmt.Errorf("it is in a crash loop: Docker's restart count has gone from %d to %d", from, c.Restarts)
		}
		if c.Restarts > w.lastCount[c.ID] {
			w.since = time.Time{}
		}
		w.lastCount[c.ID] = c.Restarts
	}
	return nil
}

// withLog adds the service's last lines to the error of its gate.
func (w *watch) withLog(ctx context.Context, err error) error {
	// A log can be shown only once the secrets that it may hold are known.
	s := w.run.Env.Service(w.name)
	if s == nil || ctx.Err() != nil {
		return err
	} else if unknown := w.cfg.Secrets.Fetch(ctx, s.Secrets()); unknown != nil {
		return err
	}
	if lines := cmp.Or(w.dockerLog(ctx), w.lastWords); lines != "" {
		return fmt.Errorf("%w\n%s", err, lines)
	}
	return err
}

// dockerLog returns the last lines of the container that has fared worst, or "".
func (w *watch) dockerLog(ctx context.Context) string {
	if w.vm == "" {
		return ""
	}
	containers, _ := w.judged(ctx)
	// An old one could show the old values of secrets, which are not known.
	containers = only(containers, func(c resource.Container) bool { return !w.old[c.ID] })
	if len(containers) == 0 {
		return ""
	}
	worst := slices.MaxFunc(containers, func(a, b resource.Container) int { return a.Restarts - b.Restarts })
	log, err := w.cfg.Hosts.Logs(ctx, worst, 20, false)
	if err != nil {
		return ""
	}
	defer log.Close()
	text, _ := io.ReadAll(log)
	return strings.TrimRight(string(text), "\n")
}

// awaitServices returns once the services that went down with VMs, or with their
// controller, are healthy again. Those that this run is about to send have a gate of their own.
func (p *Provider) awaitServices(ctx context.Context, vms ...string) error {
	var gates errgroup.Group
	for _, s := range p.wanted() {
		if slices.Contains(vms, s.Node()) && !p.compare(s).sends() {
			gates.Go(func() error {
				w := p.watchRestart(s.Name)
				w.booting = true
				if err := w.regate(ctx, func(string) {}); err != nil {
					return fmt.Errorf("%s has not come back: %w", address(s.Name), err)
				}
				return nil
			})
		}
	}
	return gates.Wait()
}

// regate is the gate of a service that has restarted without being sent. If it
// fails, its receipt says so, since status may go on calling it running.
func (w *watch) regate(ctx context.Context, progress func(string)) error {
	err := w.pass(ctx, progress)
	if err == nil {
		return nil
	}
	err = w.withLog(ctx, err)
	if r, ours := w.store.receipt(w.name); ours && ctx.Err() == nil {
		r.pending = true
		return errors.Join(err, w.store.record(ctx, r))
	}
	return err
}
