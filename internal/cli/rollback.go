package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/image"
	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) rollbackCommand() *cobra.Command {
	var to string
	var yes bool
	cmd := &cobra.Command{
		Use:   "rollback --env NAME [SERVICE...] [--to ID]",
		Short: "Go back to the previous healthy specs",
		Long: `Rollback plans and applies specs from the ledger, with today's secret values and
the usual guards. Without a service it undoes the last apply that changed any.
Where only the image then differs from the tree, it writes a pin, so that the
next apply does not undo it. Firewall rules and records stay as the tree has
them, so it refuses to move a service to other ports or domains.`,
		Example: `  orca rollback --env prod
  orca rollback --env prod portal --to 41 --yes`,
	}
	f := a.runFlags(cmd)
	for _, name := range []string{"only", "exclude", "prune", "replace", "format"} {
		_ = cmd.Flags().MarkHidden(name)
	}
	a.lockFlag(cmd)
	cmd.ValidArgsFunction = a.completeNames(resource.KindService)
	cmd.Flags().StringVar(&to, "to", "", "go back to the end of the run with this `ID`")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		given, err := f.parse()
		if err := cmp.Or(a.needController(), err, a.needTerminal(yes)); err != nil {
			return err
		} else if len(given.Only)+len(given.Exclude)+len(given.Replace) > 0 || given.Prune || f.format.value != "text" {
			return errors.New("rollback takes services by name, and no --only, --exclude, --prune, --replace or --format")
		}
		return a.withEnvToMend(f.env, func(t *tree.Tree, env *resource.Environment) error {
			return a.rollBack(cmd.Context(), t, env, given, rollbackTarget{serviceNames(args), to}, yes)
		})
	}
	return cmd
}

// A rollbackTarget is the services to take back, or none for all, and the ID of a run or "".
type rollbackTarget struct {
	names []string
	run   string
}

func (a *App) rollBack(
	ctx context.Context, t *tree.Tree, env *resource.Environment, options resource.Options, to rollbackTarget, yes bool,
) error {
	s := a.newSession(t, env, resource.Options{})
	var services map[string]*resource.Service
	prepare := func(ctx context.Context) (_ *apply.Job, err error) {
		services, err = s.earlierServices(ctx, to.names, to.run)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(services)) {
			if err := checkWiring(env, services[name]); err != nil {
				return nil, err
			}
			options.Only = append(options.Only, string(resource.KindService.Address(name)))
		}
		then := env.With(services)
		then.Jobs = nil
		a.log.Notices("A rollback runs no job", jobsOf(env, services))
		return a.newSession(t, then, options).job()
	}
	if err := a.operator("text", a.asking(yes, fmt.Sprintf("Apply this to %s?", env.Name))).run(ctx, s, prepare); err != nil {
		return err
	}
	return a.reconcileTree(t, env, services)
}

// jobsOf says what becomes of each job of some services.
func jobsOf(env *resource.Environment, services map[string]*resource.Service) []resource.Notice {
	var d resource.Diff
	goesBack := func(name string) bool { return services[name] != nil }
	for i := range env.Jobs {
		if j := &env.Jobs[i]; slices.ContainsFunc(slices.Concat(j.Before, j.After), goesBack) {
			d.Noticef(j.Address(), "it does not run again, and what it has done is not undone")
		} else if goesBack(j.From) {
			d.Noticef(j.Address(), "it follows %s at the next apply", j.From)
		}
	}
	return d.Notices
}

// checkWiring refuses to take a service from the ports or domains that lead to it, to others that no longer do.
func checkWiring(env *resource.Environment, then *resource.Service) error {
	now := env.Service(then.Name)
	if now == nil {
		return nil
	}
	lacks := func(all, some []string) bool {
		return slices.ContainsFunc(some, func(s string) bool { return !slices.Contains(all, s) })
	}
	moved := func(a, b []string) bool { return lacks(a, b) && lacks(b, a) }
	var what string
	switch {
	case env.Cloud != nil && moved(then.Published(), now.Published()):
		what = "ports, and the firewall rules and forwarders"
	case len(env.Zones) > 0 && moved(then.Hostnames(), now.Hostnames()):
		what = "domains, and the records"
	default:
		return nil
	}
	return resource.Hint(fmt.Errorf("%s then had other %s are those of the tree, so it would be cut off", then.Name, what),
		"Revert the change in the tree, and apply.")
}

