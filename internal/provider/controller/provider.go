// Package controller keeps services and their secrets on an Orca controller.
//
// The controller answers 200 to much that has not happened, and cannot say what
// it was last sent. This package makes up for both: with receipts (receipt.go),
// secrets addressed by content (store.go), a health gate (gate.go) with Docker
// as its witness (witness.go), and records that never have a container (roster.go).
package controller

import (
	"context"
	"crypto/x509"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/standin"
)

// Config says how to reach a controller and what goes with it.
type Config struct {
	URL     string
	Token   secret.Value
	HTTP    *http.Client
	Secrets Secrets
	// Revisions keeps the specs that were sent. A plan finds the same changes
	// without them, and shows less detail.
	Revisions Revisions
	// Hosts and StandIns are set if the VMs can be reached.
	Hosts    Hosts
	StandIns *standin.Fleet
	// Pace, if set, is the shortest pause between two looks at something.
	Pace time.Duration
}

// Secrets has the values that the survey has fetched.
type Secrets interface {
	fill.Secrets
	Names() []string
	// Fetch makes more of them known, and so hidden in all output.
	Fetch(ctx context.Context, names []string) error
}

// Hosts is what the VMs can do for their services, and the controller cannot.
type Hosts interface {
	// Mount returns the entry of mounts for a file, and whether that is yet to be
	// written. It does no I/O.
	Mount(s *resource.Service, f resource.File) (mount string, due bool)
	// HasOtherContent reports whether a file is on the VM with other content. It does no I/O.
	HasOtherContent(s *resource.Service, f resource.File) bool
	// VMs returns those that can be asked. It does no I/O.
	VMs() []string
	// Containers returns those of a VM whose name has the text in it.
	Containers(ctx context.Context, vm, text string) ([]resource.Container, error)
	// Probe says why a container does not answer, or returns "".
	Probe(ctx context.Context, spec *resource.Spec, c resource.Container) string
	Stop(ctx context.Context, c resource.Container) error
	Remove(ctx context.Context, c resource.Container) error
	// MarkOutdated notes that an agent will replace a container when it reconnects.
	MarkOutdated(ctx context.Context, c resource.Container) error
	Logs(ctx context.Context, c resource.Container, tail int, follow bool) (io.ReadCloser, error)
	// Served returns the certificate that a VM's proxy shows for a domain.
	Served(ctx context.Context, vm, domain string) (*x509.Certificate, error)
	ReadFile(ctx context.Context, vm, name string) ([]byte, error)
	// Uptime returns for how long the controller has run on a VM, and whether it runs.
	Uptime(ctx context.Context, vm string) (time.Duration, bool)
	// MakeNetworks comes before a service is sent.
	MakeNetworks(ctx context.Context, spec *resource.Spec) error
}

// Revisions stores specs by their hash.
type Revisions interface {
	// Revision returns nil if there is none.
	Revision(ctx context.Context, hash string) (*resource.Revision, error)
	PutRevision(ctx context.Context, hash string, r *resource.Revision) error
	// LastHealthy returns the hash with which a service was last healthy, or "".
	LastHealthy(ctx context.Context, service string) (string, error)
}

// Provider is the resource.Provider for services and secrets.
type Provider struct {
	cfg    Config
	run    *resource.Run
	client *client

	// ownCertificates has the domains with a tls_cert, and underDNS the services
	// without which the environment's own PowerDNS does not run.
	ownCertificates, underDNS map[string]bool
	renamed                   []*resource.Service

	// What Read found.
	roster
	testimony
	cluster  *cluster
	store    *store
	users    map[string][]string           // of each key
	keysOf   map[string]map[string]string  // by service, the key under which it has each secret
	previous map[string]*resource.Revision // by service, where that may not be the tree's
	// unreceipted has what the ledger knows of services with data whose receipt is lost.
	unreceipted map[string]*resource.Revision
	ledgerErr   error
	secrets     map[string]secretUse // that the run is to store, by name

	// deploying is held across a deploy. The controller would queue a second
	// one anyway, and the wait would eat into that one's timeout.
	deploying sync.Mutex
	lookout   lookout
	written   written
	unburied  []string // services that are to get their tombstone at the end
	halted    sync.Map // service → its status, if it has been paused since the last Read
	covers    sync.Map // service → *cover, since the last Read
	gated     sync.Map // service → whether it passed its last gate
}

// New returns a provider. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider {
	base := strings.TrimSuffix(strings.TrimRight(cfg.URL, "/"), "/api/v1")
	return &Provider{
		cfg: cfg, run: run, written: written{}, client: &client{base: base, token: cfg.Token, http: cfg.HTTP},
		ownCertificates: domainsWithOwnCertificate(run.Env), underDNS: run.Env.Under(run.Env.DNS.Service), renamed: renamedIn(run.Env),
	}
}

