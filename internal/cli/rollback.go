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
them.`,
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
			s := a.newSession(t, env, resource.Options{})
			return s.locked(cmd.Context(), func(ctx context.Context) error {
				services, err := s.earlierServices(ctx, serviceNames(args), to)
				if err != nil {
					return err
				}
				for _, name := range slices.Sorted(maps.Keys(services)) {
					given.Only = append(given.Only, string(resource.KindService.Address(name)))
				}
				back, err := a.connect(t, env.With(services), given)
				if err != nil {
					return err
				}
				if err := a.apply(ctx, back, "text", yes); err != nil {
					return err
				}
				return a.reconcileTree(t, env, services)
			})
		})
	}
	return cmd
}

// earlierServices returns the services to go back to.
func (s *session) earlierServices(ctx context.Context, names []string, to string) (map[string]*resource.Service, error) {
	env := s.run.Env
	if err := s.addController(); err != nil {
		return nil, err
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
			return nil, resource.Hint(fmt.Errorf("the ledger has no earlier healthy spec of %s", cmp.Or(strings.Join(names, " or "), "any service")), "See `orca history --env "+env.Name+"`.")
		}
		s.app.log.Printf("Going back to the end of run %d.\n", run.ID)
		for name, service := range found {
			if today := env.Service(name); today != nil { // the guards are today's
				service.Protect, service.InitOnly = today.Protect, today.InitOnly
			}
			if len(service.Files) > 0 && env.VM(service.Node()) == nil {
				return nil, fmt.Errorf("%s had files on %s, which the tree no longer has", name, service.Node())
			}
			if len(names) == 0 && run.End.Services[name].LastHealthy == now[name].Spec {
				continue
			} else if env.RequireDigests && service.Image != "" && !image.HasDigest(service.Image) {
				return nil, resource.Hint(fmt.Errorf("%s then ran %s, which has no digest, and require_digests asks for one", name, service.Image),
					fmt.Sprintf("To have what that tag is now, run `orca pin --env %s %s=%s`, and apply.", env.Name, name, service.Image))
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
