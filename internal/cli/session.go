package cli

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sort"
	"strings"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/plan"
	"yourplatform.com/orca/internal/provider/controller"
	"yourplatform.com/orca/internal/provider/openstack"
	"yourplatform.com/orca/internal/provider/powerdns"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/transport"
	"yourplatform.com/orca/internal/tree"
)

// A session is an environment with a provider for each system that the run needs.
type session struct {
	app        *App
	tree       *tree.Tree
	run        *resource.Run
	http       *http.Client
	ledger     *ledger.Ledger
	controller *controller.Provider
	cloud      *openstack.Provider
	dns        *powerdns.Provider
	providers  map[resource.System]resource.Provider
	// source says where the environment is from, if not from the tree's files.
	source ledger.Run
	values secret.Values
}

// newSession returns a session with no provider yet.
func (a *App) newSession(t *tree.Tree, env *resource.Environment, options resource.Options) *session {
	s := &session{app: a, tree: t, run: &resource.Run{Env: env, Options: options}, providers: map[resource.System]resource.Provider{}}
	s.http = transport.New(a.transportOptions())
	s.ledger, s.run.Stop = a.openLedger(t.Dir, env), a.guard.stop
	return s
}

// connect wires up the providers that the options need. It contacts nothing,
// and names every variable that is missing.
func (a *App) connect(t *tree.Tree, env *resource.Environment, options resource.Options) (*session, error) {
	s := a.newSession(t, env, options)
	var errs *multierror.Error
	if options.Touches(resource.OrcaController) {
		errs = multierror.Append(errs, s.addController())
	}
	if len(env.Zones) > 0 && options.Touches(resource.PowerDNS) {
		errs = multierror.Append(errs, s.addPowerDNS())
	}
	if env.Cloud != nil && (options.Touches(resource.OpenStack) || s.needsPublicIPs()) {
		s.addOpenStack()
	}
	return s, errs.ErrorOrNil()
}

func (s *session) addController() error {
	address, err := s.app.url("ORCA_API_URL", "the controller")
	s.controller = controller.New(controller.Config{
		URL: address, Token: s.app.credential("ORCA_TOKEN"), HTTP: s.http, Secrets: s.secrets, Revisions: s.ledger,
	}, s.run)
	s.providers[resource.OrcaController] = s.controller
	return err
}

func (s *session) addPowerDNS() error {
	address, err := s.app.url("PDNS_API_URL", "the PowerDNS API")
	key := s.app.credential("PDNS_API_KEY")
	if key.Reveal() == "" {
		err = multierror.Append(err, unset("PDNS_API_KEY", "Set it to the api-key of PowerDNS, or leave DNS out with --exclude dns."))
	}
	s.dns = powerdns.New(powerdns.Config{URL: address, ServerID: s.app.Getenv("PDNS_SERVER_ID"), Key: key, HTTP: s.http}, s.run)
	s.providers[resource.PowerDNS] = s.dns
	return err
}

func (s *session) addOpenStack() {
	for _, name := range []string{"OS_PASSWORD", "OS_TOKEN", "OS_APPLICATION_CREDENTIAL_SECRET"} {
		s.app.credential(name)
	}
	cfg := openstack.Config{Getenv: s.app.Getenv, HTTP: s.http, Poll: s.app.Pace}
	cfg.HTTPWithTLS = func(config *tls.Config) *http.Client {
		options := s.app.transportOptions()
		options.TLS = config
		return transport.New(options)
	}
	if s.controller != nil {
		cfg.AwaitNode = s.controller.AwaitReturn
	}
	s.cloud = openstack.New(cfg, s.run)
	s.providers[resource.OpenStack] = s.cloud
}

// needsPublicIPs reports whether something selected refers to a public address.
func (s *session) needsPublicIPs() bool {
	env, options := s.run.Env, s.run.Options
	isIP := func(h resource.Hole) bool { return h.PublicIP != "" }
	for i := range env.Services {
		if service := &env.Services[i]; options.Selects(resource.KindService.Address(service.Name)) && slices.ContainsFunc(service.Holes(), isIP) {
			return true
		}
	}
	for _, z := range env.Zones {
		for _, set := range z.Sets {
			if options.Selects(set.Address()) && slices.ContainsFunc(set.Records, resource.Text.HasHoles) {
				return true
			}
		}
	}
	return false
}

// each calls f for all providers at once, and returns all their errors.
func (s *session) each(doing string, f func(resource.Provider) error) error {
	var group multierror.Group
	for system, provider := range s.providers {
		group.Go(func() error {
			err := f(provider)
			// The errors of what a provider calls back, such as the secret store, are not its own.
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

func (s *session) read(ctx context.Context) error {
	return s.each("reading", func(p resource.Provider) error { return p.Read(ctx) })
}

// compare returns the plan for what was read.
func (s *session) compare() *plan.Plan {
	var diffs []resource.Diff
	for _, system := range slices.Sorted(maps.Keys(s.providers)) {
		diffs = append(diffs, s.providers[system].Diff())
	}
	return plan.Make(s.run.Env, s.run.Options, diffs...)
}

func (s *session) plan(ctx context.Context) (*plan.Plan, error) {
	if err := s.read(ctx); err != nil {
		return nil, err
	}
	return s.compare(), nil
}

func (s *session) finish(ctx context.Context) error {
	return s.each("tidying", func(p resource.Provider) error { return p.Finish(ctx) })
}

func (a *App) transportOptions() transport.Options {
	options := transport.Options{Backoff: a.Pace, AllowPlain: a.allowPlain}
	if a.verbose {
		options.Log = func(line string) { a.log.Printf("%s\n", a.redactor.Redact(line)) }
	}
	return options
}

// credential reads a variable that must not be shown.
func (a *App) credential(name string) secret.Value {
	value := secret.New(strings.TrimSpace(a.Getenv(name)))
	a.redactor.Add(value)
	return value
}

func unset(name, hint string) error { return resource.Hint(fmt.Errorf("%s is not set", name), hint) }

// url reads a variable that holds an address. None has a default.
func (a *App) url(name, what string) (string, error) {
	address := strings.TrimSpace(a.Getenv(name))
	if address == "" {
		return "", unset(name, "Set it to the address of "+what+".")
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", resource.Hint(fmt.Errorf("%s is not a URL", name), "Write it as http://host:port or https://host.")
	}
	return address, nil
}
