package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) logsCommand() *cobra.Command {
	var name, since string
	var follow, raw bool
	var tail uint32
	cmd := &cobra.Command{
		Use:   "logs --env NAME {SERVICE | JOB}...",
		Short: "Show the logs of services and jobs, with secrets hidden",
		Long: `Logs reads from Docker with [ssh], and otherwise from the controller, and hides
the present values of secrets. With several services or replicas, each line
starts with the name of its own. The log of a job is that of its last run.`,
		Example: `  orca logs --env prod portal
  orca logs --env prod portal pg-app -f --tail 10
  orca logs --env prod portal --since 15m`,
		Args: cobra.MinimumNArgs(1),
	}
	a.envFlag(cmd, &name)
	cmd.ValidArgsFunction = a.completeNames(resource.KindService, resource.KindJob)
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until interrupted")
	cmd.Flags().Uint32Var(&tail, "tail", 100, "start with the last `N` lines")
	cmd.Flags().StringVar(&since, "since", "", "start at this `TIME`: 15m ago, or \"2026-03-01 02:30\" in UTC")
	cmd.Flags().BoolVar(&raw, "raw", false, "do without the secret store, and so hide less")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		part := resource.LogPart{Tail: int(tail), Follow: follow}
		if cmd.Flags().Changed("since") {
			part.Since, err = parseTime("--since", since, time.Now())
			if err != nil {
				return err
			} else if !cmd.Flags().Changed("tail") {
				part.Tail = resource.AllLines
			}
		}
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			return a.newSession(t, env, resource.Options{}).logs(cmd.Context(), serviceNames(args), part, raw)
		})
	}
	return cmd
}

// parseTime takes a time without a zone for UTC, in which orca prints all times.
func parseTime(flag, text string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	problem := fmt.Errorf("%s %q is neither a duration nor a time", flag, text)
	return time.Time{}, resource.Hint(problem, `Give it as 90s, 15m or 48h, as "2026-03-01 02:30" in UTC, or as 2026-03-01T03:30:00+01:00.`)
}

// logs prints those that can be found, and then fails for the others.
func (s *session) logs(ctx context.Context, services []string, part resource.LogPart, raw bool) error {
	var sources []logSource
	var errs *multierror.Error
	for i, service := range services {
		if slices.Contains(services[:i], service) {
			continue
		}
		if !raw {
			if err := s.learnSecrets(ctx, workloadArgs(services)[i]); err != nil {
				problem := errors.New("the secrets in the log could not be hidden")
				return multierror.Append(err, resource.Hint(problem, "To see it all the same, add --raw."))
			}
		}
		found, err := s.logsOf(ctx, service, part)
		sources, errs = append(sources, found...), multierror.Append(errs, err)
	}
	if part.Follow && errs.ErrorOrNil() != nil { // which nobody would hear of until the end
		return errs
	}
	return multierror.Append(errs, s.app.printLogs(ctx, sources, part)).ErrorOrNil()
}

func (s *session) logsOf(ctx context.Context, name string, part resource.LogPart) ([]logSource, error) {
	name, isJob := s.asJob(name)
	if !isJob {
		return s.serviceLogs(ctx, name, part)
	}
	job, err := s.findJob(ctx, name)
	if err != nil {
		return nil, err
	}
	return []logSource{{name: name, vm: job.VM(), open: job.Log}}, nil
}

// serviceLogs returns a source for each of a service's containers, or else the controller as the only one.
func (s *session) serviceLogs(ctx context.Context, service string, part resource.LogPart) ([]logSource, error) {
	onlyDocker := !part.Since.IsZero() // the controller's log has no times
	var dockerErr error
	if s.hosts != nil || onlyDocker {
		if err := s.needDocker("--since"); err != nil {
			return nil, err
		}
		w, err := s.find(ctx, service)
		if err == nil || onlyDocker {
			return w.logs(), err
		}
		dockerErr = err
	}
	if s.unusable != nil {
		return nil, cmp.Or(dockerErr, s.unusable)
	}
	open, err := s.controller.Logs(ctx, service)
	if err != nil {
		return nil, cmp.Or(dockerErr, err)
	}
	return []logSource{{name: service, open: open}}, nil
}

func (w whereabouts) logs() (sources []logSource) {
	for _, c := range w.containers {
		open := func(ctx context.Context, part resource.LogPart) (io.ReadCloser, error) {
			return w.daemon.Logs(ctx, c, part)
		}
		sources = append(sources, logSource{name: replicaName(c), vm: c.VM, open: open})
	}
	return sources
}

// learnSecrets fetches what a service's log may hold. It fails only for want of secrets that the service is known to use.
func (s *session) learnSecrets(ctx context.Context, service string) error {
	env, all := s.run.Env, []string{"*"} // a name that only the store could have
	known := env.Workload(service)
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
