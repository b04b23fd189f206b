package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A tool is a program with the folder and the variables that it runs in. It
// inherits none, so it knows of no proxy, no credentials and no other cloud.
type tool struct {
	program, dir string
	variables    []string
}

// A sample is what one run of a tool cost.
type sample struct {
	wall, cpu time.Duration
	peakMiB   int64
	stderr    string
}

// run runs the tool, with stdout to the null device.
func (t tool) run(ctx context.Context, args ...string) (sample, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, t.program, args...)
	cmd.Dir, cmd.Stderr = t.dir, &stderr
	cmd.Env = append([]string{"PATH=/usr/bin:/bin", "HOME=" + t.dir}, t.variables...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it records what it has built
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return sample{}, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	state := cmd.ProcessState
	cpu, peakMiB := state.UserTime()+state.SystemTime(), state.SysUsage().(*syscall.Rusage).Maxrss>>10
	return sample{time.Since(start), cpu, peakMiB, stderr.String()}, nil
}

// median runs the tool several times, and returns the median of each cost.
func (t tool) median(ctx context.Context, runs int, args ...string) (sample, error) {
	return median(runs, func() (sample, error) { return t.run(ctx, args...) })
}

func median(runs int, take func() (sample, error)) (sample, error) {
	var (
		wall, cpu []time.Duration
		peak      []int64
	)
	for range runs {
		s, err := take()
		if err != nil {
			return s, err
		}
		wall, cpu, peak = append(wall, s.wall), append(cpu, s.cpu), append(peak, s.peakMiB)
	}
	return sample{wall: medianOf(wall), cpu: medianOf(cpu), peakMiB: medianOf(peak)}, nil
}

func medianOf[T cmp.Ordered](values []T) T {
	slices.Sort(values)
	return values[len(values)/2]
}

// request matches a request in the log of orca --verbose or of OpenTofu's provider.
var request = regexp.MustCompile(`(?m)(^|OpenStack Request URL: )[A-Z]+ http://`)

func (s sample) requests() int { return len(request.FindAllString(s.stderr, -1)) }

func (s sample) usage() string {
	return fmt.Sprintf("%.3f s of CPU, %d MiB", s.cpu.Seconds(), s.peakMiB)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func ratio(a, b time.Duration) string { return fmt.Sprintf("%.1f", float64(a)/float64(b)) }
