package cli

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/provider/controller"
	"yourplatform.com/orca/internal/provider/host"
	"yourplatform.com/orca/internal/provider/job"
	"yourplatform.com/orca/internal/provider/openstack"
	"yourplatform.com/orca/internal/provider/powerdns"
	"yourplatform.com/orca/internal/provider/vault"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/survey"
	"yourplatform.com/orca/internal/transport"
)

// This file lists the systems, and is the only one that has to know of a new one.

// A system is an entry of the catalog.
type system struct {
	resource.System
	// open adds where the system lives in an environment and, if the run concerns it, its provider.
	open func(*session, *survey.Source) error
}

// What messages call the systems.
const (
	cloudName      = "OpenStack"
	hostsName      = "the hosts"
	controllerName = "the controller"
	secretsName    = "the secret store"
	dnsName        = "PowerDNS"
	jobsName       = "the jobs"
)

// catalog returns the systems from the bottom up.
func catalog() []system {
	cloudKinds := []resource.Kind{
		resource.KindNetwork, resource.KindFirewall, resource.KindPort, resource.KindIP, resource.KindVolume, resource.KindVM,
	}
	return []system{
		{resource.System{Name: cloudName, Kinds: cloudKinds, Machines: true}, (*session).openCloud},
		{resource.System{Name: hostsName, Kinds: hostKinds(), Over: cloudName}, (*session).openHosts},
		{resource.System{Name: controllerName, Kinds: controllerKinds(), Users: true, Vital: true}, (*session).openController},
		{resource.System{Name: secretsName}, (*session).openSecrets},
		{resource.System{Name: dnsName, Kinds: []resource.Kind{resource.KindZone, resource.KindDNS}}, (*session).openDNS},
		{resource.System{Name: jobsName, Kinds: []resource.Kind{resource.KindJob}}, (*session).openJobs},
	}
}

func hostKinds() []resource.Kind {
	return []resource.Kind{resource.KindController, resource.KindRegistry, resource.KindNftables, resource.KindFile}
}

func controllerKinds() []resource.Kind {
	return []resource.Kind{resource.KindService, resource.KindSecret}
}

// kinds returns those of all systems.
func (a *App) kinds() (kinds []resource.Kind) {
	for _, system := range a.systems {
		kinds = append(kinds, system.Kinds...)
	}
	return kinds
}

func (s *session) openCloud(source *survey.Source) error {
	if s.cloud != nil && (s.run.Options.Touches(source.Kinds) || s.hosts != nil || s.needsPublicIPs()) {
		source.Provider = s.cloud
	}
	return nil
}

func (s *session) openHosts(source *survey.Source) error {
	if s.readsHosts() {
		source.Provider = s.hosts
	}
	return nil
}

// readsHosts is false in a teardown, where what is on the hosts goes with them.
func (s *session) readsHosts() bool {
	return s.hosts != nil && !s.run.Options.Teardown &&
		(s.run.Options.Touches(append(hostKinds(), resource.KindJob)) || s.readsController())
}

// readsController is true also for jobs, which wait for services. Those in turn wait for jobs.
func (s *session) readsController() bool {
	return s.run.Options.Touches(controllerKinds()) || s.run.Options.MaySelect(resource.KindJob) && len(s.run.Env.Jobs) > 0
}

func (s *session) openController(source *survey.Source) error {
	env := s.run.Place()
	source.VM = env.Master()
	switch {
	case s.run.Options.Teardown:
		source.On = s.wayTo(source.VM)
	case env.SSH != nil:
		source.Over, source.On = hostsName, []resource.Address{resource.KindController.Address(source.VM)}
		source.After = []string{cloudName}
	}
	if !s.readsController() {
		return nil
	}
	source.Provider = s.controller
	return s.unusable
}

func (s *session) openSecrets(source *survey.Source) error {
	s.livesOn(source, s.run.Env.Secrets.Service)
	if !s.readsHosts() && !s.readsController() || s.run.Options.Teardown {
		return nil
	}
	source.Provider = s.vault
	_, err := s.vault.Bootstrap()
	if errors.Is(s.unusable, err) && s.readsController() {
		return nil // it has been said
	}
	return err
}

func (s *session) openDNS(source *survey.Source) (err error) {
	s.livesOn(source, s.run.Env.DNS.Service)
	if settings := s.run.Env.DNS; settings.URL.HasHoles() || settings.Key.HasHoles() {
		source.After = append(source.After, secretsName)
	}
	if len(s.run.Env.Zones) > 0 && s.run.Options.Touches(source.Kinds) {
		source.Provider, err = s.newPowerDNS()
	}
	return err
}

