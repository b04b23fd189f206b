package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/resource"
)

// serviceDetail returns the status of one service, with what Docker and the ledger add.
// With an error it still returns what Docker has said, if anything.
func (s *session) serviceDetail(ctx context.Context, name string) ([]resource.ServiceStatus, error) {
	all, err := s.serviceStatus(ctx, name)
	if err == nil && len(all) == 0 {
		problem := fmt.Errorf("neither the controller nor the tree has a service %q", name)
		return nil, resource.Hint(problem, diag.Suggest(name, s.controller.Names()))
	}
	status := resource.ServiceStatus{Name: name, Health: "unknown"}
	if err == nil {
		status = all[0]
	}
	if s.needDocker("status") == nil {
		s.addVitals(ctx, &status)
	}
	if err != nil && len(status.Containers) == 0 {
		return nil, err
	}
	status.LastChange = s.lastChange(ctx, resource.KindService.Address(name))
	return []resource.ServiceStatus{status}, err
}

func (s *session) jobDetail(ctx context.Context, name string) ([]resource.JobStatus, error) {
	if err := s.reachJobs(ctx); err != nil {
		return nil, err
	}
	jobs := slices.DeleteFunc(s.jobs.Status(ctx), func(j resource.JobStatus) bool { return j.Name != name })
	if len(jobs) == 0 {
		return nil, resource.Hint(fmt.Errorf("%s has no job %q", s.run.Env.Name, name), diag.Suggest(name, workloadNames(s.run.Env)))
	}
	return jobs, nil
}

func (s *session) addVitals(ctx context.Context, status *resource.ServiceStatus) {
	w, err := s.find(ctx, status.Name)
	if errors.Is(err, errNoContainer) {
		return
	}
	status.Containers = make([]resource.ContainerStatus, len(w.containers))
	errs := make([]error, len(w.containers))
	var looks sync.WaitGroup // Docker takes two seconds to measure each
	for i, c := range w.containers {
		looks.Go(func() { status.Containers[i], errs[i] = w.daemon.Vitals(ctx, c) })
	}
	looks.Wait()
	if err := errors.Join(append(errs, err)...); err != nil {
		s.app.log.Warning(s.app.showable("not all is known of its containers: " + err.Error()))
	}
}

// lastChange returns nil if the ledger has no run that changed the address, or cannot tell soon.
func (s *session) lastChange(ctx context.Context, at resource.Address) *resource.LastChange {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	runs, err := s.ledger.History(ctx, 1, func(run *ledger.Run) bool {
		return slices.ContainsFunc(run.Tried(), func(c resource.Change) bool { return c.Address == at && c.Action != resource.Restart })
	})
	if err != nil {
		why, _, _ := strings.Cut(err.Error(), "\n")
		s.app.log.Warning(s.app.showable("who last changed it is not known: " + why))
	}
	if len(runs) == 0 {
		return nil
	}
	run := runs[0]
	return &resource.LastChange{Run: run.ID, Who: run.Who, Command: run.Command, At: run.Started, Result: run.Result()}
}
