package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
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
	"yourplatform.com/orca/internal/transport"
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
	home    string   // of the tasks' folders
	logins  []string // where Docker's may be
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

// Tasks returns those of a kind, by name.
func (m *Machine) Tasks(ctx context.Context, kind resource.Kind) (map[string]*Installed, error) {
	folders, err := m.list(m.home)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", m.home, err)
	}
	tasks := map[string]*Installed{}
	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(8)
	for _, folder := range folders {
		if a := addressOf(folder); a.Kind() == kind {
			reads.Go(func() error {
				t, err := m.Task(ctx, a)
				mu.Lock()
				defer mu.Unlock()
				tasks[a.Name()] = t
				return err
			})
		}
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

// Credit records that fingerprints have succeeded elsewhere. No run may be under way.
func (m *Machine) Credit(a resource.Address, fingerprints []string) error {
	known, err := m.text(a, "succeeded")
	if err != nil || len(fingerprints) == 0 {
		return err
	}
	return m.write(path.Join(m.dir(a), "succeeded"), known+strings.Join(fingerprints, "\n")+"\n")
}

// Retire ends a task's schedule, and returns once no run is under way.
func (m *Machine) Retire(ctx context.Context, t *Installed) (*Installed, error) {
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

func (m *Machine) inTurn(ctx context.Context, wait func() error) error {
	select {
	case m.turns <- struct{}{}:
		defer func() { <-m.turns }()
		return wait()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Await returns a task once no run of it is under way.
func (m *Machine) Await(ctx context.Context, a resource.Address) (*Installed, error) {
	if err := m.inTurn(ctx, func() error {
		_, err := m.free(ctx, m.dir(a), true)
		return err
	}); err != nil {
		return nil, err
	}
	return m.Task(ctx, a)
}

// A Mode says why a task runs.
type Mode string

// The script has these words too.
const (
	Once  Mode = "once"  // unless its fingerprint has succeeded, which is checked under the lock
	Now   Mode = "now"   // in any case
	Timer Mode = "timer" // unless a service that it needs is stopped
)

// Run runs a task, after any run that is under way, and returns how that has ended.
// With output, it passes on that of the container. If the context ends, the run goes on.
func (m *Machine) Run(ctx context.Context, a resource.Address, mode Mode, output *Output) (*Run, error) {
	id := strings.ToLower(rand.Text()[:12])
	var following errgroup.Group
	running, ended := context.WithCancel(ctx)
	if output != nil {
		following.Go(func() error { return m.follow(ctx, running, a, id, *output) })
	}
	runErr := m.inTurn(ctx, func() error { return m.run(ctx, m.dir(a), mode, id) })
	ended()
	if err := errors.Join(following.Wait(), ctx.Err()); err != nil || runErr != nil && !remote.Failed(runErr) {
		return nil, resource.Hint(fmt.Errorf("lost sight of the run: %w", cmp.Or(context.Cause(ctx), err, runErr)), "If it has started, it goes on.")
	}
	t, err := m.Task(ctx, a)
	switch {
	case err != nil:
		return nil, err
	case t.Last != nil && t.Last.ID == id:
		return t.Last, nil
	case runErr == nil: // there was nothing left to do, or the next run has begun already
		return &Run{ID: id, Fingerprint: t.Fingerprint, JobRun: resource.JobRun{Outcome: resource.Succeeded}}, nil
	}
	return nil, fmt.Errorf("it has left no result, as on a full disk: %w", runErr)
}

// Output is where a container's two streams go.
type Output struct{ Stdout, Stderr io.Writer }

// follow passes on the output of a run's container, if that comes to be started.
func (m *Machine) follow(ctx, running context.Context, a resource.Address, id string, out Output) error {
	for over := false; !over; {
		over = transport.Sleep(running, m.pace) != nil
		if started, err := m.text(a, "started"); err != nil {
			return err
		} else if strings.TrimSpace(started) == id {
			return m.Log(ctx, a, out, "--follow")
		}
	}
	return nil
}

// Log passes on the output of a task's last container. The options are those of docker logs.
func (m *Machine) Log(ctx context.Context, a resource.Address, out Output, options ...string) error {
	words := slices.Concat([]string{"docker", "logs"}, options, []string{Container(a)})
	return m.exec(ctx, remote.Command{Words: words, Stdout: out.Stdout, Stderr: out.Stderr})
}

// Stop ends the container of a run.
func (m *Machine) Stop(ctx context.Context, a resource.Address) error {
	return m.exec(ctx, remote.Command{Words: []string{"docker", "stop", Container(a)}})
}

// Trouble returns what has gone wrong around the container of a task's last run, and whether that was started.
// It may hold secrets.
func (m *Machine) Trouble(a resource.Address, run *Run) (text string, started bool) {
	text, _ = m.text(a, "errors") // it only adds to a failure
	id, _ := m.text(a, "started")
	return strings.TrimSpace(text), strings.TrimSpace(id) == run.ID
}

// LastWords returns the last lines of a run that has failed. They may hold secrets.
func (m *Machine) LastWords(ctx context.Context, a resource.Address, run *Run) string {
	const most = 20
	text, started := m.Trouble(a, run)
	if started {
		r, w := io.Pipe()
		go func() { w.CloseWithError(m.Log(ctx, a, Output{w, w}, "--tail", fmt.Sprint(most))) }()
		log, _ := io.ReadAll(r)
		text = string(log)
	}
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(len(lines)-most, 0):], "\n")
}
