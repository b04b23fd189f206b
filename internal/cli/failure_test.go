package cli

import (
	"strings"
	"syscall"
	"testing"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestALostResultIsAFailure(t *testing.T) {
	dir := t.TempDir()
	for _, line := range []string{"init .", "--help", "validate", "validate --format json", "plan --env prod", "graph --env prod"} {
		var stderr strings.Builder
		app := &App{Stdout: fullDisk{}, Stderr: &stderr, Getenv: func(string) string { return "" }, Dir: dir}
		status := app.Run(t.Context(), strings.Fields(line))
		if status != 1 || strings.Count(stderr.String(), "could not be written") != 1 {
			t.Errorf("%s: status %d, and %q", line, status, &stderr)
		}
	}
}
