// Package storage is what is done on a VM to the data of services: saving it with restic,
// fetching it back, sending it to another VM, and putting it in place.
//
// New data is never written where the service would find it. It is made ready beside
// that, checked, and then exchanged by renaming, which can be cut off and run again.
// What it replaces is set aside, and removed only if a snapshot has it.
package storage

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// A Place is a folder that holds data of a service: a volume of Docker's, or a Path on the VM.
type Place struct {
	Volume string `json:"volume,omitempty"`
	Path   string `json:"path,omitempty"`
	// Target is where the container has it, and Saved where a snapshot does.
	Target string `json:"target,omitempty"`
	Saved  string `json:"saved"`
}

func (p Place) String() string { return p.Volume + p.Path }

// The paths in a snapshot. They say nothing of the VM, so that one fits another environment.
const (
	SavedVolume = "/volume"
	SavedDump   = "/dump"
	savedMounts = "/mounts"
)

// PlacesOf returns a service's volume, or those of its replicas, and some of its mounts.
func PlacesOf(s *resource.Spec, mounts []string) (places []Place) {
	for i := range max(s.Count(), 1) {
		switch {
		case s.Volume == nil:
		case s.Count() <= 1:
			places = append(places, Place{Volume: resource.VolumeName(s.Name), Target: s.Volume.Path, Saved: SavedVolume})
		default:
			replica := fmt.Sprint("-", i)
			places = append(places, Place{Volume: resource.VolumeName(s.Name + replica), Saved: SavedVolume + replica})
		}
	}
	if len(places) > 1 {
		places[0].Target = s.Volume.Path // a scratch container stands for the first replica
	}
	for _, mount := range mounts {
		parts := strings.Split(mount, ":")
		p := Place{Volume: parts[0], Target: parts[1], Saved: path.Join(savedMounts, parts[1])}
		if path.IsAbs(parts[0]) {
			p.Volume, p.Path = "", path.Clean(parts[0])
		}
		places = append(places, p)
	}
	return places
}

// BackedUp returns the places that a service's backup takes.
func BackedUp(s *resource.Service) []Place {
	if s.Saving == nil || s.Saving.Method == resource.NoBackup {
		return nil
	}
	return PlacesOf(&s.Spec, s.Saving.Mounts)
}

// NotIn returns those of the places that a snapshot lacks.
func NotIn(snapshot *resource.Snapshot, places []Place) []Place {
	had := In(snapshot, places)
	return slices.DeleteFunc(slices.Clone(places), func(p Place) bool { return slices.Contains(had, p) })
}

// In returns those of the places that a snapshot has, as files or as a dump.
func In(snapshot *resource.Snapshot, places []Place) []Place {
	return slices.DeleteFunc(slices.Clone(places), func(p Place) bool {
		dumped := p.Saved == SavedVolume && slices.Contains(snapshot.Paths, SavedDump)
		return !dumped && !slices.Contains(snapshot.Paths, p.Saved)
	})
}

// asFiles returns the places that a method takes as they are.
func asFiles(method resource.Method, places []Place) []Place {
	return slices.DeleteFunc(slices.Clone(places), func(p Place) bool { return method.Dumps() && p.Saved == SavedVolume })
}

// Outlives reports whether a place lies on one of a VM's volumes, and not on its root disk.
func (p Place) Outlives(vm *resource.VM) bool {
	folder := cmp.Or(p.Path, "/var/lib/docker/volumes")
	return slices.ContainsFunc(vm.Volumes, func(v resource.Volume) bool { return v.Mount != "" && resource.IsWithin(folder, v.Mount) })
}

// containersOf returns the filter of docker ps for those of a service.
func containersOf(service string, replicas int) string {
	if replicas > 1 {
		return "^/?orca-" + regexp.QuoteMeta(service) + "-[0-9]+$"
	}
	return "^/?orca-" + regexp.QuoteMeta(service) + "$"
}
