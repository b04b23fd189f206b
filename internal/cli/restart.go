package cli

import (
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/provider/controller"
)

func (a *App) restartCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restart --env NAME SERVICE...",
		Short: "Give services new containers, as they were",
		Long: `Restart replaces a service's containers and waits until it is healthy. It keeps
the spec and the secret values that it runs with, whatever the tree now says.
The controller also restarts what depends on it, as the plan shows.
Without a terminal it acts at once, even without --yes.`,
		Example: `  orca restart --env prod portal`,
	}
	return a.serviceCommand(cmd, func(p *controller.Provider, services []string) serviceProvider {
		return &controller.Restart{Provider: p, Services: services}
	})
}
