package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
)

// Where an environment hosts its own controller, secret store or DNS server,
// each system can be read only when those under it are up. One that is known not
// to exist yet is taken to be empty, and its changes are a forecast. One that
// exists and is down is not compared at all. Either is read for real in a later
// round of the apply. That is the only case in which a system is not read and
// the run goes on: what is merely unreachable stops it.

// layers is what the last reading had to leave for a later round.
type layers struct {
	forecast map[resource.System]bool
	unread   map[resource.System]bool
	// sealed is why the secret store is not to be had, if it is not.
	sealed error
}

// each calls f for the providers of some systems at once, and returns all their errors.
func (s *session) each(doing string, f func(resource.Provider) error, systems ...resource.System) error {
	var group multierror.Group
	for _, system := range systems {
		provider := s.providers[system]
		if provider == nil {
			continue
		}
		group.Go(func() error {
			err := f(provider)
			// The errors of what a provider calls back, such as the vault, are not its own.
			if _, foreign := errors.AsType[*multierror.Error](err); err == nil || foreign {
				return err
			}
			return fmt.Errorf("%s %s: %w", doing, system, err)
		})
	}
	errs := group.Wait()
	if errs != nil {
		sort.Sort(errs)
	}
	return errs.ErrorOrNil()
}

func (s *session) systems() []resource.System { return slices.Sorted(maps.Keys(s.providers)) }

func (s *session) readSystems(ctx context.Context, systems ...resource.System) error {
	return s.each("reading", func(p resource.Provider) error { return p.Read(ctx) }, systems...)
}

func (s *session) read(ctx context.Context) error {
	s.layers = layers{forecast: map[resource.System]bool{}, unread: map[resource.System]bool{}}
	env := s.run.Env
	if !env.Layered() {
		return s.readSystems(ctx, s.systems()...)
	}
	if _, err := s.vault.bootstrap(); err != nil && (s.providers[resource.Hosts] != nil || s.controller != nil) {
		return err
	}
	for _, system := range []resource.System{resource.OpenStack, resource.Hosts} {
		if err := s.readSystems(ctx, system); err != nil {
			return err
		}
	}
	exists, up := s.controllerState()
	if err := s.readSecrets(ctx, up); err != nil {
		return err
	}
	if s.controller != nil && up && s.run.Facts.Started(env.Master()) {
		if err := s.awaitNode(ctx, env.Master()); err != nil {
			return err
		}
	}
	if err := s.readLayer(ctx, resource.OrcaController, exists, up, s.controller.Blank); err != nil {
		return err
	}
	if name := env.DNS.Service; name == "" {
		exists, up = true, true
	} else if s.controller != nil && up {
		exists, up = s.controller.State(name)
	}
	return s.readLayer(ctx, resource.PowerDNS, exists, up, s.dns.Blank)
}

// controllerState reports whether the controller exists, and whether it is up,
// as far as the systems under it tell.
func (s *session) controllerState() (exists, up bool) {
	env := s.run.Env
	switch {
	case env.SSH == nil:
		return true, true
	case env.Installs() && s.providers[resource.Hosts] != nil:
		return s.hosts.Controller()
	}
	return true, s.pool.Reachable(env.Master())
}

func (s *session) readLayer(ctx context.Context, system resource.System, exists, up bool, blank func()) error {
	switch {
	case up || s.providers[system] == nil:
		return s.readSystems(ctx, system)
	case !exists:
		blank()
		s.forecast[system] = true
	default:
		s.unread[system] = true
	}
	return nil
}

// readSecrets fetches what the run needs. If the store is one of our own services
// and is not to be had, all that needs it is postponed, so that it can be brought up.
func (s *session) readSecrets(ctx context.Context, controllerUp bool) error {
	env, options := s.run.Env, &s.run.Options
	options.Postponed = nil
	uses := env.SecretUses()
	maps.DeleteFunc(uses, func(_ string, users []resource.Address) bool { return !slices.ContainsFunc(users, options.Selects) })
	names := s.vault.beyondBootstrap(slices.Sorted(maps.Keys(uses)))
	if len(names) == 0 {
		return nil
	} else if s.sealed = errNotUp; controllerUp || env.Secrets.Service == "" {
		if _, s.sealed = s.vault.fetch(ctx, names); s.sealed == nil || env.Secrets.Service == "" {
			return s.sealed
		}
	}
	options.Postponed = map[resource.Address]bool{}
	for _, name := range names {
		for _, user := range uses[name] {
			options.Postponed[user] = true
		}
	}
	foundation := env.Foundation()
	for i := range env.Services {
		options.Postponed[resource.KindService.Address(env.Services[i].Name)] = !foundation[env.Services[i].Name]
	}
	if !controllerUp { // their changes are no more than a forecast anyway
		maps.DeleteFunc(options.Postponed, func(a resource.Address, _ bool) bool { return a.Kind() == resource.KindService || s.unborn(a) })
	}
	return nil
}

