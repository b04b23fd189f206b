package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

// A system is what differs between a VM and the operator's own machine.
type system interface {
	list(dir string) ([]string, error)
	read(name string) ([]byte, error)
	// write replaces a file whole. Only its owner can read it, or enter its folder.
	write(name, text string) error
	removeAll(name string) error
	exec(ctx context.Context, cmd remote.Command) error

	// run runs a task's script under its lock. If the context ends first, the script goes on.
	run(ctx context.Context, dir string, mode Mode, id string) error
	// free reports whether nobody holds a task's lock, having waited for that if asked to.
	free(ctx context.Context, dir string, wait bool) (bool, error)

	// timer returns what a task's timer is, or nothing, and whether that is running.
	timer(ctx context.Context, dir string) (units Units, active bool, err error)
	// unitsFor returns the timer that a task is to have, and setTimer makes it so.
	unitsFor(dir string, s resource.Schedule) Units
	setTimer(ctx context.Context, dir string, units Units) error
}

// A Machine runs tasks.
type Machine struct {
	system
	// VM is its name, or "" for the local one.
	VM      string
	cluster string
	home    string // of the tasks' folders
	logins  string
	pace    time.Duration
	// turns bounds the waits for a run, each of which takes one of few SSH sessions.
	turns chan struct{}
}

// An Installed is a task as a machine has it. All but Address is zero for one that was left half made.
type Installed struct {
	Address resource.Address
	Description
	// Last is nil if it has never run.
	Last      *Run
	Succeeded []string
	// Scheduled says that its timer is running.
	Scheduled bool

	script string
	units  Units
}

// Busy reports whether a run is under way.
func (t *Installed) Busy() bool {
	return t != nil && t.Last != nil && t.Last.Outcome == resource.Running
}

// HasDone reports whether a run with the fingerprint has succeeded.
func (t *Installed) HasDone(fingerprint string) bool {
	return t != nil && slices.Contains(t.Succeeded, fingerprint)
}

func (m *Machine) dir(a resource.Address) string { return path.Join(m.home, Container(a)) }

// text returns a file of a task, or "" if there is none.
func (m *Machine) text(a resource.Address, name string) (string, error) {
	data, err := m.read(path.Join(m.dir(a), name))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(data), err
}

// Names returns those of the tasks of a kind.
func (m *Machine) Names(kind resource.Kind) (names []string, err error) {
	folders, err := m.list(m.home)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", m.home, err)
	}
	for _, folder := range folders {
		if a := addressOf(folder); a.Kind() == kind {
			names = append(names, a.Name())
		}
	}
	return names, nil
}

// Tasks returns those of a kind, by name.
func (m *Machine) Tasks(ctx context.Context, kind resource.Kind) (map[string]*Installed, error) {
	names, err := m.Names(kind)
	if err != nil {
		return nil, err
	}
	tasks := map[string]*Installed{}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(8)
	for _, name := range names {
		reads.Go(func() error {
			t, err := m.Task(ctx, kind.Address(name))
			mu.Lock()
			defer mu.Unlock()
			tasks[name] = t
			return err
		})
	}
	return tasks, reads.Wait()
}

// Task returns what the machine has of a task.
func (m *Machine) Task(ctx context.Context, a resource.Address) (t *Installed, err error) {
	t = &Installed{Address: a}
	t.script, err = m.text(a, "run")
	if err != nil {
		return nil, err
	}
	t.Description, err = Describe(t.script)
	if err != nil && !errors.Is(err, store.ErrDamaged) {
		return nil, fmt.Errorf("%s: %w", path.Join(m.dir(a), "run"), err)
	} else if err == nil && t.Cluster != m.cluster {
		return nil, fmt.Errorf("%s belongs to cluster %q", a, t.Cluster)
	}
	t.Last, err = m.last(ctx, a)
	if err != nil {
		return nil, err
	}
	succeeded, err := m.text(a, "succeeded") // after last, which a run writes later
	if err != nil {
		return nil, err
	}
	t.Succeeded = strings.Fields(succeeded)
	t.units, t.Scheduled, err = m.timer(ctx, m.dir(a))
	return t, err
}

// last returns a task's last run. One that is recorded as running, and holds no lock, has been cut off.
func (m *Machine) last(ctx context.Context, a resource.Address) (*Run, error) {
	line, err := m.text(a, "last")
	run := parseRun(line)
	if err != nil || run == nil || run.Outcome != resource.Running {
		return run, err
	}
	free, err := m.free(ctx, m.dir(a), false)
	if err != nil || !free {
		return run, err
	}
	now, err := m.text(a, "last") // it may just have ended
	if now != line {
		return parseRun(now), err
	}
	run.Outcome = resource.CutOff
	return run, err
}

// A Drift says in what an installed task is not the one that is wanted.
type Drift struct{ Script, Timer bool }

// Compare does no I/O. have may be nil.
func (m *Machine) Compare(want Task, have *Installed) Drift {
	if have == nil {
		have = new(Installed)
	}
	units := m.unitsFor(m.dir(want.Address), want.Schedule)
	return Drift{
		Script: have.script != want.script(m.dir(want.Address), m.logins),
		Timer:  have.units != units || have.Scheduled != (units != Units{}),
	}
}

// Install makes a task the one that is wanted. A run that is under way goes on as it was.
func (m *Machine) Install(ctx context.Context, want Task, have *Installed) error {
	drift, dir := m.Compare(want, have), m.dir(want.Address)
	if drift.Script {
		if err := m.write(path.Join(dir, "run"), want.script(dir, m.logins)); err != nil {
			return err
		}
	}
	if !drift.Timer {
		return nil
	}
	return m.setTimer(ctx, dir, m.unitsFor(dir, want.Schedule))
}

// credit records that fingerprints have succeeded elsewhere. No run may be under way.
func (m *Machine) credit(a resource.Address, fingerprints []string) error {
	known, err := m.text(a, "succeeded")
	if err != nil || len(fingerprints) == 0 {
		return err
	}
	return m.write(path.Join(m.dir(a), "succeeded"), known+strings.Join(fingerprints, "\n")+"\n")
}

// retire ends a task's schedule, and returns once no run is under way.
func (m *Machine) retire(ctx context.Context, t *Installed) (*Installed, error) {
	if t.units != (Units{}) {
		if err := m.setTimer(ctx, m.dir(t.Address), Units{}); err != nil {
			return nil, err
		}
	}
	return m.Await(ctx, t.Address)
}

// Remove takes away a task that has no schedule and no run.
func (m *Machine) Remove(ctx context.Context, a resource.Address) error {
	err := m.exec(ctx, remote.Command{Words: []string{"docker", "rm", "--force", "--volumes", Container(a)}})
	if err != nil && !remote.Failed(err) { // it may have no container
		return err
	}
	return m.removeAll(m.dir(a))
}