// Read takes four requests, and two commands on each VM, however many services there are.
func (p *Provider) Read(ctx context.Context) error {
	if master := p.run.Env.Master(); p.run.Facts.Started(master) && p.run.Env.SSH != nil {
		if err := p.awaitReturn(ctx, master); err != nil {
			return err
		}
	}
	p.halted.Clear()
	// First, since an old or a wrong controller would make nonsense of the rest.
	if err := p.readCluster(ctx); err != nil {
		return err
	}
	var reads errgroup.Group
	reads.Go(func() (err error) { p.roster, err = p.client.roster(ctx); return })
	reads.Go(func() (err error) { p.store, err = readStore(ctx, p.client, p.written); return })
	reads.Go(func() (err error) { p.users, err = p.client.usage(ctx); return })
	if err := reads.Wait(); err != nil {
		return err
	}
	if err := p.written.check(p.store); err != nil {
		return err
	}
	p.hear(ctx)
	p.tellStates()
	return nil
}

func (p *Provider) readCluster(ctx context.Context) (err error) {
	p.cluster, err = p.client.cluster(ctx)
	if err != nil {
		return err
	}
	return p.cluster.check(p.run.Env)
}

// Skip implements resource.Provider.
func (p *Provider) Skip(state resource.State) {
	p.cluster, p.store = &cluster{blank: true}, &store{}
	p.roster, p.testimony, p.users, p.previous = roster{}, testimony{}, nil, nil
	p.keysOf, p.unreceipted = nil, nil
	if state == resource.Absent {
		p.tellStates()
	}
}

// tellStates records how each service is, for the systems that live on one. It is up
// if it has been seen healthy, and runs.
func (p *Provider) tellStates() {
	for _, s := range p.run.Place().Services {
		state := resource.Down
		r, _ := p.store.receipt(s.Name)
		if status := p.services[s.Name]; status == nil {
			state = resource.Absent
		} else if status.State == running && !r.pending {
			state = resource.Up
		}
		p.run.Facts.SetState(address(s.Name), state)
	}
}

// selects reports whether the run compares a service. A forecast needs no secret.
func (p *Provider) selects(name string) bool {
	return p.run.Selects(address(name)) || p.cluster.blank && p.run.Options.Selects(address(name))
}

// wanted returns the services that the run is to make match.
func (p *Provider) wanted() []*resource.Service {
	var wanted []*resource.Service
	for i := range p.run.Env.Services {
		if s := &p.run.Env.Services[i]; s.Held == "" && p.selects(s.Name) {
			wanted = append(wanted, s)
		}
	}
	return wanted
}

func address(service string) resource.Address { return resource.KindService.Address(service) }

// A secretUse is the forms in which a secret is needed, and by whom.
type secretUse struct {
	forms    []resource.Hole
	services []string
}

// wantedSecrets returns the secrets that the run is to store.
func (p *Provider) wantedSecrets() map[string]secretUse {
	uses := map[string]secretUse{}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		if s.Held != "" {
			continue
		}
		for _, h := range s.Holes() {
			at := resource.KindSecret.Address(h.Secret)
			byItself := p.run.Options.AsksFor(at) && p.run.Selects(at)
			if h.Secret == "" || !byItself && !p.selects(s.Name) {
				continue
			}
			use := uses[h.Secret]
			if !slices.Contains(use.forms, h) {
				use.forms = append(use.forms, h)
			}
			use.services = slices.Compact(append(use.services, s.Name))
			uses[h.Secret] = use
		}
	}
	return uses
}

func (p *Provider) value(h resource.Hole) secret.Value {
	value, _ := fill.Value(p.cfg.Secrets, h)
	return value
}

func (p *Provider) key(h resource.Hole) string { return p.store.keyFor(h.Secret, p.value(h)) }

// reference returns a key as a spec names it.
func reference(key string) string { return "${secrets." + key + "}" }

// toSend returns the spec as the controller is to get it, and the changes that
// have to happen before that is known in full.
func (p *Provider) toSend(s *resource.Service) (spec resource.Spec, needs []resource.Address) {
	spec = fill.Spec(s.Spec, func(h resource.Hole) string {
		if h.Secret != "" {
			needs = append(needs, resource.KindSecret.Address(h.Secret))
			return reference(p.key(h))
		}
		ip, missing := fill.IPs(h.Text(), &p.run.Facts)
		needs = append(needs, missing...)
		return ip.String()
	})
	if master := p.run.Env.VM(p.run.Env.Master()); master != nil && s.HasOwnCertificate() {
		for _, f := range master.Files {
			if f.Path == s.TLSCert || f.Path == s.TLSKey {
				needs = append(needs, master.FileAddress(f))
			}
		}
	}
	for _, f := range s.Files {
		needs = append(needs, s.FileAddress(f))
		if p.cfg.Hosts != nil {
			mount, _ := p.cfg.Hosts.Mount(s, f)
			spec.Mounts = append(slices.Clip(spec.Mounts), mount)
		}
	}
	slices.Sort(needs)
	return spec, slices.Compact(needs)
}

// prunes reports whether the run removes a service that is on the controller.
func (p *Provider) prunes(name string) bool {
	_, ours := p.store.receipt(name)
	pruned := p.run.Options.Prune && p.run.Options.Selects(address(name))
	return ours && p.run.Env.Service(name) == nil && (pruned || p.successorOf(name) != nil)
}