func (s *session) openJobs(source *survey.Source) error {
	env, options := s.run.Place(), s.run.Options
	goWithVMs := options.Teardown && env.Cloud != nil && options.MaySelect(resource.KindVM)
	// A job that has left the tree is looked for wherever that costs nothing more.
	mayHaveSome := len(env.Jobs) > 0 || s.readsHosts() || env.Local && s.app.stateDir() != ""
	if s.jobs == nil || goWithVMs || !mayHaveSome || !options.MaySelect(resource.KindJob) && !s.readsController() {
		return nil
	}
	source.Provider = s.jobs
	if s.hosts != nil {
		source.Over, source.After = hostsName, []string{cloudName}
	}
	return nil
}

// livesOn says that a system is one of the environment's services, unless that is "".
func (s *session) livesOn(source *survey.Source, service string) {
	if s.hosts != nil {
		source.After = []string{cloudName, hostsName} // which know the way of the tunnel
	}
	home := s.run.Place().Service(service)
	if home == nil {
		return
	}
	source.VM, source.On = home.Node(), []resource.Address{resource.KindService.Address(service)}
	if s.run.Options.Teardown {
		source.On = append(source.On, s.wayTo(source.VM)...)
	}
}

// wayTo returns the VMs without which nothing on one can be reached.
func (s *session) wayTo(vm string) []resource.Address {
	if vm == "" {
		return nil
	}
	way := []resource.Address{resource.KindVM.Address(vm)}
	if settings := s.run.Env.SSH; settings != nil && settings.Jump != "" {
		way = append(way, resource.KindVM.Address(settings.Jump))
	}
	return way
}

// makeProviders makes those that serve each other, whether or not the run reads their systems.
func (s *session) makeProviders() {
	a, env := s.app, s.run.Env
	s.vault = vault.New(secretsName, secretSources{s}, s.run)

	address, addressErr := checkURL("ORCA_API_URL", a.Getenv("ORCA_API_URL"), controllerName)
	token, tokenErr := s.token()
	s.unusable = multierror.Append(addressErr, tokenErr).ErrorOrNil()
	services := controller.Config{URL: address, Token: token, HTTP: s.http, Secrets: s.vault, Revisions: s.ledger, Pace: a.Pace}
	cloud := openstack.Config{Getenv: a.Getenv, HTTP: a.cloudClient(nil), HTTPWithTLS: a.cloudClient, Poll: a.Pace}
	if env.SSH != nil {
		s.hosts = host.New(host.Config{
			Pool: s.pool, Keys: s.keys, Secrets: s.vault, Token: a.credential("ORCA_TOKEN"),
			OpenBinary: func() (io.ReadCloser, error) { return s.tree.Open(env.Controller.Binary) },
		}, s.run)
		services.Hosts, cloud.Guests = s.hosts, s.hosts
	}
	s.controller = controller.New(services, s.run)
	if s.hosts != nil {
		s.hosts.Nodes = s.controller
	}
	s.makeJobs()
	if env.Cloud == nil {
		return
	}
	for _, name := range []string{"OS_PASSWORD", "OS_TOKEN", "OS_APPLICATION_CREDENTIAL_SECRET"} {
		a.credential(name)
	}
	cloud.Nodes = s.controller
	s.cloud = openstack.New(cloud, s.run)
	if s.keys != nil {
		s.keys.Console = s.cloud.Console
	}
}

func (s *session) makeJobs() {
	a, env := s.app, s.run.Place()
	if env.SSH == nil && !env.Local {
		return
	}
	s.fleet = runner.NewFleet(runner.Config{Pool: s.pool, StateDir: a.stateDir(), Path: a.Getenv("PATH"), Pace: a.Pace}, env)
	cfg := job.Config{Fleet: s.fleet, Secrets: s.vault}
	if s.hosts != nil {
		cfg.Networks = s.hosts
	}
	s.jobs = job.New(cfg, s.run)
}

// cloudClient never goes through the tunnel, which depends on the cloud.
func (a *App) cloudClient(config *tls.Config) *http.Client {
	options := a.transportOptions()
	// A busy Neutron that is given more than it can work on leaves some unanswered.
	options.TLS, options.InFlight = config, 8
	return transport.New(options)
}

func (s *session) newPowerDNS() (*powerdns.Provider, error) {
	settings, getenv := s.run.Env.DNS, s.app.Getenv
	var errs *multierror.Error
	if settings.URL == "" || getenv("PDNS_API_URL") != "" {
		address, err := checkURL("PDNS_API_URL", getenv("PDNS_API_URL"), "the PowerDNS API")
		errs, settings.URL = multierror.Append(errs, err), resource.Text(address)
	}
	if key := s.app.credential("PDNS_API_KEY").Reveal(); key != "" {
		settings.Key = resource.Text(key)
	} else if settings.Key == "" {
		errs = multierror.Append(errs, unset("PDNS_API_KEY", "Set it to the api-key of PowerDNS, or leave DNS out with --exclude dns."))
	}
	cfg := powerdns.Config{URL: settings.URL, Key: settings.Key, ServerID: getenv("PDNS_SERVER_ID"), HTTP: s.http, Secrets: s.vault}
	return powerdns.New(cfg, s.run), errs.ErrorOrNil()
}
