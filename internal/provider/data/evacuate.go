package data

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/storage"
)

// Evacuate comes before a VM's server is replaced. It stops the services whose data is to be kept and
// would go with it, and saves that. If it fails, they run again.
func (p *Provider) Evacuate(ctx context.Context, vm string, progress func(string)) error {
	var takes []storage.Request
	for _, at := range p.run.Options.KeepData {
		if s := p.run.Env.Service(at.Name()); s != nil && s.Node() == vm && len(p.lost(s)) > 0 && !p.movesHere(s) {
			takes = append(takes, storage.Request{
				Service: s.Name, Replicas: s.Count(), Places: p.lost(s), Method: resource.ByFiles, Reason: resource.Carried,
			})
		}
	}
	if len(takes) == 0 {
		return nil
	} else if p.cfg.Repository == nil {
		return resource.Hint(fmt.Errorf("the data of %s would go with the server", takes[0].Service), "Add [backup] to the overlay.")
	}
	repository, err := p.cfg.Repository(ctx)
	if err != nil {
		return err
	}
	on, err := storage.Connect(ctx, p.cfg.Pool, p.run.Env, vm)
	if err != nil {
		return resource.Hint(err, "To do without the data that it has, use --restore instead of --keep-data.")
	}
	for _, op := range []storage.Op{storage.Init, storage.Halt, storage.Take} {
		requests := takes
		if op == storage.Halt {
			requests = slices.Concat(takes, p.otherWriters(vm, takes))
		}
		for _, r := range requests {
			if op == storage.Take {
				progress("saving the data of " + r.Service)
			}
			r.Op, r.Repository = op, repository
			if _, err := on.Do(ctx, r); err != nil {
				_, revival := on.Do(context.WithoutCancel(ctx), storage.Request{Op: storage.Revive, Service: r.Service})
				return errors.Join(fmt.Errorf("the server stays, since the data of %s could not be saved: %w", r.Service, err), revival)
			}
		}
	}
	return nil
}

// otherWriters returns the other services that can write to what is to be saved. What they wrote afterwards would be lost.
func (p *Provider) otherWriters(vm string, takes []storage.Request) (others []storage.Request) {
	var saved []storage.Place
	for _, r := range takes {
		saved = append(saved, r.Places...)
	}
	for i := range p.run.Env.Services {
		if s := &p.run.Env.Services[i]; s.Node() == vm && !p.keeps(s.Name) && overlap(p.placesOf(s), saved) {
			others = append(others, storage.Request{Service: s.Name, Replicas: s.Count()})
		}
	}
	return others
}

// overlap reports whether one of some places is among the others, lies in one, or holds one.
func overlap(some, others []storage.Place) bool {
	for _, a := range some {
		for _, b := range others {
			if resource.IsWithin(a.String(), b.String()) || resource.IsWithin(b.String(), a.String()) {
				return true
			}
		}
	}
	return false
}

func (p *Provider) movesHere(s *resource.Service) bool {
	st := p.steps[s.Name]
	return st != nil && st.move != nil && st.move.VM != s.Node()
}
