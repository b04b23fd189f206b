package test

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/cli"
	"yourplatform.com/orca/internal/sandbox"
)

// command returns orca as a process of its own, in the world.
func (w *world) command(args ...string) *exec.Cmd {
	cmd := exec.Command("orca", args...) // TestMain has put it on the path
	cmd.Dir, cmd.Env = w.dir, []string{"PATH=" + os.Getenv("PATH"), "USER=tester", "GORACE=atexit_sleep_ms=0"}
	for name, value := range w.variables {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if w.pace == 0 {
		cmd.Env = append(cmd.Env, "REAL_SERVERS=1")
	}
	return cmd
}

// race starts n applies at once, and holds up the one that gets the lock until
// all others have ended.
func (w *world) race(n int) {
	w.t.Helper()
	ended, proceed := make(chan result), make(chan struct{})
	defer w.Tap.Intercept(nil)
	w.Tap.Intercept(func(sandbox.Request) sandbox.Fault {
		<-proceed
		return sandbox.None
	})
	for range n {
		go func() {
			cmd := w.command("apply", "--env", w.env.Name, "--yes")
			out, _ := cmd.CombinedOutput()
			ended <- result{status: cmd.ProcessState.ExitCode(), stdout: string(out)}
		}()
	}
	var losers []result
	for range n - 1 {
		losers = append(losers, <-ended)
	}
	close(proceed)
	w.expect(<-ended, 0, "Applied")
	for _, r := range losers {
		w.expect(r, 1, "is locked by tester on", "orca apply, process", "since 20")
	}
	if history := w.must("history").stdout; strings.Count(history, "\n") != 2 {
		w.t.Fatalf("want one run:\n%s", history)
	}
	w.converge()
}

func TestAppliesRaceOnAFolder(t *testing.T) {
	t.Parallel()
	newWorld(t, "shop").race(20)
}

// holdLock starts an apply that stays in its first health gate.
func (w *world) holdLock() (*exec.Cmd, *lockedBuffer) {
	w.t.Helper()
	w.replace("overlays/prod/overlay.toml", `"0s"`, `"10m"`)
	cmd, output, gating := w.command("apply", "--env=prod", "--yes"), new(lockedBuffer), make(chan struct{})
	cmd.Stderr = watch(output, "to stay up", func() { close(gating) })
	w.check(cmd.Start())
	w.t.Cleanup(func() { _ = cmd.Process.Kill() })
	<-gating
	w.replace("overlays/prod/overlay.toml", `"10m"`, `"0s"`)
	return cmd, output
}

// outliveHolder waits for the lock of an apply that is killed meanwhile.
func (w *world) outliveHolder() {
	w.t.Helper()
	holder, _ := w.holdLock()
	w.must("plan") // which takes no lock
	r := w.runApp(context.Background(), func(app *cli.App) {
		app.Stderr = watch(app.Stderr, "Waiting", func() { _ = holder.Process.Kill() })
	}, "apply", "--env=prod", "--yes", "--lock-timeout=60s")
	_ = holder.Wait()
	w.expect(r, 0, "Waiting: "+w.env.Cluster+" is locked by tester", "its last deploy did not end healthy")
	w.expect(w.run("history"), 0, "unfinished", "succeeded")
	w.converge()
}

func TestDeadHolderOnAFolder(t *testing.T) {
	t.Parallel()
	newWorld(t, "shop").outliveHolder()
}

func (w *world) unlockHolder() {
	w.t.Helper()
	w.expect(w.run("unlock"), 0, "is not locked")
	holder, output := w.holdLock()
	w.expect(w.run("unlock"), 0, "The run of tester stops")
	if err := holder.Wait(); err == nil || !strings.Contains(output.String(), "the lock was lost") {
		w.t.Fatalf("the holder ended with %v:\n%s", err, output)
	}
	w.converge()
}

func TestUnlockOnAFolder(t *testing.T) {
	t.Parallel()
	newWorld(t, "shop").unlockHolder()
}
