//go:build real || live

package test

import (
	"os/exec"
	"strings"
)

// tool runs a program that must succeed, and returns all that it printed.
func (w *world) tool(words ...string) string {
	w.t.Helper()
	out, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		w.t.Fatalf("%q: %v\n%s", words, err, out)
	}
	return string(out)
}

// finish runs a process to its end.
func (w *world) finish(cmd *exec.Cmd) result {
	w.t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		w.check(err)
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}
