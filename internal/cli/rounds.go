package cli

import (
	"context"
	"errors"
	"slices"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/resource"
)

// maxRounds is more than the longest way: cloud, hosts, the foundation, DNS, the
// hosts' logins, and the rest. Each rebuilt VM can take two more.
const maxRounds = 10

// rounds carries a plan out. Where one system lives on another it goes from the
// bottom up, and plans anew after each layer. It also does after a conflict, unless
// that repeats or the plan was a saved one. confirm is asked again only about
// what the operator has not seen.
func (a *App) rounds(ctx context.Context, s *session, p *plan.Plan, out *outcome, confirm func() error) error {
	for range maxRounds + 2*len(s.run.Env.VMs) {
		part := p
		if s.run.Env.Layered() {
			part = p.NextRound(s.run.Env)
		}
		if err := s.forgetHostKeys(part); err != nil {
			return err
		}
		before, earlier := len(out.Results), out.conflicts
		err := a.carryOut(ctx, s, part, out)
		switch {
		case err != nil && (len(out.conflicts) == 0 || slices.Equal(out.conflicts, earlier) || s.source.Plan != "" || s.run.Stopped()):
			return err
		case err != nil:
			a.log.Printf("\nSomething may have changed since it was read. Planning anew.\n")
			out.Results = apply.With(out.Results, apply.Done)
			part = part.Part(func(c resource.Change) bool { return hasResult(out.Results[before:], c) })
		case len(part.Changes) == len(p.Changes) && len(s.waiting()) == 0 && s.sealed == nil && !s.rebuilds(part):
			return s.finish(ctx)
		case s.run.Stopped():
			return resource.ErrInterrupted
		}

		s.afterRound(part)
		if p, err = s.plan(ctx); err != nil {
			return err
		}
		if err := obstacles(p, true); err != nil {
			return err
		}
		if unseen := out.extend(p, s.postpones); len(unseen.Changes) > 0 {
			a.log.Printf("\nNow that more can be read, there is more to do.\n")
			a.log.Plan(unseen)
			if err := confirm(); err != nil {
				return err
			}
		}
	}
	return errors.New("the environment does not settle: each round finds more to do")
}

func (s *session) finish(ctx context.Context) error {
	return s.each("tidying", func(p resource.Provider) error { return p.Finish(ctx) }, s.systems()...)
}

// postpones reports whether a change may yet come back in a later round.
func (s *session) postpones(c resource.Change) bool {
	return s.unread[c.Address.Kind().System()] || s.sealed != nil && c.Forecast
}

func isRebuild(c resource.Change) bool {
	return c.Address.Kind() == resource.KindVM && (c.Action == resource.Create || c.Action == resource.Replace)
}

// rebuilds reports whether a round leaves a host that has to be looked at again.
func (s *session) rebuilds(part *plan.Plan) bool {
	return s.providers[resource.Hosts] != nil && slices.ContainsFunc(part.Changes, isRebuild)
}

// forgetHostKeys comes before a server is built, so that a run that is killed
// does not leave the next one with a key that has changed.
func (s *session) forgetHostKeys(part *plan.Plan) error {
	for _, c := range part.Changes {
		if s.keys != nil && isRebuild(c) {
			if err := s.keys.Forget(c.VM); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) afterRound(part *plan.Plan) {
	for _, c := range part.Changes {
		if c.Address.Kind() == resource.KindVM || c.Restarts && c.Address.Kind().System() == resource.OpenStack {
			s.restarted(c.VM)
			s.run.Options.Replace = slices.DeleteFunc(slices.Clone(s.run.Options.Replace), func(a resource.Address) bool { return a == c.Address })
		}
	}
	s.vault.retry()
}
