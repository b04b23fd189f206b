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
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// Config says how to reach a controller and what goes with it.
type Config struct {
	URL   string
	Token secret.Value
	HTTP  *http.Client
	// Secrets returns the values of the named secrets, as far as they exist. It
	// is not called if the run needs none.
	Secrets func(ctx context.Context, names []string) (secret.Values, error)
	// Revisions keeps the specs that were sent. A plan finds the same changes
	// without them, and shows less detail.
	Revisions Revisions
	// Hosts is set if the VMs can be reached.
	Hosts Hosts
	// Pace, if set, is the shortest pause between two looks at something.
	Pace time.Duration
}

// Hosts is what the VMs can do for their services, and the controller cannot.
type Hosts interface {
	// Mount returns the entry of mounts for a file, and whether that is yet to be
	// written. It does no I/O.
	Mount(s *resource.Service, f resource.File) (mount string, due bool)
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

	// What Read found.
	roster
	testimony
	cluster   *cluster
	store     *store
	users     map[string][]string // of each key
	values    secret.Values
	previous  map[string]*resource.Revision // by service, where the spec changes
	ledgerErr error

	// deploying is held across a deploy. The controller would queue a second
	// one anyway, and the wait would eat into that one's timeout.
	deploying sync.Mutex
	unburied  []string // services that are to get their tombstone at the end
	gated     sync.Map // service → whether it passed its last gate
}

// New returns a provider. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider {
	base := strings.TrimSuffix(strings.TrimRight(cfg.URL, "/"), "/api/v1")
	return &Provider{
		cfg: cfg, run: run, client: &client{base: base, token: cfg.Token, http: cfg.HTTP},
		ownCertificates: domainsWithOwnCertificate(run.Env), underDNS: run.Env.Under(run.Env.DNS.Service),
	}
}

// Read takes four requests, and two commands on each VM, however many services there are.
func (p *Provider) Read(ctx context.Context) error {
	// First, since an old or a wrong controller would make nonsense of the rest.
	if err := p.readCluster(ctx); err != nil {
		return err
	}
	var reads errgroup.Group
	reads.Go(func() (err error) { p.roster, err = p.client.roster(ctx); return })
	reads.Go(func() (err error) { p.store, err = readStore(ctx, p.client); return })
	reads.Go(func() (err error) { p.users, err = p.client.usage(ctx); return })
	if names := slices.Sorted(maps.Keys(p.wantedSecrets())); len(names) > 0 {
		reads.Go(func() (err error) { p.values, err = p.cfg.Secrets(ctx, names); return })
	}
	if err := reads.Wait(); err != nil {
		return err
	}
	p.hear(ctx)
	p.run.Facts.SetLeftovers(p.leftovers())
	p.readPrevious(ctx)
	return nil
}

func (p *Provider) readCluster(ctx context.Context) (err error) {
	if p.cluster, err = p.client.cluster(ctx); err != nil {
		return err
	}
	return p.cluster.check(p.run.Env)
}

// Blank stands in for Read where the controller is yet to be installed.
func (p *Provider) Blank() {
	p.cluster, p.store = &cluster{blank: true}, &store{}
	p.roster, p.testimony, p.users, p.previous = roster{}, testimony{}, nil, nil
}

// wanted returns the services that the run is to make match.
func (p *Provider) wanted() []*resource.Service {
	var wanted []*resource.Service
	for i := range p.run.Env.Services {
		if s := &p.run.Env.Services[i]; s.Held == "" && p.run.Options.Selects(address(s.Name)) {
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

// wantedSecrets returns the secrets that the run is to store, by name.
func (p *Provider) wantedSecrets() map[string]secretUse {
	uses := map[string]secretUse{}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		if s.Held != "" {
			continue
		}
		for _, h := range s.Holes() {
			byItself := p.run.Options.Singles(resource.KindSecret.Address(h.Secret))
			if h.Secret == "" || !byItself && !p.run.Options.Selects(address(s.Name)) {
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
	if h.URL {
		return p.values[h.Secret].URLEncoded()
	}
	return p.values[h.Secret]
}

func (p *Provider) key(h resource.Hole) string { return p.store.keyFor(h.Secret, p.value(h)) }

// toSend returns the spec as the controller is to get it, and the changes that
// have to happen before that is known in full.
func (p *Provider) toSend(s *resource.Service) (spec resource.Spec, needs []resource.Address) {
	spec = s.Fill(func(h resource.Hole) string {
		if h.Secret != "" {
			needs = append(needs, resource.KindSecret.Address(h.Secret))
			return "${secrets." + p.key(h) + "}"
		}
		ip, missing := p.run.Facts.FillIPs(h.Text())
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
		if needs = append(needs, s.FileAddress(f)); p.cfg.Hosts != nil {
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
	return ours && p.run.Env.Service(name) == nil && p.run.Options.Prune && p.run.Options.Selects(address(name))
}

// leftovers returns our services that stay as they are, although the tree asks
// for something else or may do so.
func (p *Provider) leftovers() []resource.Leftover {
	var leftovers []resource.Leftover
	for _, name := range p.store.ours() {
		status, s := p.services[name], p.run.Env.Service(name)
		matched := s != nil && s.Held == "" && p.run.Options.Covers(address(name))
		if status != nil && !matched && !p.prunes(name) {
			r, _ := p.store.receipt(name)
			leftovers = append(leftovers, resource.Leftover{Name: name, VM: status.Node, Domains: status.Domains, HasData: r.data != noData})
		}
	}
	return leftovers
}

// readPrevious fetches the last spec of each service whose spec changes.
func (p *Provider) readPrevious(ctx context.Context) {
	p.previous = map[string]*resource.Revision{}
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(8)
	for _, s := range p.wanted() {
		spec, _ := p.toSend(s)
		if r, ours := p.store.receipt(s.Name); ours && r.spec != hashesOf(&spec).spec {
			reads.Go(func() error {
				revision, err := p.cfg.Revisions.Revision(ctx, r.spec)
				mu.Lock()
				defer mu.Unlock()
				p.previous[s.Name] = revision
				return err
			})
		}
	}
	p.ledgerErr = reads.Wait()
}
