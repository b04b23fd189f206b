package render

import (
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// A mount is an entry of mounts, taken apart. Its source is a path on the VM or the name of a volume.
type mount struct {
	source, target string
	readOnly       bool
}

// isMount reports whether text is source:target[:options], the source being a path or the name of a volume.
func isMount(text string) bool {
	parts := strings.Split(text, ":")
	if len(parts) < 2 || len(parts) > 3 {
		return false
	}
	source, target := parts[0], parts[1]
	return path.IsAbs(target) && (path.IsAbs(source) || namePattern.MatchString(source))
}

func parseMount(entry string) mount {
	source, rest, _ := strings.Cut(entry, ":")
	target, options, _ := strings.Cut(rest, ":")
	return mount{path.Clean(source), path.Clean(target), slices.Contains(strings.Split(options, ","), "ro")}
}

// isIn reports whether the source is one of the folders, or lies below one.
func (m mount) isIn(folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return m.source == folder || strings.HasPrefix(m.source, folder+"/") })
}

// systemFolders are the VM's own, though a service may keep something in a folder below one.
var systemFolders = []string{"/boot", "/etc", "/lib", "/tmp", "/usr", "/var/log", "/var/tmp", "/var/lib/docker"}

// isSystem reports whether the source is sure to belong to the VM, which would not survive a restore of it.
func (m mount) isSystem() bool {
	holds := func(folder string) bool { return mount{source: folder}.isIn(m.source) }
	return m.source == "/" || strings.HasSuffix(m.source, ".sock") || m.isIn("/dev", "/proc", "/run", "/sys", "/var/run") ||
		slices.ContainsFunc(systemFolders, holds)
}

// savedMounts returns the entries of mounts that backup.paths names.
func (r *renderer) savedMounts(s *service, paths []string) (saved []string) {
	for i, name := range paths {
		at := s.node.ItemAt(i, "backup", "paths")
		named := slices.DeleteFunc(slices.Clone(s.Mounts), func(entry string) bool {
			m := parseMount(entry)
			return m.source != path.Clean(name) && m.target != path.Clean(name)
		})
		other := slices.IndexFunc(named, func(entry string) bool { return parseMount(entry).source != parseMount(named[0]).source })
		switch {
		case len(named) == 0 && r.env.Backups == nil:
		case len(named) == 0:
			r.errorf(at, "backup.paths names %q, which is not a mount of %s", name, s.Name).Fix("%s", r.mountHint(s, name))
		case other >= 0:
			r.errorf(at, "%q could mean both %q and %q", name, named[0], named[other]).Fix("Name the one that you mean by its other side.")
		case parseMount(named[0]).isSystem():
			r.errorf(at, "%s belongs to the VM, and a restore of %s would replace it", parseMount(named[0]).source, s.Name).
				Fix("Name a mount that has only the service's own data.")
		case !slices.Contains(saved, named[0]):
			saved = append(saved, named[0])
		}
	}
	return saved
}

func (r *renderer) mountHint(s *service, name string) string {
	if s.Volume != nil && path.Clean(name) == path.Clean(s.Volume.Path) {
		return "That is its volume, which is backed up anyway. Remove the entry."
	}
	if len(s.Mounts) == 0 {
		return "It has no mounts. Remove backup.paths: an overlay does that with unset."
	}
	var sides []string
	for _, entry := range s.Mounts {
		m := parseMount(entry)
		sides = append(sides, m.source, m.target)
	}
	return strings.TrimSpace("Name the source or the target of an entry of mounts. " + r.suggest(name, slices.Values(sides)))
}

// checkSavedOnce refuses a folder that is in two backups. A restore of either would undo part of the other's.
func (r *renderer) checkSavedOnce() {
	type saved struct {
		mount
		by *service
	}
	taken := map[string][]saved{} // by machine
	for _, s := range r.ordered {
		if r.env.Backups != nil && s.Volume != nil && s.Saving != nil && s.Saving.Method != resource.NoBackup {
			taken[s.machine] = append(taken[s.machine], saved{mount{source: resource.VolumeName(s.Name)}, s})
		}
	}
	for _, s := range r.ordered {
		if r.env.Backups == nil || s.Saving == nil || s.Saving.Method == resource.NoBackup {
			continue
		}
		for _, entry := range s.Saving.Mounts {
			m := parseMount(entry)
			i := slices.IndexFunc(taken[s.machine], func(other saved) bool {
				return other.by != s && (m.isIn(other.source) || other.isIn(m.source))
			})
			if i >= 0 {
				other := taken[s.machine][i]
				r.errorf(s.node.At("backup", "paths"), "%s backs up %s, and %s backs up %s", s.Name, m.source, other.by.Name, other.source).
					Fix("Keep it in one backup. A restore of that stops every service that mounts the folder.")
			}
			taken[s.machine] = append(taken[s.machine], saved{m, s})
		}
	}
}

// noteUnsavedMounts points out, once each, the places on a VM that a service writes to and no backup takes.
func (r *renderer) noteUnsavedMounts() {
	if r.env.Backups == nil {
		return
	}
	settled := map[string][]string{} // sources, by machine
	for _, s := range r.ordered {
		if s.Volume != nil {
			settled[s.machine] = append(settled[s.machine], resource.VolumeName(s.Name))
		}
		if s.Saving != nil {
			for _, entry := range s.Saving.Mounts {
				settled[s.machine] = append(settled[s.machine], parseMount(entry).source)
			}
		}
	}
	for _, s := range r.ordered {
		if s.in.Backup != nil && s.in.Backup.Method == resource.NoBackup {
			continue
		}
		for i, entry := range s.Mounts {
			m := parseMount(entry)
			if !isMount(entry) || m.readOnly || m.isSystem() || m.isIn(systemFolders...) || m.isIn(settled[s.machine]...) {
				continue
			}
			r.notef(s.node.ItemAt(i, "mounts"), "%s can write to %s, which is in no backup", s.Name, m.source).
				Fix("Add %q to backup.paths, here or in another service on %s that mounts it. If it only reads, add :ro.", m.source,
					s.machine)
			settled[s.machine] = append(settled[s.machine], m.source)
		}
	}
}
