package controller

import (
	"context"

	"yourplatform.com/orca/internal/resource"
)

// The master starts a canary beside each container, gives it its share of the
// requests, and leaves the rest to its client. A promoted one keeps its name, by
// which a master that restarts would not find it and the next canary would replace
// it. So the canary covers for one more, ordinary replacement, and then goes.

// wantsCanary reports whether the service asks for one, and can run twice.
func (m match) wantsCanary() bool {
	return m.Deploy != nil && m.Deploy.Strategy == canary && m.Volume == nil && m.HostPort == 0 && len(m.ExtraPorts) == 0
}

func (d *delivery) tryCanary(ctx context.Context, attempt int) error {
	d.canaries = true
	if err := d.inTurn(ctx, func(ctx context.Context) error { return d.request(ctx, withAttempt(d.m.spec, attempt)) }); err != nil {
		return err
	}
	d.delivered = true
	if err := d.pass(ctx, func(note string) { d.progress("canary: " + note) }); err != nil {
		return err
	}
	d.canaries = false
	d.progress("promoting the canary")
	return d.inTurn(ctx, func(ctx context.Context) error {
		if err := d.client.promote(ctx, d.name); err != nil {
			return err
		}
		return d.request(ctx, d.rolling(d.next.attempt))
	})
}

// dropCanaries takes the canaries that have failed out of the requests' way.
func (d *delivery) dropCanaries(ctx context.Context) error {
	if d.vm == "" {
		return nil // only one that has exited is seen to fail, and the master's watchdog drops that
	}
	containers, err := d.containersOn(ctx, d.vm, d.name)
	if err != nil {
		return err
	}
	canaries := only(containers, func(c resource.Container) bool { return isCanary(c, d.name) })
	if len(canaries) == 0 || len(canaries) == len(containers) {
		return nil
	}
	if err := d.removeContainers(ctx, canaries); err != nil {
		return err
	}
	// The master notices at a status, and mends its routes at a deploy that changes nothing.
	return d.inTurn(ctx, func(ctx context.Context) error {
		now, err := d.client.roster(ctx)
		if err != nil || now.services[d.name] == nil || len(statusFields(now.services[d.name], d.sent)) > 0 {
			return err
		}
		return d.deployWhenFree(ctx, withAttempt(d.m.spec, d.next.attempt-1), d.progress)
	})
}
