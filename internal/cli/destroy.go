package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) destroyCommand() *cobra.Command {
	var confirmed string
	cmd := &cobra.Command{
		Use:   "destroy --env NAME",
		Short: "Remove all that the environment owns",
		Long: `Destroy removes the environment's records, then its services and their secrets,
then its VMs and network. It leaves the zones themselves, and all that lacks the
cluster's mark. It asks for the cluster's name, and whatever holds data needs
--allow-destroy as well.`,
		Example: `  orca destroy --env stage
  orca destroy --env stage --confirm platform-stage --allow-destroy vm/stage`,
		Args: cobra.NoArgs,
	}
	f := a.runFlags(cmd)
	a.lockFlag(cmd)
	for _, name := range []string{"prune", "replace", "rotated"} {
		_ = cmd.Flags().MarkHidden(name) // a script may pass the flags of its applies
	}
	cmd.Flags().StringVar(&confirmed, "confirm", "", "the cluster's `NAME`, instead of typing it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options, err := f.parse()
		if err != nil {
			return err
		}
		options.Prune, options.Replace = true, nil
		return a.withEnv(f.env, func(t *tree.Tree, env *resource.Environment) error {
			if confirmed != "" && confirmed != env.Cluster {
				return fmt.Errorf("the cluster of %s is not %q, so nothing was changed", env.Name, confirmed)
			}
			// What is on the hosts goes with them, but they are the way to the rest.
			options.Exclude = append(options.Exclude, "controller", "registry", "nftables", "file")
			s := a.newSession(t, env.Emptied(), options)
			if env.SSH != nil {
				s.detour = a.newSession(t, env, resource.Options{})
			}
			if err := s.connect(); err != nil {
				return err
			}
			delete(s.providers, resource.Hosts)
			return s.locked(cmd.Context(), func(ctx context.Context) error { return a.destroy(ctx, s, env, f.format.value, confirmed != "") })
		})
	}
	return cmd
}

func (a *App) destroy(ctx context.Context, s *session, env *resource.Environment, format string, confirmed bool) error {
	if err := s.readWhatIsLeft(ctx, env); err != nil {
		return err
	}
	s.run.Facts.SetLeftovers(nil) // not even a service that this run leaves out keeps its records
	p := s.compare()
	out := a.newOutcome(p, format)
	defer out.print()
	if err := out.approve(func() error { return a.confirmCluster(ctx, env, confirmed) }); err != nil {
		return err
	}
	return s.recorded(ctx, out, func() error {
		// Each system may live on the next, so it is done with, and tidied, first.
		for _, system := range []resource.System{resource.PowerDNS, resource.OrcaController, resource.OpenStack} {
			provider := s.providers[system]
			if provider == nil {
				continue
			}
			if err := a.carryOut(ctx, s, p.Part(func(c resource.Change) bool { return c.Address.Kind().System() == system }), out); err != nil {
				return err
			}
			if err := provider.Finish(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *App) confirmCluster(ctx context.Context, env *resource.Environment, confirmed bool) error {
	if confirmed {
		return nil
	} else if !a.interactive() {
		return resource.Hint(errors.New("there is no terminal on which to type the cluster's name"), "Add --confirm "+env.Cluster+".")
	}
	if answer, err := a.ask(ctx, fmt.Sprintf("To destroy %s, type the name of its cluster:", env.Name)); err != nil || answer != env.Cluster {
		return errDeclined
	}
	return nil
}

// readWhatIsLeft reads all systems, but does without those that do not answer
// and whose VM is gone, as after a destroy that was cut short.
func (s *session) readWhatIsLeft(ctx context.Context, env *resource.Environment) error {
	if err := s.readSystems(ctx, resource.OpenStack); err != nil {
		return err
	}
	gone := func(vm string) bool {
		return s.cloud != nil && vm != "" && !slices.ContainsFunc(s.cloud.Servers(), func(s resource.VMStatus) bool { return s.Name == vm })
	}
	homes := map[resource.System]string{resource.OrcaController: env.Master()}
	if service := env.Service(env.DNS.Service); service != nil {
		homes[resource.PowerDNS] = service.Node()
	}
	for _, system := range []resource.System{resource.OrcaController, resource.PowerDNS} {
		err := s.readSystems(ctx, system)
		_, silent := errors.AsType[*url.Error](err)
		switch {
		case silent && (gone(homes[system]) || homes[system] != "" && env.SSH != nil && gone(env.SSH.Jump)):
			s.app.log.Warning(fmt.Sprintf("%s does not answer and its VM is gone, so it is left out", system))
		case silent && system == resource.PowerDNS && s.providers[resource.OrcaController] != nil && homes[system] != "" && !s.controller.Has(env.DNS.Service):
			s.app.log.Warning("PowerDNS has been removed already, so it is left out")
		case silent:
			return resource.Hint(err, "If it is to go with its VM anyway, leave it out: --exclude service,secret for the controller, --exclude dns for PowerDNS.")
		case err != nil:
			return err
		default:
			continue
		}
		delete(s.providers, system)
	}
	return nil
}
