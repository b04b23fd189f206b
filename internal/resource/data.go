package resource

import (
	"path"
	"slices"
	"strings"
)

// IsReadOnly reports whether an entry of mounts is.
func IsReadOnly(mount string) bool {
	parts := strings.Split(mount, ":")
	return len(parts) > 2 && slices.Contains(strings.Split(parts[2], ","), "ro")
}

// A Presence is a service as the controller has it.
type Presence struct {
	VM, Image    string
	Replicas     int
	Paused, Runs bool
	// Proven says that it has passed its gate as it is.
	Proven bool
	// HasVolume says that it has been given one, and Settled that the tree has that where it is.
	HasVolume, Settled bool
	// Mounted has the sources of those of its mounts that hold data.
	Mounted []string
	// Dependents names the services that depend on it directly.
	Dependents []string
	// Obstacle says why it could not be stopped, if so.
	Obstacle string
}

// IsWithin reports whether a path is a folder, or lies in it.
func IsWithin(name, folder string) bool {
	return strings.HasPrefix(name+"/", strings.TrimSuffix(folder, "/")+"/")
}

// HoldsData reports whether the source of a writable mount on a VM has what a service would miss on another.
func (e *Environment) HoldsData(vm, source string) bool {
	system := []string{"/dev", "/proc", "/sys", "/run", "/var/run", "/etc/localtime", "/etc/timezone", HostDir}
	described := e.VM(vm)
	fromTree := described != nil && slices.ContainsFunc(described.Files, func(f File) bool { return f.Path == source })
	return !fromTree && source != "/" && !slices.ContainsFunc(system, func(folder string) bool { return IsWithin(source, folder) })
}

// DataMounts returns those of a service's mounts that hold data.
func (e *Environment) DataMounts(s *Service) []string {
	return slices.DeleteFunc(slices.Clone(s.Mounts), func(mount string) bool {
		return IsReadOnly(mount) || !e.HoldsData(s.Node(), sourceOf(mount))
	})
}

// AwaitedData returns the changes of data that have to come before a container starts: that of the
// service itself, and those of the services whose volume or folders it mounts.
func (r *Run) AwaitedData(s *Spec) (changes []Address) {
	for _, name := range r.Facts.Fated() {
		owner := r.Env.Service(name)
		sources := []string{VolumeName(name)}
		for _, mount := range r.Env.DataMounts(owner) {
			sources = append(sources, sourceOf(mount))
		}
		shares := slices.ContainsFunc(s.Mounts, func(mount string) bool {
			return slices.ContainsFunc(sources, func(source string) bool { return IsWithin(sourceOf(mount), source) })
		})
		if name == s.Name || shares && owner.Node() == s.Node() {
			changes = append(changes, KindData.Address(name))
		}
	}
	return changes
}

func sourceOf(mount string) string {
	source, _, _ := strings.Cut(mount, ":")
	return path.Clean(source)
}
