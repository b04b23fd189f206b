package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/render"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) statusCommand() *cobra.Command {
	var name string
	var check bool
	cmd := &cobra.Command{
		Use:   "status --env NAME [SERVICE | JOB]",
		Short: "Show the VMs, services and jobs as they run",
		Long: `Status lists the VMs with their addresses, memory budget and disks, and the
services with their health and what is wrong with their certificates, each job's
last and next run, and each backup's age. If one system cannot be read, it shows
the others and fails.

For one service it shows who last changed it and when its certificates expire,
and with [ssh] each container's uptime, restarts, last exit, use and digest.`,
		Example: `  orca status --env prod
  orca status --env prod portal
  orca status --env prod --check --format json`,
		Args: cobra.MaximumNArgs(1),
	}
	a.envFlag(cmd, &name)
	format := formatFlag(cmd, "text", "json")
	cmd.Flags().BoolVar(&check, "check", false, "name what is unhealthy, and exit 1 if anything is")
	cmd.ValidArgsFunction = a.completeNames(resource.KindService, resource.KindJob)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			status, err := a.newSession(t, env, resource.Options{}).status(cmd.Context(), serviceNames(args))
			var unhealthy []resource.Notice
			if check {
				unhealthy = status.Unhealthy()
			}
			switch {
			case format.value == "json" && err != nil: // a part that is missing would read as empty
				return err
			case format.value == "json":
				err = report.JSON(a.out, struct {
					resource.Status
					Unhealthy []resource.Notice `json:"unhealthy,omitempty"`
				}{status, unhealthy})
			case len(args) == 0 || len(status.Jobs) > 0:
				a.out.Status(status)
			case len(status.Services) > 0:
				a.out.Service(status.Services[0], time.Now())
			}
			errs := multierror.Append(nil, err)
			for _, n := range unhealthy {
				errs = multierror.Append(errs, fmt.Errorf("%s is unhealthy: %s", n.Address, n.Message))
			}
			return errs.ErrorOrNil()
		})
	}
	return cmd
}

// status returns that of the environment, or of the one service or job that is named. With an error it has what
// could be read.
func (s *session) status(ctx context.Context, named []string) (resource.Status, error) {
	var vms []resource.VMStatus
	var services []resource.ServiceStatus
	var jobs []resource.JobStatus
	var backups []resource.BackupStatus
	var cloudErr, err, bucketErr error
	switch name, isJob := s.asJob(strings.Join(named, "")); {
	case isJob:
		jobs, err = s.jobDetail(ctx, name)
	case name != "":
		services, err = s.serviceDetail(ctx, name)
	default:
		vms, cloudErr = s.vmStatus(ctx)
		s.addDisks(ctx, vms)
		services, err = s.serviceStatus(ctx)
		if s.jobs != nil && cloudErr == nil {
			jobs = s.jobs.Status(ctx)
		}
		if s.run.Env.Backups != nil && cloudErr == nil {
			backups, bucketErr = s.backups.Status(ctx)
		}
	}
	status := resource.Status{FormatVersion: 1, Env: s.run.Env.Name, Cluster: s.run.Env.Cluster, Jobs: jobs, Backups: backups}
	status.VMs, status.Services = append([]resource.VMStatus{}, vms...), append([]resource.ServiceStatus{}, services...)
	return status, multierror.Append(nil, cloudErr, err, bucketErr).ErrorOrNil()
}

// addDisks asks each VM that is up.
func (s *session) addDisks(ctx context.Context, vms []resource.VMStatus) {
	var looks sync.WaitGroup
	for i := range vms {
		status, vm := &vms[i], s.run.Env.VM(vms[i].Name)
		if s.hosts == nil || vm == nil || !s.pool.Reachable(vm.Name) {
			continue
		}
		looks.Go(func() {
			var err error
			status.Disks, err = s.hosts.Disks(ctx, vm)
			if err != nil {
				status.DisksUnknown, _, _ = strings.Cut(s.app.showable(err.Error()), "\n")
			}
		})
	}
	looks.Wait()
}

func (s *session) vmStatus(ctx context.Context) (vms []resource.VMStatus, err error) {
	env, absent := s.run.Env, "unmanaged"
	if env.Cloud != nil {
		if err := s.locate(ctx); err != nil {
			return nil, fmt.Errorf("reading %s: %w", cloudName, err)
		}
		vms, absent = s.cloud.Servers(), "missing"
	}
	for _, vm := range env.VMs {
		if !slices.ContainsFunc(vms, func(s resource.VMStatus) bool { return s.Name == vm.Name }) {
			vms = append(vms, resource.VMStatus{
				Name: vm.Name, State: absent, Flavor: vm.Flavor, PrivateIP: vm.PrivateIP.String(), Memory: render.FlavorMemory(vm.Flavor),
			})
		}
	}
	for i := range vms {
		vms[i].Allotted = render.MemoryOn(env, vms[i].Name)
	}
	return vms, nil
}

func (s *session) serviceStatus(ctx context.Context, names ...string) ([]resource.ServiceStatus, error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	services, err := s.controller.Services(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", controllerName, err)
	}
	return services, nil
}
