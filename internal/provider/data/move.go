package data

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/storage"
)

// Until the controller has a service in its new place, the old one can be started and
// written to. So up to then each run copies anew, and from then on none does.

// A move takes a service's own data along.
type move struct {
	// name is the one under which the controller has it.
	name string
	*resource.Presence
	// from has the places to copy. With none, the data stays where it is.
	from []storage.Place
	// converts says that it goes through a dump, by this method.
	converts bool
	method   resource.Method
}

func (p *Provider) decideMove(ctx context.Context, st *step) {
	m := &move{name: st.Name}
	m.Presence, _ = p.cfg.Services.Presence(st.Name)
	if m.Presence == nil && st.RenamedFrom != "" {
		m.name = st.RenamedFrom
		m.Presence, _ = p.cfg.Services.Presence(m.name)
	}
	j := st.journal
	begun := j.Moves && j.VolumePath == volumePath(st.Service) && (j.Image == "" || j.Image == st.Image)
	elsewhere := m.Presence != nil && (m.VM != st.Node() || m.name != st.Name)
	if begun && j.Phase != storage.Wanted && !elsewhere {
		st.fate = resource.Moved
		return
	} else if m.Presence == nil {
		return
	}
	was, now := versions(m.Image, st.Image)
	m.converts = was != now && m.HasVolume && st.Volume != nil
	if !begun && !p.keeps(st.Name) && (m.name == st.Name || m.converts) {
		p.noteUpgrade(st, m, was, now)
		return
	}
	if err := p.planMove(ctx, st, m, elsewhere); err != nil {
		st.fate = resource.Moved // so that this is all that the plan says of it
		st.block(err)
	}
}

func volumePath(s *resource.Service) string {
	if s.Volume == nil {
		return ""
	}
	return s.Volume.Path
}

// versions returns the major versions of two images of one database, and otherwise two that are equal.
func versions(before, after string) (was, now string) {
	a, _ := resource.DatabaseOf(before)
	b, _ := resource.DatabaseOf(after)
	if a.Method != b.Method || a.Version == "" || b.Version == "" {
		return "", ""
	}
	return a.Version, b.Version
}

// dumpMethod returns the one by which a service's volume can be dumped, or "".
func dumpMethod(s *resource.Service) resource.Method {
	if s.Saving != nil && s.Saving.Method.Dumps() {
		return s.Saving.Method
	} else if database, _ := resource.DatabaseOf(s.Image); database.Method.Dumps() {
		return database.Method
	}
	return ""
}

const oneAtATime = "Apply the new version and the move or the new name one after the other."

func (p *Provider) noteUpgrade(st *step, m *move, was, now string) {
	way := "Make a dump first"
	if dumpMethod(st.Service) != "" {
		way = "--keep-data " + string(st.owner()) + " carries it over by dump and load"
	}
	switch {
	case m.converts && m.name != st.Name:
		st.block(resource.Hint(fmt.Errorf("it is renamed, and goes from version %s to %s", was, now), oneAtATime))
	case m.converts:
		st.said.Noticef(st.owner(), "version %s may not start on the volume of version %s. %s", now, was, way)
	}
}

