package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) execCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "exec --env NAME SERVICE -- COMMAND...",
		Short: "Run a command in a service's container",
		Long: `Exec runs a command in the running container, with your standard input, and
passes its exit status on. It has a terminal if input and output both are one.
Secrets in its output are not hidden. It needs [ssh] and not the controller.`,
		Example: `  orca exec --env prod pg-app -- psql -U postgres
  orca exec --env prod pg-app -- psql -U postgres < dump.sql`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return resource.Hint(errors.New("exec takes a service, then -- and a command"), "For a shell, end with `SERVICE -- sh`.")
			}
			return nil
		},
	}
	a.envFlag(cmd, &name)
	cmd.ValidArgsFunction = a.completeNames(resource.KindService)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			return a.newSession(t, env, resource.Options{}).exec(cmd.Context(), serviceNames(args)[0], args[1:])
		})
	}
	return cmd
}

func (s *session) exec(ctx context.Context, service string, words []string) error {
	a := s.app
	if err := s.needDocker("exec"); err != nil {
		return err
	}
	daemon, container, err := s.findRunning(ctx, service)
	if err != nil {
		return err
	}
	if replicaName(container) != service {
		a.log.Printf("In %s on %s.\n", container.Name, container.VM)
	}
	terminal, restore, err := a.lendTerminal()
	if err != nil {
		return err
	}
	defer restore()
	err = daemon.Exec(ctx, container, remote.Command{Words: words, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr, Terminal: terminal})
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		return exitStatus(exit.Status)
	}
	return err
}
