package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A container is the part of `docker inspect` that matters here.
type container struct {
	ID, Name, Image string
	RestartCount    int
	State           struct {
		Status                string
		ExitCode              int
		OOMKilled             bool
		StartedAt, FinishedAt time.Time
	}
	Config struct {
		Image  string
		Labels map[string]string
		Env    []string
	}
	HostConfig struct {
		Memory       resource.Memory
		PortBindings map[string][]struct{ HostIP, HostPort string }
	}
	Mounts []struct {
		Type, Name, Source string
		RW                 bool
	}
	NetworkSettings struct {
		Networks map[string]struct{ IPAddress string }
	}
}

func (c container) on(vm string) resource.Container {
	name := strings.TrimPrefix(c.Name, "/")
	out := resource.Container{
		ID: cmp.Or(c.ID, name), Name: name, VM: vm, Image: c.Config.Image, Restarts: c.RestartCount,
		State: c.State.Status, ExitCode: c.State.ExitCode, OOMKilled: c.State.OOMKilled,
		Started: c.State.StartedAt, Ended: c.State.FinishedAt, ImageID: c.Image, MemoryLimit: c.HostConfig.Memory,
		Managed: c.Config.Labels["orca.managed"] != "",
		Domains: strings.FieldsFunc(c.Config.Labels["orca.domains"], func(r rune) bool { return r == ',' }),
	}
	for _, m := range c.Mounts {
		out.Sources = append(out.Sources, m.Source)
		if m.Type == "volume" {
			out.Volumes = append(out.Volumes, m.Name)
		} else if m.Type == "bind" && m.RW {
			out.Writable = append(out.Writable, m.Source)
		}
	}
	out.Env = make(map[string]string, len(c.Config.Env))
	for _, entry := range c.Config.Env {
		variable, value, _ := strings.Cut(entry, "=")
		out.Env[variable] = resource.Digest(value)
	}
	for _, inside := range slices.Sorted(maps.Keys(c.HostConfig.PortBindings)) {
		_, protocol, _ := strings.Cut(inside, "/")
		for _, b := range c.HostConfig.PortBindings[inside] {
			out.Bindings = append(out.Bindings, resource.Binding{IP: b.HostIP, Port: b.HostPort + "/" + protocol})
		}
	}
	for _, network := range slices.Sorted(maps.Keys(c.NetworkSettings.Networks)) {
		out.IP = cmp.Or(out.IP, c.NetworkSettings.Networks[network].IPAddress)
	}
	return out
}

// VMs returns the VMs that can be asked.
func (p *Provider) VMs() (names []string) {
	for _, vm := range p.run.Place().VMs {
		if p.cfg.Pool.Reachable(vm.Name) {
			names = append(names, vm.Name)
		}
	}
	return names
}

// Containers returns those of a VM, running or not, whose name has the text in it.
func (p *Provider) Containers(ctx context.Context, vm, text string) ([]resource.Container, error) {
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	if err != nil {
		return nil, err
	}
	return containersOver(ctx, conn, vm, text)
}

func containersOver(ctx context.Context, conn remote.Machine, vm, text string) ([]resource.Container, error) {
	ids, err := conn.Run(ctx, "docker", "ps", "--all", "--quiet", "--filter", "name="+regexp.QuoteMeta(text))
	if remote.Failed(err) {
		return nil, fmt.Errorf("%s: %w: %w", vm, resource.ErrNoDocker, err)
	} else if err != nil || strings.TrimSpace(ids) == "" {
		return nil, err
	}
	out, err := conn.Run(ctx, append([]string{"docker", "inspect"}, strings.Fields(ids)...)...)
	if err := unlessGone(err); err != nil {
		return nil, err
	}
	var found []container
	if err := json.Unmarshal([]byte(out), &found); err != nil {
		return nil, errors.New("docker inspect printed no list of containers")
	}
	containers := make([]resource.Container, len(found))
	for i, c := range found {
		containers[i] = c.on(vm)
	}
	slices.SortFunc(containers, func(a, b resource.Container) int { return cmp.Compare(a.Name, b.Name) })
	return containers, nil
}

// unlessGone forgives a command of which a container has gone, or is going, by
// another's hand. Docker still deals with the other containers that it was given.
func unlessGone(err error) error {
	if text := strings.ToLower(fmt.Sprint(err)); strings.Contains(text, "no such") || strings.Contains(text, "already in progress") {
		return nil
	}
	return err
}

// Stop ends a container, with the 30 s of grace that the controller gives.
func (p *Provider) Stop(ctx context.Context, c resource.Container) error {
	return p.docker(ctx, c, "stop", "--time", "30")
}

// Remove ends a container and removes it. Its volumes stay.
func (p *Provider) Remove(ctx context.Context, c resource.Container) error {
	if err := p.Stop(ctx, c); err != nil {
		return err
	}
	return p.docker(ctx, c, "rm", "--force")
}

func (p *Provider) docker(ctx context.Context, c resource.Container, words ...string) error {
	conn, err := p.cfg.Pool.Conn(ctx, c.VM)
	if err != nil {
		return err
	}
	_, err = conn.Run(ctx, slices.Concat([]string{"docker"}, words, []string{c.ID})...)
	return unlessGone(err)
}

// Logs returns a container's log, which may hold secrets.
func (p *Provider) Logs(ctx context.Context, c resource.Container, tail int, follow bool) (io.ReadCloser, error) {
	d, err := p.Daemon(ctx, c.VM)
	if err != nil {
		return nil, err
	}
	return d.Logs(ctx, c, resource.LogPart{Tail: tail, Follow: follow})
}