// planMove gives the step its move, if the data has anywhere to go.
func (p *Provider) planMove(ctx context.Context, st *step, m *move, elsewhere bool) error {
	var mounts []string
	for _, mount := range st.Mounts {
		if source, _, _ := strings.Cut(mount, ":"); m.VM != st.Node() && slices.Contains(m.Mounted, path.Clean(source)) {
			mounts = append(mounts, mount)
		}
	}
	old, next := st.Spec, st.Spec
	if old.Name = m.name; !m.HasVolume {
		old.Volume, next.Volume = nil, nil
	}
	m.from, st.places = storage.PlacesOf(&old, mounts), storage.PlacesOf(&next, mounts)
	switch {
	case !m.converts && (elsewhere && !m.HasVolume && len(mounts) == 0 || !elsewhere && (m.Settled || !m.HasVolume)):
		return nil
	case m.HasVolume && st.Volume == nil:
		return resource.Hint(errors.New("it no longer has a volume, so its data has nowhere to go"), "Give it one, or use --allow-destroy.")
	case m.HasVolume && (m.Replicas > 1 || st.Count() > 1):
		return resource.Hint(errors.New("each replica has a volume of its own, and the data of only one can go along"),
			"Copy them by hand.")
	case m.converts && elsewhere:
		return resource.Hint(errors.New("its data would both move and go to another version"), oneAtATime)
	case m.converts && !m.Settled: // it would make an empty database, and that would be dumped
		return resource.Hint(fmt.Errorf("%s would not find its data at the new volume.path, to dump it", m.Image),
			"Leave volume.path as it was for the upgrade. If the new image looks elsewhere, set PGDATA or the like to that path.")
	case m.converts && dumpMethod(st.Service) == "":
		return resource.Hint(errors.New("its data goes to another version, and nothing says how to dump it"),
			"Set backup.method to command.")
	case m.Obstacle != "" && p.run.Facts.Missed(m.VM).State != resource.Down:
		return errors.New("it cannot be stopped: " + m.Obstacle)
	}
	if err := p.checkSource(st, m, mounts); err != nil {
		return err
	}
	st.move, st.fate, st.due = m, resource.Moved, true
	switch {
	case m.converts:
		m.method, st.shown.Reason = dumpMethod(st.Service), "it is stopped, dumped by "+m.Image+" and loaded by "+st.Image
		_, err := p.scratch(st.Service)
		return p.unlessWithheld(st, err)
	case elsewhere:
		st.shown.Reason = "it is stopped, and the copy is checked before it starts. The old data stays on " + m.VM
		for i, place := range m.from {
			st.shown.Fields = append(st.shown.Fields,
				resource.Changed("data", place.String()+" on "+m.VM, st.places[i].String()+" on "+st.Node()))
		}
		return nil
	}
	m.from, st.shown.Reason = nil, "its volume is mounted at "+st.Volume.Path+" from now on"
	return p.checkHere(ctx, st)
}

// unlessWithheld drops the error of a service that lacks its secrets only for now.
func (p *Provider) unlessWithheld(st *step, err error) error {
	if p.run.Facts.Withheld(st.owner()) || st.site == nil {
		return nil
	}
	return err
}

func (p *Provider) checkSource(st *step, m *move, mounts []string) error {
	switch state := p.run.Facts.Missed(m.VM).State; {
	case p.run.Env.VM(m.VM) == nil:
		return resource.Hint(fmt.Errorf("its data is on %s, which the tree no longer has", m.VM), "Keep that VM until the data has moved.")
	case state == resource.Absent && m.VM != st.Node():
		return resource.Hint(fmt.Errorf("its data is on %s, which is to be built anew", m.VM), "Move the data first, or use --restore.")
	case state == resource.Absent:
		return resource.Hint(fmt.Errorf("%s is to be built anew, so the name, version and volume.path have to stay for now", m.VM),
			"Apply the new server and that change one after the other.")
	case state == resource.Unreadable:
		return resource.Hint(fmt.Errorf("its data is on %s, which does not answer", m.VM),
			"To do without it, use --allow-destroy and --restore.")
	}
	if source := leftBehind(st, m); source != "" {
		return resource.Hint(fmt.Errorf("its data in %s would stay behind", source), "Change its mounts in an apply of their own.")
	}
	for _, other := range p.run.Env.Services {
		for _, place := range storage.PlacesOf(&resource.Spec{}, mounts) {
			if other.Name != st.Name && other.Node() == st.Node() && mountsPlace(&other, place) {
				return resource.Hint(fmt.Errorf("it shares %s with %s", place, other.Name), "Copy that by hand, and use --allow-destroy.")
			}
		}
	}
	return nil
}

