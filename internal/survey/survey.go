// Package survey reads an environment's systems, from the bottom up.
//
// Where an environment hosts some of its own systems, each can be read only when
// what it lives on is up. One that is known not to exist yet is taken to be empty,
// and its changes are a forecast. One that is down is not compared at all. Either
// is read for real after the round that brings it up.
package survey

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/resource"
)

// A Source is a system with its provider, which is nil if the run does not concern it.
type Source struct {
	resource.System
	Provider resource.Provider
}

// A Survey is all that one reading has found. Nothing changes it afterwards.
type Survey struct {
	// Systems is in the order of the sources.
	Systems []Finding
	resource.Found
}

// A Finding is what became of one system.
type Finding struct {
	resource.System
	resource.Gap
	// Diff is empty unless the system is up, or absent.
	Diff resource.Diff
}

// Of returns the finding of the system that has a kind. With no such system it counts as unasked.
func (s *Survey) Of(k resource.Kind) Finding {
	for _, f := range s.Systems {
		if slices.Contains(f.Kinds, k) {
			return f
		}
	}
	return Finding{Gap: resource.Gap{State: resource.Unasked}}
}

// Take reads the sources, which are listed from the bottom up, each as soon as
// those that it lives on have been. It fails if one fails that the run cannot do without.
func Take(ctx context.Context, run *resource.Run, sources []Source) (*Survey, error) {
	run.Facts.Forget()
	r := reading{run: run, sources: sources, findings: make([]Finding, len(sources)), errs: make([]error, len(sources))}
	for _, source := range sources {
		r.systems, r.ended = append(r.systems, source.System), append(r.ended, make(chan struct{}))
	}
	var reads sync.WaitGroup
	for i := range sources {
		reads.Go(func() {
			defer close(r.ended[i])
			r.findings[i].System = sources[i].System
			r.findings[i].Gap, r.errs[i] = r.read(ctx, i)
		})
	}
	reads.Wait()
	if err := r.failure(); err != nil {
		return nil, err
	}
	return r.compare(ctx), nil
}

type reading struct {
	run     *resource.Run
	sources []Source
	systems resource.Systems

	// Each element of these is written once, before its channel in ended is closed.
	ended    []chan struct{}
	findings []Finding
	errs     []error
}

// errBelow is the error of a system that was not read because one below it has failed.
var errBelow = errors.New("a system below it has failed")

// await returns the finding of a system that is listed before the i-th. Any other has none.
func (r *reading) await(i int, name string) (resource.State, error) {
	j := slices.IndexFunc(r.systems[:i], func(s resource.System) bool { return s.Name == name })
	if j < 0 {
		return resource.Unasked, nil
	}
	<-r.ended[j]
	if r.errs[j] != nil {
		return resource.Unreadable, errBelow
	}
	return r.findings[j].State, nil
}

// A footing is how things stand with what a system lives on.
type footing struct {
	state resource.State
	// certain is false if that is only the state of the system which would know.
	certain bool
}

func (r *reading) footingOf(i int) (footing, error) {
	system := r.systems[i]
	for _, name := range append([]string{system.Over}, system.After...) {
		if _, err := r.await(i, name); err != nil {
			return footing{}, err
		}
	}
	worst := footing{resource.Up, true}
	for _, home := range system.On {
		below, err := r.await(i, r.systems.Of(home.Kind()).Name)
		if err != nil {
			return footing{}, err
		}
		switch own := r.run.Facts.State(home); {
		case below == resource.Absent || own == resource.Absent:
			return footing{resource.Absent, true}, nil
		case below == resource.Down || below == resource.Unreadable:
			worst = footing{below, false} // containers run on while their controller is away
		case own != resource.Up:
			worst = footing{own, own == resource.Down}
		}
	}
	return worst, nil
}

func (r *reading) read(ctx context.Context, i int) (resource.Gap, error) {
	source := r.sources[i]
	if source.Provider == nil {
		return resource.Gap{State: resource.Unasked}, nil
	}
	under, err := r.footingOf(i)
	if err != nil {
		return resource.Gap{}, err
	}
	gap := resource.Gap{State: under.state}
	// A teardown leaves nothing behind that still answers.
	if under.state == resource.Up || !under.certain || r.run.Options.Teardown {
		gap, err = r.judge(ctx, source.System, under, source.Provider.Read(ctx))
	}
	if err == nil && gap.State != resource.Up {
		source.Provider.Skip(gap.State)
	}
	return gap, err
}

// judge decides whether the run can go on after a read.
func (r *reading) judge(ctx context.Context, system resource.System, under footing, err error) (resource.Gap, error) {
	if err == nil {
		return resource.Gap{}, nil
	}
	_, silent := errors.AsType[*url.Error](err)
	teardown := r.run.Options.Teardown
	if teardown && silent && len(system.On) > 0 {
		err = resource.Hint(err, "If it is to go with its VM anyway, leave it out: --exclude "+system.Pattern()+".")
	}
	err = blame(system, err)
	switch {
	case ctx.Err() != nil:
	case teardown && under.state == resource.Absent:
		return resource.Gap{State: resource.Absent}, nil
	case teardown, len(system.On) == 0, system.Vital && (under.state == resource.Up || !silent):
	case silent && under.state == resource.Down:
		return resource.Gap{State: resource.Down}, nil
	default:
		return resource.Gap{State: resource.Unreadable, Why: err}, nil
	}
	return resource.Gap{}, err
}

// blame puts the name of a system before each of its errors.
func blame(system resource.System, err error) error {
	var all *multierror.Error
	for _, one := range multierror.Append(nil, multierror.Flatten(err)).Errors {
		all = multierror.Append(all, fmt.Errorf("reading %s: %w", system.Name, one))
	}
	return all
}

func (r *reading) failure() error {
	var all *multierror.Error
	for _, err := range r.errs {
		if !errors.Is(err, errBelow) {
			all = multierror.Append(all, err)
		}
	}
	return all.ErrorOrNil()
}

// compare has each provider that has something to compare do so.
func (r *reading) compare(ctx context.Context) *Survey {
	for i, f := range r.findings {
		if f.State == resource.Up {
			r.sources[i].Provider.Complete(ctx)
		}
	}
	for i, f := range r.findings {
		if f.State == resource.Up || f.State == resource.Absent && !r.run.Options.Teardown {
			r.findings[i].Diff = r.sources[i].Provider.Diff()
		}
	}
	return &Survey{Systems: r.findings, Found: r.run.Facts.Found()}
}
