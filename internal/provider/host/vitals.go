package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"yourplatform.com/orca/internal/resource"
)

// Vitals returns how a container fares. With an error, it has all that could be found out.
func (d Daemon) Vitals(ctx context.Context, c resource.Container) (resource.ContainerStatus, error) {
	status := resource.ContainerStatus{
		Name: c.Name, VM: c.VM, State: c.State, Started: c.Started, Restarts: c.Restarts, MemoryLimit: c.MemoryLimit,
	}
	var digestErr, exitErr, useErr error
	status.Digest, digestErr = d.digest(ctx, c)
	status.LastExit, exitErr = d.lastExit(ctx, c)
	if c.Runs() {
		status.Use, useErr = d.use(ctx, c)
	}
	return status, errors.Join(digestErr, exitErr, useErr)
}

// digest returns the one by which a registry knows the container's image, or "" if that was built here.
func (d Daemon) digest(ctx context.Context, c resource.Container) (string, error) {
	if _, pinned, ok := strings.Cut(c.Image, "@"); ok {
		return pinned, nil
	}
	out, err := d.machine.Run(ctx, "docker", "image", "inspect", c.ImageID)
	if err != nil {
		return "", err
	}
	var images []struct{ RepoDigests []string }
	if err := json.Unmarshal([]byte(out), &images); err != nil || len(images) != 1 {
		return "", errors.New("docker image inspect printed no image")
	}
	var digest string
	for _, reference := range images[0].RepoDigests {
		repository, its, _ := strings.Cut(reference, "@")
		if digest == "" || strings.HasPrefix(c.Image, repository+":") {
			digest = its
		}
	}
	return digest, nil
}

// lastExit returns nil for a container that has never ended.
func (d Daemon) lastExit(ctx context.Context, c resource.Container) (*resource.Exit, error) {
	if c.Ended.IsZero() {
		return nil, nil
	} else if !c.Runs() {
		return &resource.Exit{At: c.Ended, Code: &c.ExitCode, OutOfMemory: &c.OOMKilled}, nil
	}
	// A start wipes how the container had ended. Docker's last 256 events may still tell.
	exit := &resource.Exit{At: c.Ended}
	out, err := d.machine.Run(ctx, "docker", "events", "--since", "1", "--until", "0s", "--filter", "container="+c.ID,
		"--format", "{{json .}}")
	starved := false
	for line := range strings.Lines(out) {
		var event struct {
			Action string
			Actor  struct{ Attributes struct{ ExitCode string } }
		}
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			return exit, errors.New("docker events printed no event")
		}
		switch event.Action {
		case "oom":
			starved = true
		case "die":
			code, _ := strconv.Atoi(event.Actor.Attributes.ExitCode)
			exit.Code, exit.OutOfMemory, starved = &code, new(starved), false
		}
	}
	return exit, err
}

// use returns nil where the kernel keeps no account.
func (d Daemon) use(ctx context.Context, c resource.Container) (*resource.Use, error) {
	out, err := d.machine.Run(ctx, "docker", "stats", "--no-stream", "--format", "{{json .}}", c.ID)
	if err != nil {
		return nil, err
	}
	var stats struct{ MemUsage, CPUPerc string } // such as "12.5MiB / 256MiB" and "0.31%"
	jsonErr := json.Unmarshal([]byte(out), &stats)
	used, _, _ := strings.Cut(stats.MemUsage, " / ")
	memory, memoryErr := humanize.ParseBytes(used)
	cpu, cpuErr := strconv.ParseFloat(strings.TrimSuffix(stats.CPUPerc, "%"), 64)
	if errors.Join(jsonErr, memoryErr, cpuErr) != nil {
		return nil, fmt.Errorf("docker stats printed no figures for %s", c.Name)
	} else if memory == 0 {
		return nil, nil
	}
	return &resource.Use{Memory: resource.Memory(memory), CPUPercent: cpu}, nil
}
