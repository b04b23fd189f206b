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
		rotated := slices.Contains(slices.Collect(maps.Values(c.Env)), "rotated")
		lines = append(lines, fmt.Sprint(c.Name, c.Node, c.Image, c.State, slices.Sorted(maps.Keys(c.Env)), rotated))
	}
	for key := range w.controller.Secrets() {
		lines = append(lines, regexp.MustCompile(`v1_.*_(ok|pending)|[0-9a-f]{16,}`).ReplaceAllString(key, "$1"))
	}
	for _, h := range w.hosts() {
		lines = append(lines, fmt.Sprint(h.Name, h.Mounted(), h.Active("orca.service"), h.Active("orca-agent.service")))
		for _, file := range h.Files() {
			lines = append(lines, h.Name+" "+varying.ReplaceAllString(file, "*"))
		}
	}
	slices.Sort(lines)
	return lines
}

func (w *world) hasShape(want []string) {
	w.t.Helper()
	got := w.shape()
	if slices.Equal(got, want) {
		return
	}
	var missing []string
	for _, line := range want {
		if i := slices.Index(got, line); i >= 0 {
			got = slices.Delete(got, i, i+1)
		} else {
			missing = append(missing, line)
		}
	}
	w.t.Fatalf("unlike a world in which nothing went wrong, this one has %q and lacks %q", got, missing)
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

// furnish gives the hosts of a hostedWorld one of each thing that orca keeps there.
func furnish(w *world) {
	w.privateB(20, `files."/etc/old".content = "old"`, `firewall.mail = { action = "deny", ports = [25] }`,
		`volumes.data = { size_gb = 1, mount = "/data" }`)
	w.manifest("vm-b", "old", "old:1", `files."/config".content = "old"`)
}

// updateHosted edits a furnished hostedWorld so that each system has something to change.
func (w *world) updateHosted() (flags []string) {
	w.setSecret("APP_KEY", "rotated")
	w.privateB(20, `files."/etc/new".content = "new"`, `firewall.mail = { action = "deny", ports = [26] }`,
		`volumes.data = { size_gb = 2, mount = "/data" }`, `volumes.more = { size_gb = 1, mount = "/more" }`)
	w.remove("manifests/vm-b/old.toml")
	w.replace("manifests/vm-a/pdns.toml", "pdns:1", "pdns:2")
	w.replace(appManifest, "app.hosted", "www.hosted")
	return []string{"--prune"}
}

// A scenario makes a world in which an apply is due, and returns the flags of that.
type scenario struct {
	name    string
	sample  uint64 // as for func sample
	prepare func(*testing.T) (*world, []string)
}

func scenarios() []scenario {
	return []scenario{
		{"shop from nothing", 0, func(t *testing.T) (*world, []string) { return newWorld(t, "shop"), nil }},
		{"shop update", 0, func(t *testing.T) (*world, []string) {
			w := newWorld(t, "shop")
			w.must("apply", "--yes")
			return w, w.update()
		}},
		{"hosted from nothing", 2, func(t *testing.T) (*world, []string) { return hostedWorld(t, furnish), nil }},
		{"hosted update", 2, func(t *testing.T) (*world, []string) {
			w := hostedWorld(t, furnish)
			w.must("apply", "--yes")
			return w, w.updateHosted()
		}},
	}
}

// reference returns the writes of the apply when nothing goes wrong, and the shape that it leaves.
func (s scenario) reference(t *testing.T) (written []call, shape []string) {
	w, flags := s.prepare(t)
	written = writing(w.record(func() { w.must("apply --yes", flags...) }))
	w.converge(flags...)
	return written, w.shape()
}

// A mishap is a way in which a write goes wrong.
type mishap struct {
	name  string
	fault sandbox.Fault
	kills bool
}

// failWrite applies while one write goes wrong.
func (w *world) failWrite(victim *sight, m mishap, flags []string) result {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	stop := w.intercept(func(c call) sandbox.Fault {
		switch {
		case ctx.Err() != nil:
			return sandbox.Drop // the dead say nothing
		case !victim.hits(c):
			return sandbox.None
		case m.kills:
			kill()
		}
		return m.fault
	})
	defer stop()
	return w.runApp(ctx, func(*cli.App) {}, append([]string{"apply", "--env=prod", "--yes"}, flags...)...)
}

// Whichever write goes wrong, and however, the next apply finishes the job.
func TestEveryWriteCanFail(t *testing.T) {
	t.Parallel()
	mishaps := []mishap{
		{"killed before", sandbox.Drop, true},
		{"killed after", sandbox.LostAnswer, true},
		{"error", sandbox.Error, false},
		{"lost answer", sandbox.LostAnswer, false},
	}
	tally := newTally(t)
	for _, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			written, want := s.reference(t)
			t.Logf("%d writes", len(written))
			for _, m := range mishaps {
				t.Run(m.name, func(t *testing.T) {
					t.Parallel()
					for _, write := range sample(t, targets(written), s.sample) {
						t.Run(write.name(), func(t *testing.T) {
							w, flags := s.prepare(t)
							victim := &sight{target: write}
							r := w.failWrite(victim, m, flags)
							victim.mustHaveFired(t)
							tally.add(m.name, write.call, r.status != 0)
							w.must("apply --yes", flags...)
							w.must("plan --detailed-exitcode", flags...)
							w.hasShape(want)
						})
					}
				})
			}
		})
	}
}

// The cloud may carry out a killed run's write just ahead of the same write of
// the next run, which still finishes the job. Servers are looked for beforehand.
func TestEveryCloudWriteCanComeLate(t *testing.T) {
	t.Parallel()
	tally := newTally(t)
	for _, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			written, want := s.reference(t)
			late := slices.DeleteFunc(targets(written), func(write target) bool {
				return write.system != "openstack" || strings.HasSuffix(write.text, "/servers")
			})
			t.Logf("%d writes", len(late))
			for _, write := range sample(t, late, s.sample) {
				t.Run(write.name(), func(t *testing.T) {
					w, flags := s.prepare(t)
					victim, count := &sight{target: write}, 0
					stop := w.intercept(func(c call) sandbox.Fault {
						if c.writes {
							count++
						}
						if victim.hits(c) {
							return sandbox.Twice
						}
						return sandbox.None
					})
					r := w.must("apply --yes", flags...)
					stop()
					victim.mustHaveFired(t)
					// The run was refused, or it has had a copy to remove.
					tally.add("twice", write.call, strings.Contains(r.stderr, "Planning anew") || count > len(written))
					w.converge(flags...)
					w.hasShape(want)
				})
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
	w.Tap.Intercept(nil)
	if tries != 2 {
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
			deploys++
			if deploys == 1 {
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
	receipts := strings.Join(slices.Collect(maps.Keys(w.controller.Secrets())), " ")
	if deploys != 1 || strings.Count(receipts, "_ok") != 1 || strings.Contains(receipts, "pending") {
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
		app.Interrupts, app.Stderr = interrupts, watch(app.Stderr, "to stay up", func() {
			interrupts <- os.Interrupt
			interrupts <- os.Interrupt
		})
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
