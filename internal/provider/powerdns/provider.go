// Package powerdns makes the zones of a PowerDNS Authoritative server match an
// environment. Several environments, and other people, may share a zone: each
// record set carries its owner in a comment, and only ours are changed.
package powerdns

import (
	"context"
	"net/http"
	"sync"

	pdns "github.com/joeig/go-powerdns/v3"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/zone"
)

// Config says how to reach the server.
type Config struct {
	URL      resource.Text // with or without a final slash or /api/v1
	ServerID string        // default: localhost
	Key      resource.Text
	HTTP     *http.Client
	// Secrets is needed only if URL or Key refers to one.
	Secrets Secrets
}

// Secrets fills secrets into a setting.
type Secrets interface {
	Resolve(context.Context, resource.Text) (secret.Value, error)
}

// Provider is the resource.Provider of zones and record sets.
type Provider struct {
	cfg      Config
	run      *resource.Run
	client   *client
	existing map[string]*liveZone    // by name; nil for a zone that is absent
	claims   map[string][]pdns.RRset // by zone: the marks that an import is to write

	// writing admits one write at a time, since on SQLite simultaneous ones
	// fail with "database is locked", even in different zones.
	writing sync.Mutex
}

var _ resource.Importer = (*Provider)(nil)

// New returns a provider for the run. It contacts nothing; Read reports a bad URL.
func New(cfg Config, run *resource.Run) *Provider {
	return &Provider{cfg: cfg, run: run, claims: map[string][]pdns.RRset{}}
}

// Read fetches the environment's zones: one request each, and two for one that is absent.
func (p *Provider) Read(ctx context.Context) error {
	if err := p.resolve(ctx); err != nil {
		return err
	}
	existing := map[string]*liveZone{}
	for _, z := range p.run.Env.Zones {
		live, err := p.client.zone(ctx, z.Name)
		if err != nil {
			return err
		}
		existing[z.Name] = live
	}
	p.existing = existing
	return nil
}

// resolve makes the client, whose settings may come from secrets.
func (p *Provider) resolve(ctx context.Context) error {
	address, err := p.setting(ctx, p.cfg.URL)
	if err != nil {
		return err
	}
	key, err := p.setting(ctx, p.cfg.Key)
	p.client = newClient(p.cfg, address.Reveal(), key)
	return err
}

func (p *Provider) setting(ctx context.Context, text resource.Text) (secret.Value, error) {
	if !text.HasHoles() {
		return secret.New(string(text)), nil
	}
	return p.cfg.Secrets.Resolve(ctx, text)
}

// Skip implements resource.Provider.
func (p *Provider) Skip(resource.State) { p.existing = nil }

// Complete implements resource.Provider.
func (*Provider) Complete(context.Context) {}

// Finish does nothing, as no change leaves anything behind.
func (*Provider) Finish(context.Context) error { return nil }

// address returns the address of a record set in a zone. A delegation and its
// glue lie in the parent zone under the same names as in the child. Where the
// environment has both zones, the parent's name is added to tell them apart.
func (p *Provider) address(in string, k key) resource.Address {
	for _, child := range p.run.Env.Zones {
		if child.Name != in && zone.Contains(in, child.Name) && zone.Contains(child.Name, k.name) {
			return resource.KindDNS.Address(k.name, k.typ, in)
		}
	}
	return resource.KindDNS.Address(k.name, k.typ)
}

func batch(zoneName string) string { return "records of " + zoneName }
