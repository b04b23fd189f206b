package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/render"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/survey"
	"yourplatform.com/orca/internal/tree"
)

// This file is all that it takes to add a system: queues, which live on the service "broker".

const kindQueue resource.Kind = "queue"

// A broker is the outside system.
type broker struct {
	runs           func() bool
	wanted, queues []string
}

// queues is its provider.
type queues struct {
	*broker
	found []string
}

func (q *queues) Read(context.Context) error {
	if !q.runs() {
		return errors.New("connection refused")
	}
	q.found = slices.Clone(q.queues)
	return nil
}

func (q *queues) Diff() (d resource.Diff) {
	for _, name := range q.wanted {
		if at := kindQueue.Address(name); slices.Contains(q.found, name) {
			d.Settled = append(d.Settled, at)
		} else {
			d.Add(resource.Change{Address: at, Action: resource.Create, Batch: "queues"})
		}
	}
	return d
}

func (q *queues) Apply(_ context.Context, changes []resource.Change, _ func(string)) error {
	if !q.runs() {
		return errors.New("connection refused")
	}
	for _, c := range changes {
		q.queues = append(q.queues, c.Address.Name())
	}
	return nil
}

func (q *queues) Skip(resource.State)        { q.found = nil }
func (*queues) Complete(context.Context)     {}
func (*queues) Finish(context.Context) error { return nil }

func (b *broker) entry() system {
	return system{resource.System{Name: "the broker", Kinds: []resource.Kind{kindQueue}}, func(s *session, source *survey.Source) error {
		s.livesOn(source, "broker")
		if s.run.Options.Touches(source.Kinds) {
			source.Provider = &queues{broker: b}
		}
		return nil
	}}
}

// brokerWorld returns a broker that is yet to be deployed, and a way to run the command and check its output.
func brokerWorld(t *testing.T) (*broker, func(command string, status int, says ...string)) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"overlays/prod/overlay.toml": "[controller]\nsettle = \"0s\"\n",
		"manifests/a/broker.toml":    "name = \"broker\"\nimage = \"mq:1\"\nplacement.node = \"a\"\nresources.memory = \"64Mi\"\n",
	} {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, []byte(text), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	files, err := tree.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	env, _ := render.Environment(files, "prod")
	box := sandbox.Start("")
	t.Cleanup(box.Close)
	controller := box.Controller(env, "")
	variables := box.Variables(controller)
	b := &broker{runs: func() bool { return len(controller.Containers()) > 0 }}

	return b, func(command string, status int, says ...string) {
		t.Helper()
		out, err := os.Create(filepath.Join(t.TempDir(), "out"))
		if err != nil {
			t.Fatal(err)
		}
		defer out.Close()
		app := &App{Stdin: strings.NewReader(""), Stdout: out, Stderr: out, Dir: dir, Pace: time.Millisecond}
		app.Getenv, app.systems = func(name string) string { return variables[name] }, append(catalog(), b.entry())
		got := app.Run(t.Context(), append(strings.Fields(command), "--env", "prod"))
		text, _ := os.ReadFile(out.Name())
		if got != status || slices.ContainsFunc(says, func(s string) bool { return !strings.Contains(string(text), s) }) {
			t.Fatalf("orca %s: want exit %d and %q, got exit %d and\n%s", command, status, says, got, text)
		}
	}
}

func TestAMadeUpSystem(t *testing.T) {
	b, orca := brokerWorld(t)
	has := func(want ...string) {
		t.Helper()
		if !slices.Equal(b.queues, want) {
			t.Fatalf("the queues are %q, want %q", b.queues, want)
		}
	}

	// Rounds: it is a forecast until its service runs.
	b.wanted = []string{"mail"}
	orca("plan", 0, "+ service/broker", "+ queue/mail", "the broker is not there yet")
	orca("plan --out saved", 1, "cannot be saved, since the broker could not be read")
	orca("apply --yes --exclude service/broker", 1, "this run needs the broker")
	has()
	orca("apply --yes", 0, "Applied 2 changes.")
	has("mail")

	// Selection.
	b.wanted = []string{"mail", "orders", "refunds"}
	orca("apply --yes --exclude queue", 0, "No changes.")
	orca("plan --only queue/odrers", 1, "Did you mean", "queue/orders")
	orca("plan --only queue/mail", 0, "No changes.")
	orca("apply --yes --only queue/o*", 0, "Applied 1 change.")
	has("mail", "orders")

	// A saved plan does what was reviewed, and nothing once that has changed.
	orca("plan --out saved", 0, "+ queue/refunds")
	b.wanted = append(b.wanted, "later")
	orca("apply saved", 0, "Applied 1 change.")
	has("mail", "orders", "refunds")
	orca("plan --out saved", 0, "+ queue/later")
	b.queues = append(b.queues, "later")
	orca("apply saved", 1, "is stale", "queue/later has changed")

	// It is compared again only once its service is back.
	b.wanted = append(b.wanted, "last")
	orca("stop broker --yes", 0)
	orca("apply --yes", 0, "the broker is not up", "there is more to do", "+ queue/last")
	orca("plan --detailed-exitcode", 0, "No changes.")
}
