package test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/sandbox"
)

// shape describes all that exists, without what differs from run to run. Two
// worlds with the same shape have nothing doubled and nothing orphaned.
func (w *world) shape() []string {
	w.t.Helper()
	p := w.project()
	var lines []string
	for _, collection := range []string{"networks", "subnets", "routers", "security-groups", "ports", "floatingips", "servers", "volumes"} {
		for _, d := range p.ours(collection) {
			rules, _ := d["security_group_rules"].([]any)
			lines = append(lines, fmt.Sprint(collection, " ", d.mark(), len(rules), d["status"], d["size"]))
		}
	}
	for _, set := range p.recordSets(w.env.Zones[0].Name) {
		lines = append(lines, set.text("name")+set.text("type"))
	}
	for _, c := range w.controller.Containers() {
		delete(c.Env, "ORCA_ATTEMPT")
		lines = append(lines, fmt.Sprint(c.Name, c.Node, c.Image, c.State, slices.Sorted(maps.Keys(c.Env)), c.Env["SESSION_KEY"] == "rotated"))
	}
	for key := range w.controller.Secrets() {
		lines = append(lines, regexp.MustCompile(`v1_.*_(ok|pending)|[0-9a-f]{16,}`).ReplaceAllString(key, "$1"))
	}
	slices.Sort(lines)
	return lines
}

func (w *world) hasShape(want []string) {
	w.t.Helper()
	if got := w.shape(); !slices.Equal(got, want) {
		w.t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// update edits the shop so that each system has something to create, change and delete.
func (w *world) update() (flags []string) {
	w.setSecret("SESSION_KEY", "rotated")
	w.replace("vms/vm-data.toml", "m2.medium", "m2.large")
	w.replace("vms/vm-data.toml", "size_gb = 50", "size_gb = 60")
	w.replace("vms/vm-edge.toml", "203.0.113.0/24", "198.51.100.0/24")
	w.replace("manifests/vm-data/db.toml", "17-alpine", "17.2-alpine")
	w.replace("manifests/vm-data/api.toml", "domain = \"api.${var.domain}\"\n", "")
	w.replace("manifests/vm-edge/web.toml", "1.4.0", "1.5.0")
	w.replace("overlays/prod/overlay.toml", "replicas = 2", "replicas = 3")
	w.replace("manifests/vm-edge/reports.toml", `"placeholder"`, "\"reports:1\"\nport = 80\ndomain = \"reports.${var.domain}\"")
	return []string{"--prune"}
}

// scenarios returns ways to make an apply due, each of which returns its flags.
func scenarios() map[string]func(*world) []string {
	return map[string]func(*world) []string{
		"from nothing": func(*world) []string { return nil },
		"update":       func(w *world) []string { w.must("apply", "--yes"); return w.update() },
	}
}

// failWrite applies while write number n goes wrong, and reports whether there were that many.
func (w *world) failWrite(n int, fault sandbox.Fault, kill bool, flags []string) (reached bool) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		switch {
		case ctx.Err() != nil:
			return sandbox.Drop // the dead say nothing
		case !r.Writes():
			return sandbox.None
		}
		if n--; n != -1 {
			return sandbox.None
		}
		if reached = true; kill {
			cancel()
		}
		return fault
	})
	w.runApp(ctx, func(*cli.App) {}, append([]string{"apply", "--env=prod", "--yes"}, flags...)...)
	w.Tap.Intercept(nil)
	return reached
}

// Whichever write goes wrong, and however, the next apply finishes the job.
func TestEveryWriteCanFail(t *testing.T) {
	t.Parallel()
	for name, prepare := range scenarios() {
		for _, mishap := range []struct {
			name  string
			fault sandbox.Fault
			kill  bool
		}{{"killed before", sandbox.Drop, true}, {"killed after", sandbox.LostAnswer, true}, {"500", sandbox.Error, false}, {"lost answer", sandbox.LostAnswer, false}} {
			t.Run(name+"/"+mishap.name, func(t *testing.T) {
				t.Parallel()
				reference := newWorld(t, "shop")
				reference.converge(prepare(reference)...)
				want := reference.shape()
				for n, reached := 0, true; reached; n++ {
					t.Run(fmt.Sprint(n), func(t *testing.T) {
						reached = false
						w := newWorld(t, "shop")
						flags := prepare(w)
						hit := w.failWrite(n, mishap.fault, mishap.kill, flags)
						w.must("apply", append(flags, "--yes")...)
						w.must("plan", append(flags, "--detailed-exitcode")...)
						w.hasShape(want)
						reached = hit
					})
					if !reached {
						t.Logf("%d writes", n)
					}
				}
			})
		}
	}
}

