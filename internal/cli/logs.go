package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/report"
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
			if !raw {
				if err := s.learnSecrets(ctx, service); err != nil {
					problem := errors.New("the secrets in the log could not be hidden")
					return multierror.Append(err, resource.Hint(problem, "To see it all the same, add --raw."))
				}
			}
			log, err := s.controller.Logs(ctx, service, int(tail), follow)
			if err != nil {
				return err
			}
			defer log.Close()
			for lines := bufio.NewReader(log); err == nil && a.stdout.err == nil; {
				var line string
				line, err = lines.ReadString('\n')
				// Twice, since a secret may hold a colour code, or be split by one.
				a.out.Printf("%s", a.redactor.Redact(report.Unpainted(a.redactor.Redact(line))))
			}
			if errors.Is(err, io.EOF) || ctx.Err() != nil {
				return nil
			}
			return err
		})
	}
	return cmd
}

// learnSecrets fetches what a service's log may hold. It fails only for want of secrets that the service is known to use.
func (s *session) learnSecrets(ctx context.Context, service string) error {
	env, all := s.run.Env, []string{"*"} // a name that only the store could have
	known := env.Service(service)
	if known == nil {
		return s.vault.Fetch(ctx, all)
	}
	if err := s.vault.Fetch(ctx, known.Secrets()); err != nil {
		return err
	}
	// The container may be older than the tree, or have been told a secret by another.
	// What the store itself runs on has none from it, and is looked at when the store is down.
	hasStore := cmp.Or(env.Secrets.File, s.app.Getenv("INFISICAL_API_URL"), s.app.Getenv("INFISICAL_DOMAIN")) != ""
	if !hasStore || env.Under(env.Secrets.Service)[service] {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := s.vault.Fetch(ctx, all); err != nil {
		s.app.log.Warning(env.Secrets.String() + " could not be read, so any secret of it in this log is not hidden")
	}
	return nil
}
