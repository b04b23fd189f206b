package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/provider/controller"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/survey"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) stopCommand() *cobra.Command {
	return a.switchCommand(false, &cobra.Command{
		Use:   "stop --env NAME SERVICE...",
		Short: "Pause services",
		Long: `Stop ends a service's containers and keeps its volume, so that the data can be
copied. It stays paused until "orca start", or until an apply that selects it.
Without a terminal it acts at once, even without --yes.`,
		Example: `  orca stop --env prod pg-app`,
	})
}

func (a *App) startCommand() *cobra.Command {
	return a.switchCommand(true, &cobra.Command{
		Use:   "start --env NAME SERVICE...",
		Short: "End the pause of services",
		Long: `Start runs a paused service again, as it was, and waits until it is healthy.
Without a terminal it acts at once, even without --yes.`,
		Example: `  orca start --env prod pg-app`,
	})
}

func (a *App) switchCommand(on bool, cmd *cobra.Command) *cobra.Command {
	return a.serviceCommand(cmd, func(p *controller.Provider, services []string) serviceProvider {
		return controller.Switch{Provider: p, Services: services, On: on}
	})
}

// A serviceProvider does one thing to services as they run.
type serviceProvider interface {
	resource.Provider
	ledger.Services
}

// serviceCommand has a command do that to the services that it is given, as a job of the one loop.
func (a *App) serviceCommand(cmd *cobra.Command, provide func(*controller.Provider, []string) serviceProvider) *cobra.Command {
	var name string
	var yes bool
	a.envFlag(cmd, &name)
	a.lockFlag(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.Args, cmd.ValidArgsFunction = cobra.MinimumNArgs(1), a.completeNames(resource.KindService)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			s := a.newSession(t, env, resource.Options{})
			if s.unusable != nil {
				return s.unusable
			}
			provider := provide(s.controller, serviceNames(args))
			source := survey.Source{System: resource.System{Name: controllerName, Kinds: controllerKinds()}, Provider: provider}
			job := &apply.Job{Run: s.run, Sources: []survey.Source{source}, Journal: s.journal(provider)}
			prepare := func(context.Context) (*apply.Job, error) { return job, nil }
			return a.operator("text", a.asking(yes, "Go ahead?")).run(cmd.Context(), s, prepare)
		})
	}
	return cmd
}

// serviceNames takes services by name or by address.
func serviceNames(args []string) []string {
	names := make([]string, len(args))
	for i, arg := range args {
		names[i] = strings.TrimPrefix(arg, "service/")
	}
	return names
}
