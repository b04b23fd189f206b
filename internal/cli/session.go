package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/provider/controller"
	"yourplatform.com/orca/internal/provider/host"
	"yourplatform.com/orca/internal/provider/openstack"
	"yourplatform.com/orca/internal/provider/powerdns"
	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/transport"
	"yourplatform.com/orca/internal/tree"
)

// A session is an environment with a provider for each system that the run needs.
type session struct {
	app    *App
	tree   *tree.Tree
	run    *resource.Run
	http   *http.Client // through the tunnel, where there is one
	pool   *remote.Pool // nil without [ssh]
	keys   *remote.HostKeys
	vault  *vault
	ledger *ledger.Ledger
	// source says where the environment is from, if not from the tree's files.
	source ledger.Run

	providers  map[resource.System]resource.Provider
	cloud      *openstack.Provider
	hosts      *host.Provider
	controller *controller.Provider
	dns        *powerdns.Provider

	layers
	locating sync.Mutex
	// detour, if set, is the session whose VMs the tunnel goes through, for one that has none.
	detour *session
}

// newSession returns a session with no provider yet. It is closed when the command ends.
func (a *App) newSession(t *tree.Tree, env *resource.Environment, options resource.Options) *session {
	s := &session{
		app: a, tree: t, run: &resource.Run{Env: env, Options: options, Stop: a.guard.stop},
		ledger: a.openLedger(t.Dir, env), providers: map[resource.System]resource.Provider{},
	}
	if s.vault = newVault(s); a.release != nil {
		s.source.Release = a.release.Version
	}
	transportOptions := a.transportOptions()
	if env.SSH != nil {
		s.openPool()
		a.cleanups = append(a.cleanups, s.pool.Close)
		transportOptions.Tunnel = s.tunnel
	}
	s.http = transport.New(transportOptions)
	return s
}

// connect wires up the providers that the options need. It contacts nothing,
// and names every variable that is missing.
func (a *App) connect(t *tree.Tree, env *resource.Environment, options resource.Options) (*session, error) {
	s := a.newSession(t, env, options)
	return s, s.connect()
}

func (s *session) connect() error {
	env, options := s.run.Env, s.run.Options
	errs := multierror.Append(nil, s.checkSSH())
	services, records := options.Touches(resource.OrcaController), len(env.Zones) > 0 && options.Touches(resource.PowerDNS)
	if services {
		errs = multierror.Append(errs, s.addController())
	}
	if records {
		errs = multierror.Append(errs, s.addPowerDNS())
	}
	if env.SSH != nil && (services || options.Touches(resource.Hosts)) {
		s.addHosts()
	}
	if env.Cloud != nil && (options.Touches(resource.OpenStack) || env.SSH != nil || s.needsPublicIPs()) {
		s.addOpenStack()
	}
	return errs.ErrorOrNil()
}

// checkSSH refuses to pass over what only a host can carry out.
func (s *session) checkSSH() error {
	env := s.run.Env
	for _, a := range env.Addresses() {
		if env.SSH == nil && a.Kind().System() == resource.Hosts && s.run.Options.Selects(a) {
			return resource.Hint(fmt.Errorf("%s can be applied only over SSH", a), "Add [ssh] to "+tree.OverlayFile(env.Name)+".")
		}
	}
	return nil
}

// token returns the operator's token for the controller, or else the cluster's own.
func (s *session) token() (secret.Value, error) {
	if token := s.app.credential("ORCA_TOKEN"); token.Reveal() != "" {
		return token, nil
	}
	values, err := s.vault.bootstrap()
	return values[resource.TokenSecret], err
}

func (s *session) newController() (*controller.Provider, error) {
	address, err := checkURL("ORCA_API_URL", s.app.Getenv("ORCA_API_URL"), "the controller")
	token, tokenErr := s.token()
	cfg := controller.Config{URL: address, Token: token, HTTP: s.http, Secrets: s.vault.fetch, Revisions: s.ledger, Pace: s.app.Pace}
	if s.run.Env.SSH != nil {
		cfg.Hosts = s.hostProvider()
	}
	return controller.New(cfg, s.run), multierror.Append(err, tokenErr).ErrorOrNil()
}

func (s *session) addController() (err error) {
	s.controller, err = s.newController()
	s.providers[resource.OrcaController] = s.controller
	return err
}

// restarted notes that a VM is booting. A connection from before would hang.
func (s *session) restarted(vm string) {
	if s.run.Facts.SetStarted(vm); s.pool != nil {
		s.pool.Close()
	}
}

