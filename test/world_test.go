package test

import (
	"bytes"
	"context"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/bootstrap"
	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
)

// A tester is a *testing.T, a *testing.B or a *rapid.T.
type tester interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// A world is a tree and a sandbox, for tests that run the command too often to
// start a process each time.
type world struct {
	*sandbox.Sandbox
	t          tester
	dir        string
	env        *resource.Environment
	controller *sandbox.Controller
	variables  map[string]string
	pace       time.Duration
}

// emptyWorld has no tree yet.
func emptyWorld(t tester) *world {
	t.Helper()
	dir, err := os.MkdirTemp("", "orca-test-")
	w := &world{Sandbox: sandbox.Start(""), t: t, dir: dir, pace: 100 * time.Microsecond}
	w.check(err)
	t.Cleanup(func() {
		w.Close()
		_ = os.RemoveAll(dir)
	})
	return w
}

// newWorld has the tree "shop" or "platform", and is set up for prod.
func newWorld(t tester, tree string) *world {
	t.Helper()
	w := emptyWorld(t)
	w.check(copyTree("..", tree, w.dir))
	w.use("prod")
	return w
}

// use points the command at an environment's controller.
func (w *world) use(name string) {
	w.t.Helper()
	var err error
	w.env, err = renderEnv(w.dir, name)
	w.check(err)
	w.controller = w.Controller(w.env, "")
	if len(w.controller.Secrets()) == 0 {
		w.InventSecrets(w.env)
	}
	w.variables = w.Variables(w.controller)
	if file := w.env.Secrets.Bootstrap; file != "" {
		w.variables["SOPS_AGE_KEY_FILE"] = filepath.Join(w.dir, "age.key")
		if _, err := os.Stat(filepath.Join(w.dir, file)); err != nil {
			w.must("secrets bootstrap")
			for _, name := range bootstrap.Issued(w.env) {
				typed := func(app *cli.App) { app.Stdin = strings.NewReader("issued-" + name) }
				w.expect(w.runApp(context.Background(), typed, "secrets", "set", "--env", w.env.Name, name), 0)
			}
		}
	}
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) write(file, text string) {
	w.t.Helper()
	file = filepath.Join(w.dir, file)
	w.check(os.MkdirAll(filepath.Dir(file), 0o777))
	w.check(os.WriteFile(file, []byte(text), 0o666))
}

func (w *world) read(file string) string {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.dir, file))
	w.check(err)
	return string(data)
}

func (w *world) replace(file, from, to string) {
	w.t.Helper()
	text := w.read(file)
	if !strings.Contains(text, from) {
		w.t.Fatalf("%s has no %q", file, from)
	}
	w.write(file, strings.ReplaceAll(text, from, to))
}

func (w *world) setSecret(name, value string) {
	w.Infisical.Set(w.env.Secrets.Environment, w.env.Secrets.Path, name, value)
}

// A result is how a command ended.
type result struct {
	status         int
	stdout, stderr string
}

func (r result) String() string { return r.stdout + r.stderr }

// lockedBuffer takes the writes of several goroutines, as a file does.
type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// runApp runs a command, having let adjust change the App.
func (w *world) runApp(ctx context.Context, adjust func(*cli.App), args ...string) (r result) {
	var stdout, stderr lockedBuffer
	variables := maps.Clone(w.variables)
	app := &cli.App{
		Stdin: strings.NewReader(""), Stdout: &stdout, Stderr: &stderr, Dir: w.dir, Pace: w.pace,
		Getenv: func(name string) string { return variables[name] },
	}
	adjust(app)
	defer func() {
		if cause := recover(); cause != nil { // which would otherwise end all other tests too
			w.t.Errorf("orca %s: panic: %v\n%s\n%s", strings.Join(args, " "), cause, stderr.String(), debug.Stack())
			r = result{status: 2}
		}
	}()
	status := app.Run(ctx, args)
	return result{status, stdout.String(), stderr.String()}
}

// run runs a command for the current environment.
func (w *world) run(command string, args ...string) result {
	words := slices.Concat(strings.Fields(command), []string{"--env", w.env.Name}, args)
	return w.runApp(context.Background(), func(*cli.App) {}, words...)
}

func (w *world) must(command string, args ...string) result {
	w.t.Helper()
	r := w.run(command, args...)
	if r.status != 0 {
		w.t.Fatalf("orca %s %s: exit %d\n%s", command, strings.Join(args, " "), r.status, r)
	}
	return r
}

// hostWrites counts the changes to the simulated hosts' files.
func (w *world) hostWrites() (n int64) {
	for _, h := range w.hosts() {
		n += h.Writes()
	}
	return n
}

// converge applies, and checks that a plan is then empty and that another apply writes nothing.
func (w *world) converge(flags ...string) {
	w.t.Helper()
	w.must("apply", append(flags, "--yes")...)
	w.Tap.Take()
	before := w.hostWrites()
	w.must("plan", append(flags, "--detailed-exitcode")...)
	w.must("apply", append(flags, "--yes")...)
	if written := writes(w.Tap.Take()); len(written) > 0 || w.hostWrites() != before {
		w.t.Fatalf("the second apply wrote: %v", written)
	}
}

// call makes a request of the controller, as someone at its own command line would.
func (w *world) call(method, path, body string) {
	w.t.Helper()
	req := httptest.NewRequest(method, "/api/v1"+path, strings.NewReader(body))
	req.Header.Set("Authorization", "Bearer "+sandbox.ControllerToken)
	req.Header.Set("Content-Type", "application/json")
	answer := httptest.NewRecorder()
	w.controller.ServeHTTP(answer, req)
	if answer.Code != http.StatusOK {
		w.t.Fatalf("%s %s: %d %s", method, path, answer.Code, answer.Body)
	}
}
