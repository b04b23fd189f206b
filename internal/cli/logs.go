package cli

import (
	"bufio"
	"errors"
	"io"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) logsCommand() *cobra.Command {
	var name string
	var follow, raw bool
	var tail uint32
	cmd := &cobra.Command{
		Use:   "logs --env NAME SERVICE",
		Short: "Show a service's log, with secrets hidden",
		Long: `Logs reads from the controller, or with [ssh] from Docker on an agent, and hides
the present values of secrets.`,
		Example: `  orca logs --env prod portal
  orca logs --env prod portal -f --tail 10`,
		Args: cobra.ExactArgs(1),
	}
	a.envFlag(cmd, &name)
	cmd.ValidArgsFunction = a.completeNames(resource.KindService)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until interrupted")
	cmd.Flags().Uint32Var(&tail, "tail", 100, "start with the last `N` lines")
	cmd.Flags().BoolVar(&raw, "raw", false, "do without the secret store, and so hide less")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			ctx, s, service := cmd.Context(), a.newSession(t, env, resource.Options{}), serviceNames(args)[0]
			if s.unusable != nil {
				return s.unusable
			}
			names := []string{"*"} // which only the store could have: one that has left the tree may hold any
			if known := env.Service(service); known != nil {
				names = known.Secrets()
			}
			if !raw {
				if err := s.vault.Fetch(ctx, names); err != nil {
					problem := errors.New("the secrets in the log could not be hidden")
					return multierror.Append(err, resource.Hint(problem, "To see it all the same, add --raw."))
				}
			}
			log, err := s.controller.Logs(ctx, service, int(tail), follow)
			if err != nil {
				return err
			}
			defer log.Close()
			for lines := bufio.NewReader(log); err == nil; {
				var line string
				line, err = lines.ReadString('\n')
				a.out.Printf("%s", a.redactor.Redact(line))
			}
			if errors.Is(err, io.EOF) || ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	return cmd
}
