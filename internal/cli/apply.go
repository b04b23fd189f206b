package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) applyCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "apply --env NAME",
		Short: "Make the environment match the tree",
		Long: `Apply plans, asks, and carries the plan out. It refuses to run without
ORCA_API_URL. If it is stopped at any point, the next apply finishes the job.`,
		Example: `  orca apply --env stage
  orca apply --env prod --yes --prune`,
		Args: cobra.NoArgs,
	}
	f := a.runFlags(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := a.needController(); err != nil {
			return err
		}
		options, err := f.parse()
		if err != nil {
			return err
		}
		return a.withEnv(f.env, func(t *tree.Tree, env *resource.Environment) error {
			if err := a.needTerminal(yes); err != nil {
				return err
			}
			s, err := a.connect(t, env, options)
			if err != nil {
				return err
			}
			return a.apply(cmd.Context(), s, f.format.value, yes)
		})
	}
	return cmd
}

func (a *App) needController() error {
	if a.Getenv("ORCA_API_URL") != "" {
		return nil
	}
	return resource.Hint(errors.New("ORCA_API_URL is not set, so nothing was contacted"),
		"Set it to the controller of this environment, such as http://10.0.1.10:6880, and ORCA_TOKEN to an admin token.")
}

func (a *App) apply(ctx context.Context, s *session, format string, yes bool) error {
	p, err := s.plan(ctx)
	if err != nil {
		return err
	}
	out := a.newOutcome(p, format)
	defer out.print()
	if err := obstacles(p, true); err != nil {
		return err
	}
	if len(p.Changes) > 0 && !yes {
		if err := a.confirm(ctx, fmt.Sprintf("Apply this to %s?", p.Env)); err != nil {
			return err
		}
	}
	if err := a.carryOut(ctx, s, p, out); err != nil {
		return err
	}
	return s.finish(ctx)
}