// awaitNode waits for a VM that has been started to be back on the controller.
func (s *session) awaitNode(ctx context.Context, vm string) error {
	c, err := s.newController()
	if err != nil {
		return err
	}
	return c.AwaitReturn(ctx, vm)
}

// awaitController waits for a VM whose controller has restarted, with its agents and its services.
func (s *session) awaitController(ctx context.Context, vm string, agents []string) error {
	c, err := s.newController()
	if err != nil {
		return err
	}
	if err := c.AwaitReturn(ctx, vm); err != nil {
		return err
	}
	if err := c.AwaitAgents(ctx, agents); err != nil || s.deployed() == nil {
		return err
	}
	return s.controller.AwaitServices(ctx, append(agents, vm)...)
}

func (s *session) hostProvider() *host.Provider {
	if s.detour != nil {
		return s.detour.hostProvider()
	}
	if s.hosts == nil {
		s.hosts = host.New(host.Config{
			Pool: s.pool, Secret: s.vault.lookup, Token: s.app.credential("ORCA_TOKEN"), AwaitNode: s.awaitController,
			OpenBinary: func() (io.ReadCloser, error) { return s.tree.Open(s.run.Env.Controller.Binary) },
		}, s.run)
	}
	return s.hosts
}

func (s *session) addHosts() { s.providers[resource.Hosts] = s.hostProvider() }

func (s *session) addPowerDNS() error {
	settings, getenv := s.run.Env.DNS, s.app.Getenv
	var errs *multierror.Error
	if settings.URL == "" || getenv("PDNS_API_URL") != "" {
		_, err := checkURL("PDNS_API_URL", getenv("PDNS_API_URL"), "the PowerDNS API")
		errs, settings.URL = multierror.Append(errs, err), resource.Text(strings.TrimSpace(getenv("PDNS_API_URL")))
	}
	if key := s.app.credential("PDNS_API_KEY").Reveal(); key != "" {
		settings.Key = resource.Text(key)
	} else if settings.Key == "" {
		errs = multierror.Append(errs, unset("PDNS_API_KEY", "Set it to the api-key of PowerDNS, or leave DNS out with --exclude dns."))
	}
	s.dns = powerdns.New(powerdns.Config{ServerID: getenv("PDNS_SERVER_ID"), HTTP: s.http, Resolve: func(ctx context.Context) (string, secret.Value, error) {
		address, err := s.vault.fill(ctx, settings.URL)
		key, keyErr := s.vault.fill(ctx, settings.Key)
		return address.Reveal(), key, cmp.Or(err, keyErr)
	}}, s.run)
	s.providers[resource.PowerDNS] = s.dns
	return errs.ErrorOrNil()
}

func (s *session) newOpenStack() *openstack.Provider {
	for _, name := range []string{"OS_PASSWORD", "OS_TOKEN", "OS_APPLICATION_CREDENTIAL_SECRET"} {
		s.app.credential(name)
	}
	client := func(config *tls.Config) *http.Client { // never through the tunnel, which depends on the cloud
		options := s.app.transportOptions()
		// A busy Neutron that is given more than it can work on leaves some unanswered.
		options.TLS, options.InFlight = config, 8
		return transport.New(options)
	}
	cfg := openstack.Config{Getenv: s.app.Getenv, HTTP: client(nil), HTTPWithTLS: client, Poll: s.app.Pace}
	if s.run.Env.SSH != nil {
		cfg.Unmount = func(ctx context.Context, vm, id string) error { return host.Release(ctx, s.pool, s.run.Env.VM(vm), id) }
	}
	cfg.AwaitNode = func(ctx context.Context, vm string) error {
		// A run that does not read the controller cannot tell whether the node should come back.
		if s.controller == nil || !s.controller.Expects(vm) {
			return nil
		}
		s.restarted(vm)
		if err := s.awaitNode(ctx, vm); err != nil {
			return err
		}
		return s.controller.AwaitServices(ctx, vm)
	}
	return openstack.New(cfg, s.run)
}

func (s *session) addOpenStack() {
	if s.cloud == nil {
		s.cloud = s.newOpenStack()
	}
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

// checkURL checks a variable that holds an address. None has a default.
func checkURL(name, address, what string) (string, error) {
	if address = strings.TrimSpace(address); address == "" {
		return "", unset(name, "Set it to the address of "+what+".")
	}
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", resource.Hint(fmt.Errorf("%s is not a URL", name), "Write it as http://host:port or https://host.")
	}
	return address, nil
}
