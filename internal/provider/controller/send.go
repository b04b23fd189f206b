package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

const (
	canary = "canary"
	wasm   = "wasm"
)

// A delivery is the sending of one service, between two receipts. Whatever goes
// wrong in between leaves the pending one, and the next apply sends it again.
type delivery struct {
	*watch
	m        match
	progress func(string)
	// next is the receipt that the service is to have once it is healthy.
	next receipt
	// begun says that the pending receipt is written, and delivered that the controller has taken the spec.
	begun, delivered bool
	// covered says that a stand-in has its requests.
	covered bool
	// readiness, if set, is sent in place of the spec's.
	readiness *resource.Probe
}

func (p *Provider) deploy(ctx context.Context, m match, progress func(string)) error {
	if err := p.awaitNode(ctx, m.spec.Node(), false, progress); err != nil {
		return err
	}
	if p.cfg.Hosts != nil {
		if err := p.cfg.Hosts.MakeNetworks(ctx, &m.spec); err != nil {
			return err
		}
	}
	if err := p.cfg.Revisions.PutRevision(ctx, m.want.spec, &resource.Revision{Desired: *m.Service, Sent: m.spec}); err != nil {
		return err
	}
	d := &delivery{watch: p.watchDeploy(&m.spec), m: m, progress: progress}
	if err := d.coverOwn(ctx); err != nil {
		return err
	}
	d.covered = p.coverOf(m.Name).serves()
	release := d.coverDependents(ctx)
	err := d.prepare(ctx)
	if err == nil {
		err = d.send(ctx)
	}
	release()
	if err == nil {
		d.delivered, d.answers = true, !m.undoes
		err = d.pass(ctx, progress)
	}
	if err != nil {
		return d.explain(ctx, err)
	}
	if err := p.sweep(ctx, m.Name, m.Node(), m.Count()); err != nil {
		return err
	}
	if err := p.store.record(ctx, d.next); err != nil {
		return err
	}
	return p.coverOf(m.Name).fold(ctx, progress)
}

// prepare notes the containers that are there, and clears away those that would be in the way.
func (d *delivery) prepare(ctx context.Context) error {
	if d.vm == "" {
		return nil
	}
	containers, err := d.containersOn(ctx, d.vm, d.name)
	if err != nil {
		return err
	}
	d.old = map[string]bool{}
	for _, c := range containers {
		d.old[c.ID], d.restarts[c.ID], d.lastCount[c.ID] = true, c.Restarts, c.Restarts
	}
	d.readiness = d.promptReadiness(ctx, containers)
	switch {
	case d.m.outdates && len(containers) > 0:
		return d.cfg.Hosts.MarkOutdated(ctx, containers[0])
	case d.m.status == nil || !d.m.restarts():
		return nil
	case !d.cluster.onMaster(d.pin):
		return d.releaseAgent(ctx, containers)
	}
	// With a canary left from before, the master would scale down, and keep the canary.
	_, strays := sortOut(containers, d.name, d.vm, d.m.status.Desired)
	if len(strays) == 0 {
		return nil
	}
	if err := d.removeContainers(ctx, strays); err != nil {
		return err
	}
	now, err := d.client.roster(ctx)
	d.m.status = cmp.Or(now.services[d.name], d.m.status)
	return err
}

// promptReadiness returns a probe that spares the master its pause of 2 or 5 s before the first try, or nil. It
// only goes into the record, and is in no hash. The master takes any answer for a service that names no probe,
// and waits 15 s for a good one otherwise. So that gets one only if the version which runs would pass it.
func (d *delivery) promptReadiness(ctx context.Context, old []resource.Container) *resource.Probe {
	spec := &d.m.spec
	probe := *cmp.Or(spec.Readiness, &resource.Probe{Path: spec.Health})
	if !d.cluster.onMaster(d.pin) || spec.Port == 0 || probe.InitialDelaySecs != nil {
		return nil
	}
	probe.InitialDelaySecs = new(0)
	if probe.Path != "" {
		return &probe
	}
	probe.Path = "/"
	probed := &resource.Spec{Port: spec.Port, Readiness: &probe}
	if len(old) > 0 && len(spec.Hostnames()) > 0 && d.cfg.Hosts.Probe(ctx, probed, old[0]) == "" {
		return &probe
	}
	return nil
}

