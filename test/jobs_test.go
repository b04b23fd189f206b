package test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox"
)

const appJobs = `[[job]]
name = "migrate"
from = "app"
before = ["app"]

[[job]]
name = "nightly"
from = "app"
schedule = "@daily"
`

func withJobs(w *world) { w.write("manifests/vm-b/jobs.toml", appJobs) }

// Promise 11, with orca killed at each write of a deploy, before it and after it.
func TestAJobRunsOnceAndFirstWhereverOrcaIsKilled(t *testing.T) {
	w := runningWorld(t, withJobs)
	version := 1
	bump := func() (image string) {
		w.replace("manifests/vm-b/app.toml", fmt.Sprintf(`"app:%d"`, version), fmt.Sprintf(`"app:%d"`, version+1))
		w.write("manifests/vm-b/jobs.toml", strings.Replace(appJobs, "@daily", fmt.Sprintf("%d 0 * * *", version%60), 1))
		version++
		w.controller.JobRuns()
		return fmt.Sprint("app:", version)
	}
	w.controller.DuringJobs(func(j *resource.Job) {
		for _, c := range w.controller.Containers() {
			if c.Image == j.Image {
				t.Errorf("%s runs %s before its migration has ended", c.Name, c.Image)
			}
		}
	})
	bump()
	calls := writing(w.record(func() { w.must("apply", "--yes") }))
	killed := 0
	for nth := range calls {
		fault := []sandbox.Fault{sandbox.Drop, sandbox.LostAnswer}[nth%2]
		if strings.Contains(calls[nth].text, "systemd-run") {
			fault = sandbox.LostAnswer
		}
		image, seen := bump(), 0
		ctx, kill := context.WithCancel(context.Background())
		stop := w.intercept(func(c call) sandbox.Fault {
			switch {
			case ctx.Err() != nil:
				return sandbox.Drop
			case c.writes && seen == nth:
				killed++
				kill()
				return fault
			case c.writes:
				seen++
			}
			return sandbox.None
		})
		w.runApp(ctx, func(*cli.App) {}, "apply", "--env=prod", "--yes")
		stop()
		kill()
		w.must("apply", "--yes")
		w.must("plan", "--detailed-exitcode")
		w.equal(strings.Join(w.controller.JobRuns(), "; "), "migrate "+image)
		w.runs("app", image)
	}
	if killed < len(calls)/2 {
		t.Fatalf("only %d of %d applies were killed", killed, len(calls))
	}
}

func TestTheNextApplyWaitsForARunUnderWay(t *testing.T) {
	w := runningWorld(t, withJobs)
	w.controller.JobRuns()
	w.replace("manifests/vm-b/app.toml", "app:1", "app:2")
	ctx, kill := context.WithCancel(context.Background())
	release := make(chan struct{})
	w.controller.DuringJobs(func(*resource.Job) {
		kill()
		<-release
	})
	w.expect(w.runApp(ctx, func(*cli.App) {}, "apply", "--env=prod", "--yes"), 1, "it goes on")
	w.expect(w.run("status", "migrate"), 0, "running")

	// That run fails. Its failure is the next apply's, which does not try again.
	w.controller.FailJob("migrate", true)
	var once sync.Once
	stop := w.intercept(func(c call) sandbox.Fault {
		if strings.HasSuffix(c.text, "job.migrate/lock true") && !strings.Contains(c.text, "--nonblock") {
			once.Do(func() { close(release) })
		}
		return sandbox.None
	})
	w.expect(w.run("apply", "--yes"), 1, "waiting for the run that is under way", "told to fail")
	stop()
	w.equal(strings.Join(w.controller.JobRuns(), "; "), "migrate app:2")
	w.runs("app", "app:1")
	w.controller.FailJob("migrate", false)
	w.converge()
}

func TestARunThatARebootCutsOffDoesNotCount(t *testing.T) {
	w := runningWorld(t, withJobs)
	const folder = "/var/lib/orca-tree/.tasks/job.migrate/"
	host := w.controller.Host("vm-b")
	last, _ := host.Read(folder + "last")
	host.Write(folder+"last", strings.Replace(last, "succeeded", "running", 1))
	host.Write(folder+"succeeded", "")
	w.expect(w.run("status", "--check"), 1, "its last run was cut off")
	w.controller.JobRuns()
	w.converge()
	w.equal(strings.Join(w.controller.JobRuns(), "; "), "migrate app:1")
}

func TestAServiceWaitsForAJobThatCannotBeRead(t *testing.T) {
	w := runningWorld(t, withThirdVM, func(w *world) {
		w.write("manifests/vm-c/job.toml", "[[job]]\nname = \"far\"\nimage = \"tool:1\"\nbefore = [\"app\"]\n")
	})
	w.replace("manifests/vm-b/app.toml", "app:1", "app:2")
	mend := w.silenceSSH("vm-c", "Dial")
	w.expect(w.run("apply", "--yes"), 1, "it needs job/far")
	w.runs("app", "app:1")
	mend()
	w.converge()
}

func TestAJobsImageIsPromotedOnceItHasSucceeded(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("1", 64)
	w := runningWorld(t, func(w *world) {
		w.write("manifests/vm-b/job.toml", "[[job]]\nname = \"seed\"\nimage = \"tool:1\"\nafter = [\"app\"]\n")
		w.write("overlays/next/overlay.toml", "[env]\ningress = \"vm-a\"\n[ssh]\n")
	})
	promote := func() result {
		return w.runApp(context.Background(), func(*cli.App) {}, "promote", "--from=prod", "--to=next", "seed", "--yes")
	}
	w.expect(promote(), 1, "without a digest")
	w.must("pin", "seed=tool:2"+digest)
	w.controller.FailJob("seed", true)
	w.expect(w.run("apply", "--yes"), 1)
	w.expect(promote(), 1, "failed, or has not ended")
	w.controller.FailJob("seed", false)
	w.converge()
	w.expect(promote(), 0, "job/seed", "tool:2"+digest)
}