// leftBehind returns a folder that the service would lose with no word of it in the plan. That tells of a mount which
// is dropped under the same name, and takes one for kept if a folder above it is mounted, which a move does not copy.
func leftBehind(st *step, m *move) string {
	places := storage.PlacesOf(&resource.Spec{}, st.Mounts)
	for _, source := range m.Mounted {
		same := slices.ContainsFunc(places, func(p storage.Place) bool { return p.String() == source })
		within := slices.ContainsFunc(places, func(p storage.Place) bool { return resource.IsWithin(source, p.String()) })
		if within && !same && m.VM != st.Node() || !within && m.name != st.Name {
			return source
		}
	}
	return ""
}

func mountsPlace(s *resource.Service, place storage.Place) bool {
	return slices.ContainsFunc(storage.PlacesOf(&resource.Spec{}, s.Mounts), func(p storage.Place) bool {
		return p.String() == place.String()
	})
}

// checkHere guards against the record of a deploy that has named this VM and never reached it.
func (p *Provider) checkHere(ctx context.Context, st *step) error {
	if st.site == nil || st.move.Runs {
		return nil
	}
	_, empty, err := st.site.inspect(ctx, st.Service, st.places)
	if err == nil && len(empty) > 0 {
		return resource.Hint(fmt.Errorf("%s has none of its data, and the controller no longer says where that is", st.Node()),
			"Put the service back on its old VM, apply with --allow-destroy, and move it again.")
	}
	return err
}

// carry leaves the service stopped, with its data in the new place. After a failure it runs where it did.
func (p *Provider) carry(ctx context.Context, st *step, progress func(string)) error {
	m, to := st.move, st.site
	j := storage.Journal{Phase: storage.Wanted, Moves: true, VolumePath: volumePath(st.Service), Swap: swapOf(st.Name, st.places)}
	if m.converts {
		j.Image = st.Image
	}
	if m.from == nil {
		j.Phase = storage.Placed
		return to.record(st.Name, j)
	}
	from, source := p.sites[m.VM], storage.Request{Service: m.name, Places: m.from}
	if from == nil {
		return fmt.Errorf("%s, which has its data, is not up", m.VM)
	}
	sizes, err := from.Sizes(ctx, source)
	if err == nil {
		err = to.clear(ctx, st.Name, st.places)
	}
	if err == nil {
		err = to.CheckRoom(ctx, *j.Swap, sizes)
	}
	if err == nil {
		err = to.record(st.Name, j)
	}
	if err != nil {
		return err
	}
	err = p.pause(ctx, m.name, progress)
	if err == nil && m.converts {
		err = p.convert(ctx, st, progress)
	} else if err == nil {
		err = storage.Copy(ctx, from.VM, source, to.VM, *j.Swap, sizes, progress)
	}
	if err == nil {
		return to.swap(ctx, j)
	}
	return p.turnBack(ctx, st, err, progress)
}

func (p *Provider) convert(ctx context.Context, st *step, progress func(string)) (err error) {
	progress("dumping and loading")
	r := storage.Request{Op: storage.Convert, Service: st.Name, Places: st.places, Method: st.move.method, Image: st.move.Image}
	r.Scratch, err = p.scratch(st.Service)
	if err == nil {
		_, err = st.site.Do(ctx, r)
	}
	return err
}

// turnBack starts a service again after a failure, unless someone else had stopped it.
func (p *Provider) turnBack(ctx context.Context, st *step, cause error, progress func(string)) error {
	if ctx.Err() != nil {
		return cause
	}
	// First, since a conversion may still have a container on the old volume.
	err := st.site.clear(ctx, st.Name, st.places)
	if err != nil && st.move.converts || st.move.Paused && st.journal.Phase == "" {
		return errors.Join(fmt.Errorf("its data is as it was, and it stays stopped: %w", cause), err)
	}
	if err := p.cfg.Services.Resume(ctx, st.move.name, progress); err != nil {
		return errors.Join(cause, fmt.Errorf("its data is as it was, but it has not started again: %w", err))
	}
	return fmt.Errorf("it runs on as it was: %w", cause)
}
