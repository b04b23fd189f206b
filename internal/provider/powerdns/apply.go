package powerdns

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	pdns "github.com/joeig/go-powerdns/v3"

	"yourplatform.com/orca/internal/resource"
)

const (
	maxTries   = 8
	firstPause = 50 * time.Millisecond
)

// Apply creates a zone, or sends changes to one zone's record sets as one atomic PATCH.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	if len(changes) == 0 {
		return nil
	}
	first := changes[0]
	i := slices.IndexFunc(p.run.Env.Zones, func(z resource.Zone) bool {
		return strings.HasPrefix(first.Batch+",", batch(z.Name)+",") || first.Address == resource.KindZone.Address(z.Name)
	})
	if i < 0 {
		return fmt.Errorf("%s is in none of the environment's zones", first.Address)
	}
	p.writing.Lock()
	defer p.writing.Unlock()

	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = firstPause
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := p.attempt(ctx, p.run.Env.Zones[i], changes)
		if err != nil && !raced(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxTries(maxTries),
		backoff.WithNotify(func(error, time.Duration) { progress("the server is busy, trying again") }))
	return err
}

// raced reports whether another writer may have caused the error: a locked
// database is a 500, and a zone that someone has just created a 409.
func raced(err error) bool {
	r, refused := errors.AsType[*refusal](err)
	return refused && (r.status == http.StatusInternalServerError || r.status == http.StatusConflict) || errors.Is(err, errListed)
}

// attempt reads the zone again before it writes. The API has no conditional
// write, and owners, comments and the serial may all have moved since the plan.
func (p *Provider) attempt(ctx context.Context, z resource.Zone, changes []resource.Change) error {
	live, err := p.client.zone(ctx, z.Name)
	switch create := changes[0].Address.Kind() == resource.KindZone; {
	case err != nil || create && live != nil:
		return err
	case create:
		return p.client.create(ctx, z.Name)
	case live == nil:
		return fmt.Errorf("zone %s does not exist\nApply again, with %s among the changes", z.Name, resource.KindZone.Address(z.Name))
	}
	rrsets, err := p.edits(z, live, changes)
	if err != nil || len(rrsets) == 0 {
		return err
	}
	return p.client.patch(ctx, z.Name, rrsets)
}

// edits returns the entries of the PATCH. Deletions come first, as the server
// checks each entry for conflicts with what the ones before it have left.
func (p *Provider) edits(z resource.Zone, live *liveZone, changes []resource.Change) ([]pdns.RRset, error) {
	selected := make(map[resource.Address]bool, len(changes))
	for _, c := range changes {
		selected[c.Address] = true
	}
	var deletes, replaces []pdns.RRset
	desired, deleted := desiredSets(z), map[key]bool{}
	for _, set := range live.sets() {
		if _, ok := desired[set.key]; ok || !selected[p.address(z.Name, set.key)] {
			continue
		}
		switch {
		case set.owner.cluster != p.run.Env.Cluster: // it has changed hands, so we are rid of it
		case set.structural(z.Name) && len(set.records) > 0:
			// Without records, a REPLACE changes only the comments.
			release := edit(set.key, pdns.ChangeTypeReplace)
			release.Comments = mark{}.among(set.comments)
			replaces = append(replaces, release)
		default:
			deletes, deleted[set.key] = append(deletes, edit(set.key, pdns.ChangeTypeDelete)), true
		}
	}
	for _, set := range z.Sets {
		address := p.address(z.Name, keyOf(set))
		if _, ok := desired[keyOf(set)]; !ok || !selected[address] {
			continue
		}
		rrset, err := p.replacement(set, live, deleted)
		if err != nil {
			return nil, fmt.Errorf("%s: %w\nNothing in the zone was changed. Plan again", address, err)
		}
		replaces = append(replaces, rrset)
	}
	return append(deletes, replaces...), nil
}

func (p *Provider) replacement(set resource.RecordSet, live *liveZone, deleted map[key]bool) (pdns.RRset, error) {
	existing := live.set(keyOf(set))
	if !live.writable(existing.key, p.run.Env.Cluster) {
		return pdns.RRset{}, errors.New("it now exists and " + existing.whose())
	}
	for _, rival := range live.rivals(existing.key) {
		if !deleted[rival.key] {
			return pdns.RRset{}, fmt.Errorf("it cannot share its name with %s", p.address(live.name, rival.key))
		}
	}
	records, missing := p.fill(set, canonical)
	if len(missing) > 0 {
		return pdns.RRset{}, fmt.Errorf("%s does not exist yet", missing[0])
	}
	rrset := edit(existing.key, pdns.ChangeTypeReplace)
	rrset.TTL, rrset.Comments = &set.TTL, mark{p.run.Env.Cluster, set.For}.among(existing.comments)
	for _, content := range records {
		if set.Type == "SOA" {
			// The server counts on from the serial that it is sent, even backwards.
			content = withSerial(content, live.serial)
		}
		rrset.Records = append(rrset.Records, pdns.Record{Content: &content, Disabled: new(false)})
	}
	return rrset, nil
}

func edit(k key, change pdns.ChangeType) pdns.RRset {
	return pdns.RRset{Name: new(k.name + "."), Type: new(pdns.RRType(k.typ)), ChangeType: &change}
}