func (s *session) unborn(a resource.Address) bool {
	vm, _, _ := strings.Cut(a.Name(), "/")
	return s.run.Facts.State(vm) == resource.Unborn
}

var errNotUp = errors.New("Infisical is not up yet") //nolint:staticcheck // it is a name

// compare returns the plan for what was read.
func (s *session) compare() *plan.Plan {
	var diffs []resource.Diff
	var notes resource.Diff
	for _, system := range s.systems() {
		if s.unread[system] {
			notes.Noticef("", "%s is not up, and is compared once it is", system)
			continue
		}
		diff := s.providers[system].Diff()
		if s.forecast[system] {
			notes.Noticef("", "%s is not there yet: its changes are a forecast, and are planned anew once it is", system)
			for i := range diff.Changes {
				diff.Changes[i].Forecast = true
			}
		}
		if system == resource.OrcaController && s.unread[resource.PowerDNS] {
			s.holdForRecords(diff.Changes)
		}
		diffs = append(diffs, diff)
	}
	for _, vm := range s.run.Env.VMs {
		if env := s.run.Env; env.SSH != nil && s.run.Facts.State(vm.Name) == resource.Unborn && len(env.Cloud.SSHKeys) == 0 {
			notes.Noticef(resource.KindVM.Address(vm.Name), "[cloud] ssh_keys is empty, so unless the image has a key, nobody can log in to the new server")
		}
	}
	if s.sealed != nil && !errors.Is(s.sealed, errNotUp) {
		notes.Noticef("", "what needs a secret from Infisical is compared once that can be read")
	}
	return plan.Make(s.run.Env, s.run.Options, append(diffs, notes)...)
}

// holdForRecords leaves the services with a domain for a round in which their records are known.
func (s *session) holdForRecords(changes []resource.Change) {
	env := s.run.Env
	underDNS := env.Under(env.DNS.Service)
	for i, c := range changes {
		service := env.Service(c.Address.Name())
		if c.Address.Kind() == resource.KindService && service != nil && len(service.Hostnames()) > 0 && !underDNS[service.Name] {
			changes[i].Forecast = true
		}
	}
}

// plan reads and compares. It fails if something cannot be read, and nothing in
// the plan would bring it up.
func (s *session) plan(ctx context.Context) (*plan.Plan, error) {
	if err := s.read(ctx); err != nil {
		return nil, err
	}
	p := s.compare()
	foundation := s.run.Env.Foundation()
	builds := slices.ContainsFunc(p.Changes, func(c resource.Change) bool {
		kind := c.Address.Kind()
		return !c.Forecast && (kind.System() == resource.OpenStack || kind == resource.KindController || kind.System() == resource.PowerDNS && s.run.Env.DNS.Service != "" ||
			kind == resource.KindService && foundation[c.Address.Name()])
	})
	switch waiting := s.waiting(); {
	case builds || !p.Sound():
	case len(waiting) > 0:
		return nil, resource.Hint(fmt.Errorf("this run needs %s, which is not up", strings.Join(waiting, " and ")), "Nothing that it selects would change that. Run it without --only and --exclude.")
	case s.sealed != nil:
		return nil, s.dayOne()
	}
	return p, nil
}

// waiting names the systems and VMs that could not be read.
func (s *session) waiting() (names []string) {
	for _, system := range s.systems() {
		if s.forecast[system] || s.unread[system] {
			names = append(names, string(system))
		}
	}
	if s.providers[resource.Hosts] != nil {
		names = append(names, s.hosts.Unseen()...)
	}
	return names
}

// dayOne explains what a new Infisical needs.
func (s *session) dayOne() error {
	env := s.run.Env
	place := "its address"
	for i := range env.Services {
		if service := &env.Services[i]; (service.Name == env.Secrets.Service || service.Behind == env.Secrets.Service) && len(service.Hostnames()) > 0 {
			place = "https://" + service.Hostnames()[0]
		}
	}
	var causes []string
	for _, text := range s.app.errorTexts(s.sealed) {
		causes = append(causes, firstLine(text))
	}
	names := s.vault.beyondBootstrap(slices.Sorted(maps.Keys(env.SecretUses())))
	return resource.Hint(fmt.Errorf("the service %s runs, but its secrets cannot be read: %s", env.Secrets.Service, strings.Join(causes, "; ")), fmt.Sprintf(`If it has worked before, check its credentials, and see `+"`orca logs --env %s %s`"+`.
If it is new:
1. Open %s and create its first account.
2. Create a project with the environment %q, and enter in the folder %s these %s:
     %s
3. Create a machine identity with Universal Auth that may read the project.
4. Set INFISICAL_API_URL, INFISICAL_PROJECT_ID, INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET.
5. Apply again.`, env.Name, env.Secrets.Service, place, env.Secrets.Environment, env.Secrets.Path, report.Count(len(names), "secret"), strings.Join(names, "\n     ")))
}
