package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/storage"
)

// A service that is about to start on nothing gets its newest snapshot: with --restore, or
// if that is the one which --keep-data has taken of a server before it was rebuilt.

// placesOf returns all that hold a service's data, whether or not a backup takes them.
func (p *Provider) placesOf(s *resource.Service) []storage.Place {
	mounts := p.run.Env.DataMounts(s)
	if s.Saving != nil {
		mounts = slices.Compact(slices.Sorted(slices.Values(append(mounts, s.Saving.Mounts...))))
	}
	return storage.PlacesOf(&s.Spec, mounts)
}

// inspect returns whether a service runs, and those of the places that have nothing in them.
func (s *site) inspect(
	ctx context.Context, service *resource.Service, places []storage.Place,
) (runs bool, empty []storage.Place, err error) {
	lines, err := s.Do(ctx, storage.Request{Op: storage.Inspect, Service: service.Name, Replicas: service.Count(), Places: places})
	if err != nil || len(lines) != 1+len(places) {
		return false, nil, cmp.Or(err, fmt.Errorf("%s gave %q for the state of the data", s.Name, lines))
	}
	for i, place := range places {
		if lines[1+i] == "empty" {
			empty = append(empty, place)
		}
	}
	return lines[0] == "running", empty, nil
}

// lost returns the places that the next server of a service's VM will not have.
func (p *Provider) lost(s *resource.Service) []storage.Place {
	vm := p.run.Env.VM(s.Node())
	return slices.DeleteFunc(p.placesOf(s), func(place storage.Place) bool { return p.run.Facts.KeepsDisks(vm.Name) && place.Outlives(vm) })
}

// emptyPlaces returns those on which a service would start with nothing.
func (p *Provider) emptyPlaces(ctx context.Context, st *step) ([]storage.Place, error) {
	present, _ := p.cfg.Services.Presence(st.Name)
	switch places := p.placesOf(st.Service); {
	case st.isReserved():
		return st.journal.Swap.Places, nil
	case p.run.Facts.Missed(st.Node()).State == resource.Absent:
		return p.lost(st.Service), nil
	case st.site == nil || len(places) == 0 || p.cfg.Repository == nil || present != nil && present.Runs && present.VM == st.Node():
		return nil, nil
	default:
		runs, empty, err := st.site.inspect(ctx, st.Service, places)
		if runs {
			return nil, nil
		}
		return empty, err
	}
}

func (st *step) isReserved() bool { return st.journal.Phase == storage.Wanted && !st.journal.Moves }

func (p *Provider) decideRestore(ctx context.Context, st *step) {
	empty, err := p.emptyPlaces(ctx, st)
	evacuates, asked := st.site == nil && p.keeps(st.Name), p.run.Options.Restore || st.isReserved()
	switch {
	case err == nil && len(empty) == 0:
		return
	case p.cfg.Repository == nil && (evacuates || asked):
		st.block(resource.Hint(fmt.Errorf("%s has to come from a bucket, and there is none", empty[0]), "Add [backup] to the overlay."))
		return
	case p.cfg.Repository == nil:
		return
	}
	var all storage.Snapshots
	if err == nil {
		all, err = p.snapshots()
	}
	missed := slices.DeleteFunc(storage.BackedUp(st.Service), func(place storage.Place) bool { return !slices.Contains(empty, place) })
	newest := all.NewestWith(st.Service, nil, time.Time{})
	// What a rebuild has just saved goes before an older backup, even one that has more.
	if whole := all.NewestWith(st.Service, missed, time.Time{}); whole != nil && asked && !p.keeps(st.Name) {
		newest = whole
	}
	if newest != nil && !evacuates && (asked || newest.Reason == resource.Carried) {
		for _, place := range storage.NotIn(newest, missed) {
			st.said.Noticef(st.owner(), "it starts with an empty %s, since %s", place, hasOnly(newest))
		}
	}
	switch {
	case err != nil && (asked || evacuates):
		st.block(err)
	case err != nil:
		why, _, _ := strings.Cut(err.Error(), "\n")
		st.said.Noticef(st.owner(), "it may start without data of which there is a snapshot: %s", why)
	case evacuates:
		st.fate, st.due = resource.Restored, true
		st.shown.Reason = "it is stopped and saved before its server goes, and restored on the new one"
	case len(all) == 0 && p.run.Options.Restore && !st.isReserved() && len(missed) > 0:
		st.block(resource.Hint(fmt.Errorf("%s has no snapshot at all", p.run.Env.Backups.URL),
			"Check url in [backup], and the cluster's name. To start empty, leave out --restore."))
	case newest != nil && len(storage.In(newest, empty)) > 0:
		p.planRestore(st, newest, storage.In(newest, empty), asked)
	case st.isReserved():
		st.block(resource.Hint(errors.New("it waits for a snapshot that the bucket no longer has"), fmt.Sprintf(
			"To start it empty, remove %s/%s and its empty volume on %s.", storage.Journals, st.Name, st.Node())))
	case asked && st.Saving != nil && st.Saving.Method != resource.NoBackup && newest == nil:
		st.said.Noticef(st.owner(), "it has no snapshot, and starts empty")
	}
}

