package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/render"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) statusCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "status --env NAME",
		Short: "Show the VMs and services as they run",
		Long: `Status lists the VMs with their addresses and memory budget, and the services
with their health and what is wrong with their certificates. If one system
cannot be read, it shows the other and fails.`,
		Example: `  orca status --env prod
  orca status --env prod --format json`,
		Args: cobra.NoArgs,
	}
	a.envFlag(cmd, &name)
	format := formatFlag(cmd, "text", "json")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			s := a.newSession(t, env, resource.Options{})
			status := resource.Status{FormatVersion: 1, Env: env.Name, Cluster: env.Cluster}
			vms, cloudErr := s.vmStatus(cmd.Context())
			services, err := s.serviceStatus(cmd.Context())
			status.VMs, status.Services = append([]resource.VMStatus{}, vms...), append([]resource.ServiceStatus{}, services...)
			errs := multierror.Append(nil, cloudErr, err)
			if format.value == "text" {
				a.out.Status(status)
			} else if errs.ErrorOrNil() == nil { // in JSON, a part that is missing would read as empty
				return report.JSON(a.out, status)
			}
			return errs.ErrorOrNil()
		})
	}
	return cmd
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

func (s *session) serviceStatus(ctx context.Context) ([]resource.ServiceStatus, error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	services, err := s.controller.Services(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", controllerName, err)
	}
	return services, nil
}
