package openstack

import (
	"fmt"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// dockerVolumes is where the data of services lies on a VM.
const dockerVolumes = "/var/lib/docker/volumes"

// dataVolume returns the address of the volume that the tree mounts there, or "".
func (d *planner) dataVolume(name string) (a resource.Address) {
	var deepest string
	if vm := d.run.Env.VM(name); vm != nil {
		for _, v := range vm.Volumes {
			if _, holds := strings.CutPrefix(dockerVolumes+"/", v.Mount+"/"); holds && len(v.Mount) > len(deepest) {
				a, deepest = resource.KindVolume.Address(name, v.Name), v.Mount
			}
		}
	}
	return a
}

// dataOn names the services that have data on a VM, be they in the tree or left over.
func (d *planner) dataOn(vm string) string {
	var names []string
	for i := range d.run.Env.Services {
		if s := &d.run.Env.Services[i]; s.Node() == vm && s.Volume != nil && s.Held == "" {
			names = append(names, s.Name)
		}
	}
	for _, l := range d.run.Facts.Leftovers() {
		if l.VM == vm && l.HasData {
			names = append(names, l.Name)
		}
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

func (d *planner) rootDiskLoss(vm string) string {
	const loss = "everything on the root disk"
	if names := d.dataOn(vm); names != "" && d.dataVolume(vm) == "" {
		return loss + ", which may hold the data of " + names
	}
	return loss
}

// volumeLoss cannot tell where a volume that has left the tree was mounted.
func (d *planner) volumeLoss(a resource.Address, v *volume) string {
	loss, vm := fmt.Sprintf("everything on the %d GB volume", v.Size), d.run.Env.VM(vmOf(a))
	if names := d.dataOn(vmOf(a)); names != "" && (d.dataVolume(vmOf(a)) == a || vm == nil || volumeAt(vm, a) == nil) {
		return loss + ", which may hold the data of " + names
	}
	return loss
}