// releaseAgent stops a container that keeps crashing after a failed deploy. For two
// minutes its agent waits for that to get ready, and takes no other deploy of it.
func (d *delivery) releaseAgent(ctx context.Context, containers []resource.Container) error {
	for _, c := range containers {
		crashes := c.State == restarting || c.Restarts > restartsAfterDeploy && d.cfg.Hosts.Probe(ctx, d.spec, c) != ""
		if !d.m.receipt.pending || !crashes {
			continue
		}
		if err := d.cfg.Hosts.Stop(ctx, c); err != nil {
			return err
		}
		// The agent looks twice a second. Its late answer would pass for that to the next deploy.
		return transport.Sleep(ctx, cmp.Or(d.cfg.Pace, 1500*time.Millisecond))
	}
	return nil
}

// send has the controller take the spec.
//
// The controller does nothing for a spec that equals its record, and after a failed
// deploy to an agent it does: the record is changed, the container not. A new
// attempt number makes the spec differ, for this request or for a second.
func (d *delivery) send(ctx context.Context) error {
	m, attempt := d.m, d.m.receipt.attempt
	if m.doubt != "" || m.receipt.pending {
		attempt++
	}
	d.next = receipt{service: m.Name, hashes: m.want, attempt: attempt, protect: m.Protect}

	var err error
	switch replaces := m.restarts() && d.cluster.onMaster(d.pin) && d.cluster.onMaster(m.status.Node); {
	case m.Count() == 0 && !d.cluster.onMaster(d.pin) && !d.cluster.atLeast(removeVersion):
		err = d.inTurn(ctx, func(ctx context.Context) error { return d.request(ctx, stub(m.Name, parkedImage+d.pin)) })
	case replaces && m.needsCleanSlate():
		d.next.attempt++
		err = d.inTurn(ctx, d.pauseAndReplace)
	case replaces && m.status.Running > 0 && m.Count() > 0 && m.status.Running != m.Count():
		// While the number of containers is not the one asked for, the master only
		// adds or removes some, and records the rest as done.
		d.next.attempt = m.receipt.attempt + 1
		err = d.inTurn(ctx, func(ctx context.Context) error {
			return d.request(ctx, d.rolling(m.receipt.attempt), d.rolling(d.next.attempt))
		})
	case replaces && m.status.Running > 0 && m.Count() > 0 && m.wantsCanary():
		d.next.attempt++
		err = d.tryCanary(ctx, attempt)
	default:
		err = d.inTurn(ctx, func(ctx context.Context) error { return d.request(ctx, d.rolling(attempt)) })
	}
	return err
}

// inTurn makes requests while no other service does, under the pending receipt.
func (d *delivery) inTurn(ctx context.Context, requests func(context.Context) error) error {
	m := d.m
	d.deploying.Lock()
	defer d.deploying.Unlock()
	if !d.begun {
		if d.run.Stopped() && !m.undoes && !d.covered {
			return resource.ErrInterrupted
		}
		pending := d.next
		pending.pending, pending.protect = true, m.Protect || m.receipt.protect
		if m.ours && m.receipt.data != noData {
			pending.data = m.receipt.data // until the move is known to have happened
		}
		if err := d.store.record(ctx, pending); err != nil {
			return err
		}
		d.begun = true
	}
	ctx = transport.WithTimeout(ctx, d.run.Env.Controller.Timeout)
	if err := requests(ctx); err != nil {
		return err
	}
	// A deploy starts a paused service's containers, but leaves it marked as paused.
	if m.paused {
		if err := d.client.start(ctx, d.name); err != nil {
			return err
		}
	}
	if !m.keeperIsDue {
		return nil
	}
	d.m.keeperIsDue = false
	return d.keep(ctx, &m.spec, d.progress)
}

// rolling returns the spec as one request sends it, which starts no canary.
func (d *delivery) rolling(attempt int) resource.Spec {
	spec := withAttempt(d.m.spec, attempt)
	spec.Readiness = cmp.Or(d.readiness, spec.Readiness)
	if spec.Deploy != nil && spec.Deploy.Strategy == canary && d.cluster.onMaster(d.pin) {
		spec.Deploy = nil
	}
	return spec
}

func withAttempt(spec resource.Spec, attempt int) resource.Spec {
	if attempt > 0 {
		env := map[string]resource.Text{resource.AttemptVariable: resource.Text(strconv.Itoa(attempt))}
		maps.Copy(env, spec.Env)
		spec.Env = env
	}
	return spec
}

