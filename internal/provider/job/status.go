package job

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/schedule"
)

// Status returns each job that is on a machine or in the tree. It needs no Read, and no secret.
func (p *Provider) Status(ctx context.Context) []resource.JobStatus {
	all := map[string]resource.JobStatus{}
	for i := range p.run.Env.Jobs {
		j := &p.run.Env.Jobs[i]
		status := resource.JobStatus{Name: j.Name, VM: j.Node(), Image: j.Image, Trigger: j.Trigger(), Problem: "it has not been applied"}
		if j.Held != "" {
			status.Problem, status.Note = "", "held"
		}
		all[j.Name] = status
	}
	var looks sync.WaitGroup
	for _, vm := range p.cfg.Fleet.VMs() {
		looks.Go(func() {
			if p.run.Facts.VMState(vm) == resource.Absent {
				return
			}
			s, err := p.cfg.Fleet.Site(ctx, vm, resource.KindJob)
			p.mu.Lock()
			defer p.mu.Unlock()
			if err != nil {
				markUnknown(all, vm, err)
				return
			}
			for name, t := range s.Has {
				if t.Job != nil && !isOneOff(name) {
					all[name] = p.statusOf(vm, t)
				}
			}
		})
	}
	looks.Wait()
	return slices.SortedFunc(maps.Values(all), func(a, b resource.JobStatus) int {
		return cmp.Or(cmp.Compare(a.VM, b.VM), cmp.Compare(a.Name, b.Name))
	})
}

func markUnknown(all map[string]resource.JobStatus, vm string, err error) {
	for name, status := range all {
		if status.VM == vm && status.Note == "" {
			status.Problem, _, _ = strings.Cut("nothing is known of it: "+err.Error(), "\n")
			all[name] = status
		}
	}
}

func (p *Provider) statusOf(vm string, t *runner.Installed) resource.JobStatus {
	status := resource.JobStatus{Name: t.Job.Name, VM: vm, Image: t.Job.Image, Trigger: t.Job.Trigger()}
	if t.Last != nil {
		status.Last = &t.Last.JobRun
	}
	if times, err := schedule.Parse(t.Schedule); err == nil && t.Scheduled {
		status.Next = times.Next(time.Now())
	} else if err == nil && !p.run.Env.Local {
		status.Problem = "its timer is stopped"
	}
	if p.run.Env.Job(t.Job.Name) == nil {
		status.Note = "not in the tree"
	}
	return status
}