// The cloud may carry out a killed run's write just ahead of the same write of
// the next run, which still finishes the job. Servers are looked for beforehand.
func TestEveryCloudWriteCanComeLate(t *testing.T) {
	t.Parallel()
	for name, prepare := range scenarios() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reference := newWorld(t, "shop")
			reference.converge(prepare(reference)...)
			want := reference.shape()
			for n, left := 0, -1; left < 0; n++ {
				w := newWorld(t, "shop")
				flags := prepare(w)
				left = n
				w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
					if r.System == "openstack" && r.Writes() && !strings.HasSuffix(r.Path, "/servers") {
						if left--; left == -1 {
							return sandbox.Twice
						}
					}
					return sandbox.None
				})
				w.converge(flags...)
				if w.hasShape(want); left >= 0 {
					t.Logf("%d writes", n)
				}
			}
		})
	}
}

func TestARefusalThatRepeatsEndsTheRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	tries := 0
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.Contains(r.Path, "/quotas/") {
			w.Cloud.SetQuota("floatingip", 1)
		} else if r.Writes() && strings.HasSuffix(r.Path, "/floatingips") {
			w.Cloud.SetQuota("floatingip", 0)
			tries++
		}
		return sandbox.None
	})
	w.expect(w.run("apply", "--yes"), 1, "Planning anew", "409 Conflict: Quota exceeded", "1 failed")
	if w.Tap.Intercept(nil); tries != 2 {
		t.Errorf("%d tries", tries)
	}
	w.Cloud.SetQuota("floatingip", 1)
	w.converge()
}

// The first Ctrl-C lets the deploy under way finish, and starts no other.
func TestFirstInterrupt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	w.use("dev")
	interrupts, acknowledged := make(chan os.Signal, 1), make(chan struct{})
	deploys := 0
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if strings.HasSuffix(r.Path, "/deploy") {
			if deploys++; deploys == 1 {
				interrupts <- os.Interrupt
				<-acknowledged
			}
		}
		return sandbox.None
	})
	r := w.runApp(t.Context(), func(app *cli.App) {
		app.Interrupts, app.Stderr = interrupts, watch(app.Stderr, "Interrupted", func() { close(acknowledged) })
	}, "apply", "--env=dev", "--yes")
	w.expect(r, 1, "0 failed", "the run was interrupted")
	w.Tap.Intercept(nil)
	if receipts := strings.Join(slices.Collect(maps.Keys(w.controller.Secrets())), " "); deploys != 1 || strings.Count(receipts, "_ok") != 1 || strings.Contains(receipts, "pending") {
		t.Errorf("%d deploys, and the keys %s", deploys, receipts)
	}
	w.converge()
}

func TestSecondInterrupt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	w.replace("overlays/prod/overlay.toml", `"0s"`, `"10m"`)
	interrupts := make(chan os.Signal, 2)
	r := w.runApp(t.Context(), func(app *cli.App) {
		app.Interrupts, app.Stderr = interrupts, watch(app.Stderr, "to stay up", func() { interrupts <- os.Interrupt; interrupts <- os.Interrupt })
	}, "apply", "--env=prod", "--yes")
	w.expect(r, 1, "interrupted")
	w.expect(w.run("history"), 0, "failed")
	w.replace("overlays/prod/overlay.toml", `"10m"`, `"0s"`)
	w.converge()
}

type watcher struct {
	io.Writer
	text string
	seen func()
}

// watch returns a writer that calls seen, once, when the text is written to it.
func watch(w io.Writer, text string, seen func()) io.Writer {
	return watcher{w, text, sync.OnceFunc(seen)}
}

func (w watcher) Write(p []byte) (int, error) {
	if strings.Contains(string(p), w.text) {
		w.seen()
	}
	return w.Writer.Write(p)
}