// earlierServices returns the services to go back to.
func (s *session) earlierServices(ctx context.Context, names []string, to string) (map[string]*resource.Service, error) {
	env := s.run.Env
	if s.unusable != nil {
		return nil, s.unusable
	}
	// The controller says what runs: a killed apply has not told the ledger.
	now, err := s.controller.Survey(ctx)
	if err != nil {
		return nil, err
	}
	// Named services each go back by themselves, and otherwise all go back together.
	groups := slices.Collect(slices.Chunk(names, 1))
	if len(names) == 0 {
		groups = [][]string{slices.Sorted(maps.Keys(now))}
	}
	services := map[string]*resource.Service{}
	for _, group := range groups {
		var run *ledger.Run
		if to != "" {
			run, err = findRun(ctx, s.ledger, env, to)
		} else {
			run, group, err = s.ledger.Previous(ctx, now, group, len(names) == 0)
		}
		var found map[string]*resource.Service
		if err == nil && run != nil && run.End != nil {
			found, err = s.ledger.At(ctx, run, group)
		}
		if err != nil {
			return nil, err
		} else if len(found) == 0 {
			which := cmp.Or(strings.Join(names, " or "), "any service")
			problem := fmt.Errorf("the ledger has no earlier healthy spec of %s", which)
			return nil, resource.Hint(problem, "See `orca history --env "+env.Name+"`.")
		}
		s.app.log.Printf("Going back to the end of run %d.\n", run.ID)
		for name, service := range found {
			service.Cover = nil
			if today := env.Service(name); today != nil { // the guards are today's
				service.Protect, service.InitOnly = today.Protect, today.InitOnly
				if service.Volume == nil && service.Port != 0 && service.Node() == today.Node() {
					service.Cover = today.Cover
				}
			}
			if len(service.Files) > 0 && env.VM(service.Node()) == nil {
				return nil, fmt.Errorf("%s had files on %s, which the tree no longer has", name, service.Node())
			}
			if len(names) == 0 && run.End.Services[name].LastHealthy == now[name].Spec {
				continue
			} else if env.RequireDigests && service.Image != "" && !image.HasDigest(service.Image) {
				problem := fmt.Errorf("%s then ran %s, which has no digest, and require_digests asks for one", name, service.Image)
				command := fmt.Sprintf("orca pin --env %s %s=%s", env.Name, name, service.Image)
				return nil, resource.Hint(problem, "To have what that tag is now, run `"+command+"`, and apply.")
			}
			services[name] = service
		}
	}
	if len(services) == 0 {
		return nil, errors.New("all services are as they were then")
	}
	return services, nil
}

// reconcileTree pins what a pin can keep, and says what else differs from the tree.
func (a *App) reconcileTree(t *tree.Tree, env *resource.Environment, services map[string]*resource.Service) error {
	images := map[string]string{}
	var differs resource.Diff
	for _, name := range slices.Sorted(maps.Keys(services)) {
		address, inTree := resource.KindService.Address(name), env.Service(name)
		if inTree == nil {
			differs.Noticef(address, "it is not in the tree")
		} else if keys := services[name].Differences(inTree); slices.Equal(keys, []string{"image"}) {
			images[name] = services[name].Image
		} else if len(keys) > 0 {
			differs.Noticef(address, "%s", strings.Join(keys, ", "))
		}
	}
	a.out.Notices("Now different from the tree. Revert these there, or the next apply undoes the rollback", differs.Notices)
	if len(images) == 0 {
		return nil
	}
	old, _ := t.Pins(env.Name, new(diag.List))
	pins := repin(env, old, images)
	a.out.Printf("\nOnly the image differs from the tree, so it is pinned:\n")
	a.showPins(env, old, pins)
	return a.writePins(t, env, pins)
}
