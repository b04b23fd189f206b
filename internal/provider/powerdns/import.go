package powerdns

import (
	"context"
	"fmt"
	"slices"
	"strings"

	pdns "github.com/joeig/go-powerdns/v3"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

// Claim implements resource.Importer. It takes a record set or, for a zone's
// address, all sets there that the tree asks for and nobody owns.
func (p *Provider) Claim(_ context.Context, a resource.Address, _ string) ([]resource.Notice, error) {
	var claimed resource.Diff
	found := false
	for _, z := range p.run.Env.Zones {
		live, desired := p.existing[z.Name], desiredSets(z)
		if live == nil {
			continue
		}
		whole := a == resource.KindZone.Address(z.Name)
		found = found || whole
		for _, set := range live.sets() {
			address := p.address(z.Name, set.key)
			want, wanted := desired[set.key]
			if len(set.records) == 0 || address != a && (!whole || !wanted || set.owner.cluster != "") {
				continue
			}
			found = true
			if set.owner.cluster == p.run.Env.Cluster {
				continue
			} else if set.owner.cluster != "" {
				return nil, fmt.Errorf("%s %s", address, set.whose())
			}
			sets := live.names[set.name]
			owner := &sets[slices.IndexFunc(sets, func(s liveSet) bool { return s.key == set.key })].owner
			*owner = mark{p.run.Env.Cluster, want.For}
			claim := edit(set.key, pdns.ChangeTypeReplace) // without records, this changes only the comments
			claim.Comments = owner.among(set.comments)
			p.claims[z.Name] = append(p.claims[z.Name], claim)
			claimed.Noticef(address, "%s", strings.Join(set.records, ", "))
		}
	}
	if !found {
		err := fmt.Errorf("%s is in none of this environment's zones on the server", a)
		return nil, resource.Hint(err, "Write it as dns/NAME/TYPE, and list its zone under [dns.zone].")
	}
	return claimed.Notices, nil
}

// Mark implements resource.Importer.
func (p *Provider) Mark(ctx context.Context) error {
	for name, claims := range p.claims {
		if err := p.client.patch(ctx, name, claims); err != nil {
			return err
		}
	}
	return nil
}

// Export returns what a template of a live zone would hold, and a notice for
// each record set that it leaves out.
func (p *Provider) Export(ctx context.Context, name string) (resource.Zone, []resource.Notice, error) {
	z := resource.Zone{Name: name, Templated: true}
	if err := p.resolve(ctx); err != nil {
		return z, nil, err
	}
	live, err := p.client.zone(ctx, name)
	if err != nil {
		return z, nil, err
	} else if live == nil {
		return z, nil, fmt.Errorf("the server has no zone %s", name)
	}
	derived := map[key]bool{}
	for _, ours := range p.run.Env.Zones {
		for _, set := range ours.Sets {
			derived[keyOf(set)] = set.For != ""
		}
	}
	var left resource.Diff
	for _, set := range live.sets() {
		out := resource.RecordSet{Name: set.name, Type: set.typ, TTL: set.ttl}
		for _, record := range set.records {
			if set.typ == "SOA" {
				record = withSerial(record, live.serial)
			}
			if content, err := zone.Content(set.typ, resource.Text(record)); err == nil && !strings.HasSuffix(record, disabled) {
				out.Records = append(out.Records, content)
			}
		}
		switch {
		case len(set.records) == 0:
		case set.owner.cluster != "" && set.owner.cluster != p.run.Env.Cluster:
			left.Noticef(out.Address(), "it %s", set.whose())
		case derived[set.key] || set.owner.service != "":
			left.Noticef(out.Address(), "it is derived from a service's domain")
		case set.typ == "TXT" && strings.HasPrefix(set.name, "_acme-challenge."):
			left.Noticef(out.Address(), "it belongs to an ACME client")
		case len(out.Records) < len(set.records):
			left.Noticef(out.Address(), "it has a record that is disabled, or that a template cannot hold")
		default:
			z.Sets = append(z.Sets, out)
		}
	}
	return z, left.Notices, nil
}
