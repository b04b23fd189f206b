package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/provider/job"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) runCommand() *cobra.Command {
	var name string
	var raw bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "run --env NAME {JOB | SERVICE -- COMMAND...}",
		Short: "Run a job now, or a command in a new container of a service",
		Long: `Run starts a job as it was last applied, or a command with a service's image,
variables, files and volume as the tree has them. It shows the output with
secrets hidden, and passes the exit status on. Ctrl-C ends the container. If
orca is killed or loses its connection, the container goes on.`,
		Example: `  orca run --env prod nightly-report
  orca run --env prod api -- bin/reindex --all`,
		Args: cobra.MinimumNArgs(1),
	}
	a.envFlag(cmd, &name)
	cmd.ValidArgsFunction = a.completeNames(resource.KindJob, resource.KindService)
	cmd.Flags().BoolVar(&raw, "raw", false, "pass the output on byte for byte, secrets and all")
	cmd.Flags().DurationVar(&timeout, "timeout", 24*time.Hour, "end a COMMAND after this long; a job has its own")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if timeout < time.Second || cmd.Flags().Changed("timeout") && len(args) == 1 {
			return errors.New("--timeout takes a second or more, and is for a command: a job has its own in the tree")
		}
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			ctx, s := cmd.Context(), a.newSession(t, env, resource.Options{})
			out := runner.Output{Stdout: a.stdout, Stderr: a.Stderr}
			if !raw {
				stdout, stderr := a.hiding(a.out), a.hiding(a.log)
				defer stdout.Close()
				defer stderr.Close()
				out = runner.Output{Stdout: stdout, Stderr: stderr}
			}
			var status int
			var err error
			if len(args) == 1 {
				status, err = s.runJob(ctx, strings.TrimPrefix(args[0], "job/"), raw, out)
			} else {
				status, err = s.runInNewContainer(ctx, serviceNames(args)[0], args[1:], timeout, out)
			}
			if status == 0 {
				return err
			} else if err != nil {
				a.log.Error(a.showable(err.Error()))
			}
			return exitStatus(status)
		})
	}
	return cmd
}

func (s *session) runJob(ctx context.Context, name string, raw bool, out runner.Output) (int, error) {
	env := s.run.Env
	if env.Service(name) != nil {
		return 0, resource.Hint(fmt.Errorf("%s is a service", name),
			"Give the command to run: `orca run --env "+env.Name+" "+name+" -- COMMAND`.")
	}
	job, err := s.findJob(ctx, name)
	if err != nil {
		return 0, err
	}
	if job.Outdated {
		s.app.log.Warning(fmt.Sprintf("%s runs as it was last applied, which is not as the tree has it", job.Address))
	}
	if !raw {
		if err := s.vault.Fetch(ctx, job.Job.Secrets()); err != nil {
			return 0, multierror.Append(err, resource.Hint(errors.New("the secrets in its output could not be hidden"),
				"To run it all the same, add --raw."))
		}
	}
	return job.Run(ctx, out)
}

// asJob takes a job by its address or, if the tree has it, by its name.
func (s *session) asJob(arg string) (name string, isJob bool) {
	name, isJob = strings.CutPrefix(arg, "job/")
	return name, isJob || s.run.Env.Job(name) != nil
}

func (s *session) reachJobs(ctx context.Context) error {
	if err := s.needDocker("a job"); err != nil {
		return err
	}
	return s.locate(ctx)
}

// findJob returns a job that has been applied.
func (s *session) findJob(ctx context.Context, name string) (*job.Handle, error) {
	env := s.run.Env
	if err := s.reachJobs(ctx); err != nil {
		return nil, err
	}
	found, err := s.jobs.Find(ctx, name)
	switch {
	case found != nil || err != nil:
		return found, err
	case env.Job(name) != nil:
		return nil, resource.Hint(fmt.Errorf("job/%s has not been applied", name),
			"Run `orca apply --env "+env.Name+" --only job/"+name+"`.")
	}
	return nil, resource.Hint(fmt.Errorf("%s has no job %q", env.Name, name), diag.Suggest(name, workloadNames(env)))
}

func (s *session) runInNewContainer(
	ctx context.Context, name string, command []string, timeout time.Duration, out runner.Output,
) (int, error) {
	env := s.run.Env
	service := env.Service(name)
	switch {
	case service == nil && env.Job(strings.TrimPrefix(name, "job/")) != nil:
		return 0, resource.Hint(fmt.Errorf("%s is a job, and has its command in the tree", name),
			"Leave the command out, or name a service.")
	case service == nil:
		return 0, resource.Hint(fmt.Errorf("%s has no service %q", env.Name, name), diag.Suggest(name, workloadNames(env)))
	case service.Image == "" || resource.IsPlaceholder(service.Image):
		return 0, resource.Hint(fmt.Errorf("%s has no image to start a container from", name),
			"`orca exec` runs a command in the one that it has.")
	}
	if err := s.reachJobs(ctx); err != nil {
		return 0, err
	} else if err := s.vault.Fetch(ctx, service.Secrets()); err != nil {
		return 0, err
	}
	return s.jobs.RunCommand(ctx, service, command, timeout, out)
}

func workloadNames(env *resource.Environment) (names []string) {
	for _, s := range env.Workloads() {
		names = append(names, s.Name)
	}
	return names
}
