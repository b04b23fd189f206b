package data

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/storage"
)

// A step is what is to be done to one service's data, if anything.
type step struct {
	*resource.Service
	site    *site // nil if its VM has not been read
	journal storage.Journal

	fate resource.Fate
	// A step has a move or a snapshot, for some places.
	move     *move
	snapshot *resource.Snapshot
	places   []storage.Place

	// due says that there is a change, and shown has what a plan says of it.
	due   bool
	shown resource.Change
	said  resource.Diff
}

func (st *step) address() resource.Address { return resource.KindData.Address(st.Name) }
func (st *step) owner() resource.Address   { return resource.KindService.Address(st.Name) }

func (st *step) block(err error) {
	why, hint, _ := strings.Cut(err.Error(), "\n")
	st.said.Block(st.owner(), why, hint)
}

func (p *Provider) keeps(service string) bool {
	return slices.Contains(p.run.Options.KeepData, resource.KindService.Address(service))
}

func (p *Provider) decide(ctx context.Context, st *step) {
	p.decideMove(ctx, st)
	if st.journal.Phase == storage.Swapping && !st.due {
		st.due, st.shown.Reason = true, "the exchange of its data was cut off, and is finished"
		st.fate = max(st.fate, resource.Restored)
	}
	if st.fate == resource.Untouched && len(st.said.Obstacles) == 0 {
		p.decideRestore(ctx, st)
		p.checkSharers(st)
	}
}

// Diff returns what Complete has decided.
func (p *Provider) Diff() (d resource.Diff) {
	for _, name := range slices.Sorted(maps.Keys(p.steps)) {
		st := p.steps[name]
		d.Notices, d.Obstacles = append(d.Notices, st.said.Notices...), append(d.Obstacles, st.said.Obstacles...)
		_, known := p.cfg.Services.Presence(name)
		forecast := st.site == nil || !known
		if !st.due || p.run.Facts.Withheld(st.owner()) && !forecast {
			continue
		}
		c := st.shown
		c.Address, c.Action, c.VM, c.Forecast = st.address(), cmp.Or(c.Action, resource.Update), st.Node(), forecast
		if st.snapshot != nil && st.snapshot.Method.Dumps() || st.move != nil && st.move.converts {
			c.Secrets = st.Secrets()
		}
		if st.move != nil {
			// A service that has to wait claims its wiring. So it is not stopped unless it is then sent.
			c.Takes = []resource.Asset{resource.WiringOf(st.move.name)}
		}
		d.Add(c)
	}
	return d
}
