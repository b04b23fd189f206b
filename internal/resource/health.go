package resource

// fullDisk is the percentage from which a disk counts as unhealthy.
const fullDisk = 90

// Unhealthy returns all that a monitor should wake someone for.
func (s Status) Unhealthy() []Notice {
	var found Diff
	for _, vm := range s.VMs {
		at := KindVM.Address(vm.Name)
		if vm.State != "ACTIVE" && vm.State != "unmanaged" {
			found.Noticef(at, "it is %s", vm.State)
		}
		if vm.DisksUnknown != "" {
			found.Noticef(at, "its disks could not be read: %s", vm.DisksUnknown)
		}
		for _, d := range vm.Disks {
			if !d.Mounted {
				found.Noticef(at, "volume %s is not mounted at %s", d.Volume, d.Path)
			} else if d.Percent() >= fullDisk {
				found.Noticef(at, "%s is %d%% full", d.Path, d.Percent())
			}
		}
	}
	for _, service := range s.Services {
		at := KindService.Address(service.Name)
		if service.Health != "running" && service.Health != "held" {
			found.Noticef(at, "it is %s", service.Health)
		}
		for _, trouble := range service.Troubles {
			found.Noticef(at, "%s", trouble)
		}
		for _, c := range service.Certificates {
			if c.Problem != "" {
				found.Noticef(at, "%s %s", c.Domain, c.Problem)
			}
		}
	}
	for _, j := range s.Jobs {
		if j.Problem != "" {
			found.Noticef(KindJob.Address(j.Name), "%s", j.Problem)
		}
		if j.Last.IsFailure() {
			found.Noticef(KindJob.Address(j.Name), "its last run %s", j.Last.Ending())
		}
	}
	for _, b := range s.Backups {
		for _, problem := range b.Problems {
			found.Noticef(KindBackup.Address(b.Service), "%s", problem)
		}
	}
	return found.Notices
}
