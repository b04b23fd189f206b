package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/standin"
)

// A restart sends the spec that a service's receipt stands for, with a new attempt
// number. That spec refers to the secret values of its day, so a rotation stays out.
// Where it is not known, a pause and a start make new containers from the controller's
// own record. The controller's redeploy would be shorter, but it prefers a file on the
// master to the record, and on an agent it stops the container before it pulls.

// A Restart is a resource.Provider that gives services new containers, as they were.
// It needs no secret.
type Restart struct {
	*Provider
	Services []string

	// running has the spec of each service that restarts, where that is known.
	running map[string]*resource.Revision
	// unproven has those whose last deploy has failed with a spec that was not healthy before.
	unproven map[string]bool
}

// Read implements resource.Provider.
func (r *Restart) Read(ctx context.Context) (err error) {
	if err := r.survey(ctx); err != nil {
		return err
	}
	r.users, err = r.client.usage(ctx)
	if err != nil {
		return err
	}
	r.hear(ctx)
	r.keysOf, r.running, r.unproven = r.keysByService(), map[string]*resource.Revision{}, map[string]bool{}
	dependents, seen := r.dependents(), map[string]bool{}
	for queue := slices.Clone(r.Services); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !seen[name] && r.services[name] != nil {
			seen[name], queue = true, append(queue, dependents[name]...)
			if err := r.recallSpec(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// recallSpec finds the spec that a service runs: in the ledger, or else in the tree.
func (r *Restart) recallSpec(ctx context.Context, name string) error {
	receipt, ours := r.store.receipt(name)
	if !ours {
		return nil
	}
	if receipt.pending {
		healthy, err := r.cfg.Revisions.LastHealthy(ctx, name)
		if err != nil {
			return err
		}
		r.unproven[name] = healthy != receipt.spec
	}
	revision, err := r.cfg.Revisions.Revision(ctx, receipt.spec)
	if err != nil {
		return err
	}
	// The mount of a file cannot be told without the secrets in it.
	if s := r.run.Env.Service(name); revision == nil && s != nil && len(s.Files) == 0 {
		keyed := *s
		keyed.Spec = withKeys(s.Spec, r.keysOf[name])
		if sent, _ := r.toSend(&keyed); hashesOf(&sent).spec == receipt.spec {
			revision = &resource.Revision{Desired: *s, Sent: sent}
		}
	}
	if revision != nil && len(statusFields(r.services[name], &revision.Sent)) == 0 {
		r.running[name] = revision
	}
	return nil
}

// Diff implements resource.Provider.
func (r *Restart) Diff() resource.Diff {
	var d resource.Diff
	var sent []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(r.Services))) {
		if why, hint := r.obstacle(name); why != "" {
			d.Block(address(name), why, hint)
			continue
		}
		status := r.services[name]
		// Not resource.Restart, which is for what the controller does unasked.
		c := resource.Change{Address: address(name), Action: resource.Update, VM: status.Node, Restarts: true}
		if r.running[name] != nil {
			c.Reason, sent = "it starts again as it is", append(sent, name)
		} else {
			c.Reason = "it is paused and started, since only the controller has the spec that it runs"
		}
		for _, dependency := range status.DependsOn {
			c.After = append(c.After, address(dependency))
		}
		d.Add(c)
	}
	r.addRestarts(&d, sent)
	r.markCovered(&d)
	for i := range d.Changes {
		c := &d.Changes[i]
		if swap := r.volumeSwap(c.Address.Name()); swap != "" {
			c.DataLoss = "" // no flag of restart accepts it
			d.Block(c.Address, swap, "Stop it with Docker, copy the data over, and apply with --allow-destroy "+string(c.Address)+".")
		}
	}
	return d
}

// obstacle says why a service cannot be restarted, and the way forward. Both are empty if it can.
func (r *Restart) obstacle(name string) (why, hint string) {
	env := r.run.Env.Name
	if why, hint := r.outOfReach(name); why != "" {
		return why, hint
	}
	switch status := r.services[name]; {
	case status.State == paused:
		return "it is paused", fmt.Sprintf("`orca start --env %s %s` ends that.", env, name)
	case status.Desired == 0:
		return "it has no replicas", "Give it one in the tree, and apply."
	case r.unproven[name]:
		return "its last deploy did not end healthy, so it is not certain which spec it runs",
			fmt.Sprintf("Apply again, or go back with `orca rollback --env %s %s`.", env, name)
	case r.running[name] == nil && r.leavesRunning(status) && r.witnessOf(status.Node) == "":
		return fmt.Sprintf("only the controller has the spec that it runs, and %s cannot pause it on an agent", r.cluster.Version),
			"Use the ledger or the commit with which it was applied, or add [ssh] to the overlay."
	}
	return "", ""
}

// Apply implements resource.Provider.
func (r *Restart) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	c := changes[0]
	if err := r.store.checkUntouched(ctx, c.Address); err != nil {
		return err
	}
	var err error
	switch name := c.Address.Name(); {
	case c.Action == resource.Restart:
		err = r.gate(name).regateAndUncover(ctx, progress)
	case r.running[name] != nil:
		err = r.deploy(ctx, r.again(name), progress)
	default:
		err = r.pauseAndStart(ctx, r.services[name], progress)
	}
	if err == nil || ctx.Err() != nil || errors.Is(err, resource.ErrInterrupted) {
		return err
	}
	// Its log could show the old values of secrets, which are not known and so cannot be hidden.
	why, _, _ := strings.Cut(err.Error(), "\n")
	return resource.Hint(errors.New(why), fmt.Sprintf("See `orca logs --env %s %s`.", r.run.Env.Name, c.Address.Name()))
}

// again returns the match that has a service sent as it is.
func (r *Restart) again(name string) match {
	service, sent := r.running[name].Desired, r.running[name].Sent
	m := match{Service: &service, spec: sent, status: r.services[name], doubt: "it is to restart", asItRuns: true}
	m.receipt, m.ours = r.store.receipt(name)
	m.want, service.Protect = m.receipt.hashes, m.receipt.protect
	return m
}

func (r *Restart) pauseAndStart(ctx context.Context, status *statusEntry, progress func(string)) error {
	s, c := Switch{Provider: r.Provider}, r.coverOf(status.Name)
	if r.canCover(status.Name) {
		err := c.spread(ctx, func() (standin.StandIn, error) { return c.twin(ctx) }, r.gate(status.Name), progress)
		if errors.Is(err, errNoWay) {
			progress(err.Error())
		} else if err != nil {
			return err
		}
	}
	if err := s.pause(ctx, status, progress); err != nil {
		return fmt.Errorf("it may be left paused: %w", err)
	}
	if err := s.resume(ctx, status, progress); err != nil {
		return fmt.Errorf("it may be left paused: %w", err)
	}
	return r.gate(status.Name).regateAndUncover(ctx, progress)
}

// gate is watchRestart with the probe of the spec that runs, which need not be the tree's.
func (r *Restart) gate(name string) *watch {
	w := r.watchRestart(name)
	w.spec = &resource.Spec{Name: name}
	if revision := r.running[name]; revision != nil {
		w.spec = r.withDomains(&revision.Sent)
	}
	return w
}

// Finish implements resource.Provider.
func (r *Restart) Finish(ctx context.Context) error { return r.store.checkOwn(ctx) }

// Complete implements resource.Provider.
func (*Restart) Complete(context.Context) {}

// Backfill does nothing: what is sent is stored then.
func (*Restart) Backfill(context.Context, func(string) string) error { return nil }