// pauseAndReplace replaces a service on the master from a clean slate.
func (d *delivery) pauseAndReplace(ctx context.Context) error {
	// The pull, which may be slow or fail, comes while the old version serves.
	if status := d.m.status; status.Image != d.m.Image && status.Running == d.m.Count() {
		pull := d.rolling(d.next.attempt - 1)
		pull.Domain, pull.Domains = "", status.Domains
		if err := d.request(ctx, pull); err != nil {
			return err
		}
	}
	if err := d.client.stop(ctx, d.name); err != nil {
		return err
	}
	// After a deploy that has failed, the start brings the old version back.
	err := d.request(ctx, d.rolling(d.next.attempt))
	return cmp.Or(err, d.client.start(ctx, d.name))
}

// request sends specs one after the other. The controller answers only when a new
// container is ready, or after up to two minutes, so Docker is watched meanwhile.
// Hanging up on a crash loop also spares the dependents their restart.
func (d *delivery) request(ctx context.Context, specs ...resource.Spec) error {
	ctx, hangUp := context.WithCancel(ctx)
	verdict := make(chan error, 1)
	go func() {
		defer hangUp()
		verdict <- d.awaitCrashLoop(ctx)
	}()
	var err error
	for _, spec := range specs {
		if err == nil {
			err = d.deployWhenFree(ctx, spec, d.progress)
		}
	}
	hangUp()
	return cmp.Or(<-verdict, err)
}

// awaitCrashLoop returns the error for a new container that keeps crashing, or nil when the context ends.
func (d *delivery) awaitCrashLoop(ctx context.Context) error {
	if d.vm == "" {
		<-ctx.Done()
	}
	for transport.Sleep(ctx, cmp.Or(10*d.cfg.Pace, time.Second)) == nil {
		containers, _ := d.containersOn(ctx, d.vm, d.name) // the gate reports what cannot be read
		if err := d.crashLoop(only(containers, func(c resource.Container) bool { return !d.old[c.ID] })); err != nil {
			d.delivered = true
			return err
		}
	}
	return nil
}

// deployWhenFree sends a spec again for as long as the controller passes it over.
func (p *Provider) deployWhenFree(ctx context.Context, spec resource.Spec, progress func(string)) error {
	return p.poll(ctx, p.run.Env.Controller.Timeout, func() (string, error) {
		if err := p.client.deploy(ctx, spec); !errors.Is(err, errBusy) {
			return "", err
		}
		return "the controller to finish another operation on it", nil
	}, progress)
}

// explain adds to a failure what has become of the old version, and the new one's log.
func (d *delivery) explain(ctx context.Context, err error) error {
	if !d.begun || ctx.Err() != nil {
		return err
	}
	d.gated.Store(d.name, false)
	if d.covered {
		err = fmt.Errorf("%w; its stand-in serves until an apply succeeds", err)
	} else if status := d.m.status; status != nil && status.Running > 0 && d.m.restarts() {
		err = fmt.Errorf("%w; %s", err, d.fateOfOld(ctx, err))
	}
	if d.delivered {
		err = d.withLog(ctx, err)
	}
	if d.canaries {
		return errors.Join(err, d.dropCanaries(ctx))
	}
	return err
}

func (d *delivery) fateOfOld(ctx context.Context, cause error) string {
	const (
		serves  = "the old version still serves"
		gone    = "the old version no longer serves"
		unknown = "whether the old version still serves is not known"
	)
	if d.vm != "" && d.cluster.sameNode(d.m.status.Node, d.pin) {
		containers, err := d.containersOn(ctx, d.vm, d.name)
		switch {
		case err != nil:
			return unknown
		case slices.ContainsFunc(containers, func(c resource.Container) bool { return c.Runs() && (d.old[c.ID] || d.revived(c)) }):
			return serves
		}
		return gone
	}
	refusal, refused := errors.AsType[deployError](cause)
	switch {
	case d.canaries:
		return serves
	case d.delivered, refused && !d.cluster.sameNode(d.m.status.Node, d.pin):
		return gone
	case !refused, refusal.has("did not complete within"):
		return unknown
	case d.cluster.onMaster(d.pin), refusal.has("pull"), !refusal.has("deploy failed on agent"):
		return serves
	}
	return gone // an agent removes the old container before it starts the new one
}

// revived reports whether a container is the old version, made anew after a pause.
func (d *delivery) revived(c resource.Container) bool {
	return !d.delivered && c.Image == d.m.status.Image && slices.Equal(c.Domains, d.m.status.Domains) && d.m.needsCleanSlate()
}