// checkSharers keeps a service from writing to a folder that is yet to be restored for another, which the run leaves out.
func (p *Provider) checkSharers(st *step) {
	if !p.run.Options.Restore {
		return
	}
	for _, other := range p.run.Env.BackedUp() {
		present, _ := p.cfg.Services.Presence(other.Name)
		leftOut := !p.run.Options.Covers(resource.KindService.Address(other.Name)) && (present == nil || !present.Runs)
		if leftOut && other.Node() == st.Node() && overlap(p.placesOf(st.Service), storage.BackedUp(other)) {
			problem := fmt.Errorf("it would write to a folder that is restored with %s, which this run leaves out", other.Name)
			st.block(resource.Hint(problem, "Select that too."))
		}
	}
}

func (p *Provider) planRestore(st *step, snapshot *resource.Snapshot, places []storage.Place, asked bool) {
	if !asked && snapshot.Reason != resource.Carried {
		if snapshot.Bytes > 0 && p.keeps(st.Name) {
			st.block(resource.Hint(fmt.Errorf("there is no data to keep: %s on %s is empty", places[0], st.Node()),
				"To have "+storage.Describe(snapshot)+", use --restore instead of --keep-data."))
		} else if snapshot.Bytes > 0 {
			st.said.Noticef(st.owner(), "it starts with an empty %s, although there is %s. To have that, add --restore",
				places[0], storage.Describe(snapshot))
		}
		return
	}
	st.fate, st.due, st.snapshot, st.places = resource.Restored, true, snapshot, places
	st.shown.Action, st.shown.Fields = resource.Create, []resource.Field{resource.Added("from", describe(snapshot))}
	if _, err := p.fetching(st.Service, snapshot, places, nil); p.unlessWithheld(st, err) != nil {
		st.block(err)
	}
}

func describe(snapshot *resource.Snapshot) string {
	return storage.Describe(snapshot) + ", " + resource.Memory(snapshot.Bytes).Rounded()
}

func hasOnly(snapshot *resource.Snapshot) string {
	return storage.Describe(snapshot) + " has only " + strings.Join(snapshot.Paths, ", ")
}

// fetching returns the request that makes a snapshot ready, or why it does not fit the service. It does no I/O.
func (p *Provider) fetching(
	s *resource.Service, snapshot *resource.Snapshot, places []storage.Place, from *storage.Repository,
) (r storage.Request, err error) {
	r = storage.Request{Op: storage.Fetch, Service: s.Name, Places: places, Method: resource.ByFiles, Snapshot: snapshot, Repository: from}
	if !slices.ContainsFunc(places, func(place storage.Place) bool { return place.Saved == storage.SavedVolume }) {
		return r, nil
	}
	if was, now := versions(snapshot.Image, s.Image); !snapshot.Method.Dumps() && was != now {
		problem := fmt.Errorf("%s has the files of version %s, and the tree has version %s", storage.Describe(snapshot), was, now)
		return r, resource.Hint(problem, "Restore it under "+snapshot.Image+", and upgrade afterwards.")
	} else if snapshot.Method == resource.ByCommand && dumpMethod(s) != resource.ByCommand {
		return r, resource.Hint(fmt.Errorf("%s is the output of a command", storage.Describe(snapshot)),
			"Give the service its backup.load again.")
	} else if snapshot.Method.Dumps() {
		r.Method = snapshot.Method
		r.Scratch, err = p.scratch(s)
	}
	return r, err
}

// fetch makes a snapshot ready beside the data in use, and leaves nothing behind if that fails.
func (s *site) fetch(ctx context.Context, r storage.Request, progress func(string)) error {
	if err := s.clear(ctx, r.Service, r.Places); err != nil {
		return err
	} else if err := s.CheckRoomFor(ctx, r); err != nil {
		return err
	}
	progress("fetching " + describe(r.Snapshot))
	_, err := s.Do(ctx, r)
	if err != nil && ctx.Err() == nil {
		return errors.Join(err, s.clear(ctx, r.Service, r.Places))
	}
	return err
}

func (p *Provider) fillEmpty(ctx context.Context, st *step, progress func(string)) error {
	repository, err := p.cfg.Repository(ctx)
	if err != nil {
		return err
	}
	r, err := p.fetching(st.Service, st.snapshot, st.places, repository)
	if err == nil {
		err = st.reserve(ctx)
	}
	if err == nil {
		err = st.site.fetch(ctx, r, progress)
	}
	if err != nil {
		return err
	}
	// An agent that is told to pause what it lacks tries to start that, and fails on a volume that is reserved.
	runs, _, err := st.site.inspect(ctx, st.Service, st.places)
	if runs {
		err = p.pause(ctx, st.Name, progress)
	}
	if err != nil {
		return err
	}
	return st.site.swap(ctx, st.site.journal(st.Name))
}

// reserve keeps a service from starting until it has its snapshot, whichever run brings that.
func (st *step) reserve(ctx context.Context) error {
	j := storage.Journal{Phase: storage.Wanted, Swap: swapOf(st.Name, st.places)}
	if st.isReserved() {
		j = st.journal
	} else if err := st.site.record(st.Name, j); err != nil {
		return err
	}
	_, err := st.site.Do(ctx, storage.Request{Op: storage.Reserve, Service: st.Name, Places: j.Swap.Places})
	return err
}

// Reserve comes before a VM joins the controller, which starts the services that it has on record for it.
func (p *Provider) Reserve(ctx context.Context, vm string) error {
	for _, st := range p.steps {
		if st.Node() == vm && st.snapshot != nil && st.site != nil {
			if err := st.reserve(ctx); err != nil {
				return fmt.Errorf("%s: %w", st.address(), err)
			}
		}
	}
	return nil
}
