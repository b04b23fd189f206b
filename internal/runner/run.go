package runner

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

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
		return nil, resource.Hint(fmt.Errorf("lost sight of the run: %w", cmp.Or(context.Cause(ctx), err, runErr)),
			"If it has started, it goes on.")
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
			return m.log(ctx, a, resource.LogPart{Tail: resource.AllLines, Follow: true}, out)
		}
	}
	return nil
}

func (m *Machine) log(ctx context.Context, a resource.Address, part resource.LogPart, out Output) error {
	return m.exec(ctx, remote.Command{Words: part.Command(Container(a)), Stdout: out.Stdout, Stderr: out.Stderr})
}

// Log returns the output of a run's container, or else what kept that from starting. It may hold secrets.
func (m *Machine) Log(ctx context.Context, a resource.Address, run *Run, part resource.LogPart) io.ReadCloser {
	if trouble, started := m.Trouble(a, run); !started && run.Outcome != resource.Skipped {
		return io.NopCloser(strings.NewReader(trouble + "\n"))
	}
	r, w := io.Pipe()
	go func() { w.CloseWithError(m.log(ctx, a, part, Output{w, w})) }()
	return r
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
	log, _ := io.ReadAll(m.Log(ctx, a, run, resource.LogPart{Tail: most}))
	lines := strings.Split(strings.TrimRight(string(log), "\n"), "\n")
	return strings.Join(lines[max(len(lines)-most, 0):], "\n")
}
