package host

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// The master only records a new probe or policy. An agent compares more keys, and
// at its next reconnect replaces a container that was made before. Nothing can be
// asked whether that is due, so a file with the container's id says it.

const outdatedDir = resource.HostDir + "/.outdated"

// MarkOutdated notes that a container is no longer as its record says.
func (p *Provider) MarkOutdated(ctx context.Context, c resource.Container) error {
	files, err := p.filesOn(ctx, c.VM)
	if err != nil {
		return err
	}
	if err := files.MkdirPrivate(resource.HostDir); err != nil {
		return err
	}
	return files.Install(path.Join(outdatedDir, c.Name), remote.Attributes{Mode: 0o600}, func(draft string) error {
		return files.Upload(draft, strings.NewReader(c.ID))
	})
}

// readOutdated returns the services on a VM whose containers are marked so.
func (p *Provider) readOutdated(ctx context.Context, vm string) (services []string, err error) {
	files, err := p.filesOn(ctx, vm)
	if err != nil {
		return nil, err
	}
	marks, err := files.ReadDir(outdatedDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	containers, err := p.Containers(ctx, vm, "orca-")
	if err != nil && !errors.Is(err, resource.ErrNoDocker) {
		return nil, err
	}
	for _, c := range containers {
		if !slices.ContainsFunc(marks, func(mark fs.FileInfo) bool { return mark.Name() == c.Name }) {
			continue
		}
		id, err := files.ReadFile(path.Join(outdatedDir, c.Name), maxRead)
		if err != nil {
			return nil, err
		} else if string(id) == c.ID {
			services = append(services, strings.TrimPrefix(c.Name, "orca-"))
		}
	}
	return services, nil
}
