package powerdns

import (
	"cmp"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

// Deleting more than this share of our record sets in a zone, and at least this
// many, looks like a truncated template and needs --prune.
const (
	massPercent = 30
	massCount   = 3
)

// Diff compares each zone with what Read found.
func (p *Provider) Diff() resource.Diff {
	var diff resource.Diff
	for _, z := range p.run.Env.Zones {
		d := zoneDiff{Provider: p, out: &diff, zone: z, desired: desiredSets(z), live: p.existing[z.Name], going: map[key]bool{}}
		d.compare()
	}
	for _, s := range p.run.Env.Services {
		for _, domain := range s.Hostnames() {
			inZone := slices.ContainsFunc(p.run.Env.Zones, func(z resource.Zone) bool { return zone.Contains(z.Name, domain) })
			if !inZone && s.Held == "" {
				diff.Noticef(resource.KindService.Address(s.Name), "%s is in no zone under [dns.zone], so it gets no record", domain)
			}
		}
	}
	return diff
}

func desiredSets(z resource.Zone) map[key]resource.RecordSet {
	sets := make(map[key]resource.RecordSet, len(z.Sets))
	for _, set := range z.Sets {
		if z.Templated || !keyOf(set).structural(z.Name) {
			sets[keyOf(set)] = set
		}
	}
	return sets
}

// fill returns the set's records with the known public addresses in them, each
// as spell gives it, and the changes that bring the other addresses.
func (p *Provider) fill(set resource.RecordSet, spell func(string, resource.Text) string) (records []string, needs []resource.Address) {
	for _, record := range set.Records {
		filled, missing := fill.IPs(record, &p.run.Facts)
		records, needs = append(records, spell(set.Type, filled)), append(needs, missing...)
	}
	slices.Sort(records)
	slices.Sort(needs)
	return slices.Compact(records), slices.Compact(needs)
}

// A zoneDiff is the comparison of one zone.
type zoneDiff struct {
	*Provider
	out     *resource.Diff
	zone    resource.Zone
	desired map[key]resource.RecordSet
	live    *liveZone
	// going holds our sets that are to be deleted: true once another type takes their place.
	going map[key]bool
}

func (d *zoneDiff) compare() {
	if d.live == nil {
		planned := d.createZone()
		if !planned {
			return
		}
	}
	first, leaving := len(d.out.Changes), map[resource.Address]liveSet{}
	for _, set := range d.live.sets() {
		if _, desired := d.desired[set.key]; !desired && set.owner.cluster == d.run.Env.Cluster {
			leaving[d.address(d.zone.Name, set.key)] = set
			d.remove(set)
		}
	}
	for _, set := range d.zone.Sets {
		if _, desired := d.desired[keyOf(set)]; desired && !set.Held {
			d.write(set)
		}
	}
	d.guardDeletions()
	// If a service's deploy fails, it goes on answering to its old name.
	for i := first; i < len(d.out.Changes); i++ {
		c := &d.out.Changes[i]
		if set := leaving[c.Address]; set.owner.service != "" && !d.going[set.key] && c.Action == resource.Delete {
			c.UsedBy = resource.KindService.Address(set.owner.service)
		}
	}
}

// createZone plans the creation of an absent zone, if there is anything to put in it.
func (d *zoneDiff) createZone() bool {
	wanted := false
	for _, set := range d.desired {
		wanted = wanted || !set.Held
	}
	if !wanted {
		return false
	}
	address := resource.KindZone.Address(d.zone.Name)
	d.live = &liveZone{name: d.zone.Name}
	d.out.Add(resource.Change{Address: address, Action: resource.Create, Fields: []resource.Field{resource.Added("kind", "Native")}})
	for _, typ := range []string{"SOA", "NS"} {
		if _, ok := d.desired[key{d.zone.Name, typ}]; !ok {
			d.out.Noticef(address, "the new zone cannot be delegated to until a template gives it its SOA and NS records")
			break
		}
	}
	return true
}

// add completes a change to a record set and puts it in the plan.
func (d *zoneDiff) add(existing liveSet, c resource.Change) {
	c.Address, c.Batch, c.Found = d.address(d.zone.Name, existing.key), batch(d.zone.Name), existing.digest()
	if d.existing[d.zone.Name] == nil {
		c.Needs = append(c.Needs, resource.KindZone.Address(d.zone.Name))
	}
	if d.live.secondary {
		why := fmt.Sprintf("zone %s is a secondary on this server, so its next transfer would undo the change", d.zone.Name)
		d.out.Block(c.Address, why, "Set PDNS_API_URL to the zone's primary server.")
	}
	d.out.Add(c)
}

// remove deals with a set of ours that the tree no longer asks for.
func (d *zoneDiff) remove(set liveSet) {
	switch {
	case len(set.records) == 0:
		d.add(set, resource.Change{Action: resource.Delete, Reason: "its records are gone, and only our mark is left"})
	case set.structural(d.zone.Name):
		d.add(set, resource.Change{
			Action: resource.Update,
			Fields: []resource.Field{resource.Removed("owner", set.owner.cluster)},
			Reason: "the zone needs it, so it stays, for whichever environment has a template with it",
		})
	default:
		d.going[set.key] = false
		fields := append([]resource.Field{resource.Removed("ttl", formatTTL(set.ttl))}, recordFields(set.records, nil)...)
		d.add(set, resource.Change{Action: resource.Delete, Fields: fields, Takes: set.assets()})
	}
}

// assets returns what a set is to the services, if it was derived from one.
func (s liveSet) assets() []resource.Asset {
	if s.owner.service == "" {
		return nil
	}
	return []resource.Asset{resource.WiringOf(s.owner.service), resource.RecordOf(s.name)}
}

// write plans what makes a desired set exist.
func (d *zoneDiff) write(set resource.RecordSet) {
	existing := d.live.set(keyOf(set))
	if !d.live.writable(existing.key, d.run.Env.Cluster) {
		d.blockedBy(existing, set)
		return
	}
	records, needs := d.fill(set, forDiff)
	c := resource.Change{Action: resource.Update, Cause: set.Cause, Needs: needs, Lacks: needs}
	if len(existing.records) == 0 {
		c.Action = resource.Create
		c.Fields = append(c.Fields, resource.Added("ttl", formatTTL(set.TTL)))
	} else if existing.ttl != set.TTL {
		c.Fields = append(c.Fields, resource.Changed("ttl", formatTTL(existing.ttl), formatTTL(set.TTL)))
	}
	c.Fields = append(c.Fields, recordFields(existing.records, records)...)
	if c.Action == resource.Update {
		c.Fields = append(c.Fields, markFields(existing.owner, mark{d.run.Env.Cluster, set.For})...)
	}
	leavesVM := func(record string) bool { return d.run.Facts.HasPublicIP(record) && !slices.Contains(records, record) }
	if existing.owner.service != "" && slices.ContainsFunc(existing.records, leavesVM) {
		c.Takes = []resource.Asset{resource.RecordOf(existing.name)}
	}
	if len(c.Fields) > 0 && d.makeRoom(set, &c) {
		d.add(existing, c)
	}
}

// makeRoom reports whether each set that conflicts with this one is being deleted, and has c need that.
func (d *zoneDiff) makeRoom(set resource.RecordSet, c *resource.Change) bool {
	address := d.address(d.zone.Name, keyOf(set))
	for _, rival := range d.live.rivals(keyOf(set)) {
		other := d.address(d.zone.Name, rival.key)
		switch _, going := d.going[rival.key]; {
		case rival.owner.cluster != d.run.Env.Cluster:
			d.blockedBy(rival, set)
			return false
		case !going:
			cause := cmp.Or(set.Cause, "the tree")
			d.out.Block(address, fmt.Sprintf("it cannot share its name with %s, which stays", other),
				fmt.Sprintf("Remove what needs that record set (--prune removes a service that the tree lacks), or change %s.", cause))
			return false
		case !d.run.Options.Selects(other):
			d.out.Block(address, fmt.Sprintf("it cannot share its name with %s, whose deletion this run leaves out", other),
				fmt.Sprintf("Select both, with --only %s.", resource.KindDNS.Address(set.Name)))
		default:
			c.Needs = append(slices.Clip(c.Needs), other)
		}
		d.going[rival.key] = true
	}
	return true
}

// blockedBy reports that someone else's set is in the way of ours.
func (d *zoneDiff) blockedBy(theirs liveSet, ours resource.RecordSet) {
	address := d.address(d.zone.Name, theirs.key)
	message := "it exists and " + theirs.whose()
	if theirs.typ != ours.Type {
		message = fmt.Sprintf("it cannot share its name with %s, which %s", address, theirs.whose())
	}
	d.out.Block(d.address(d.zone.Name, keyOf(ours)), message,
		fmt.Sprintf("Take it over with `orca import --env %s %s`, or change %s.", d.run.Env.Name, address, cmp.Or(ours.Cause, "the tree")))
}

// guardDeletions asks before a run deletes much of what we have in the zone.
// A set that gives way to another type does not count, as its name still answers.
func (d *zoneDiff) guardDeletions() {
	var deleted, written []resource.Address // the latter came from a template
	ours := 0
	for _, set := range d.live.sets() {
		if set.owner.cluster != d.run.Env.Cluster || len(set.records) == 0 || set.structural(d.zone.Name) {
			continue
		}
		ours++
		if replaced, going := d.going[set.key]; going && !replaced {
			deleted = append(deleted, d.address(d.zone.Name, set.key))
			if set.owner.service == "" {
				written = append(written, d.address(d.zone.Name, set.key))
			}
		}
	}
	mass := min(ours, max(massCount, ours*massPercent/100+1))
	// However many derived records stay, a template with nothing in it is more likely lost than meant.
	emptied := !slices.ContainsFunc(d.zone.Sets, func(set resource.RecordSet) bool { return set.For == "" })
	if emptied && len(written) > 0 && len(deleted) < mass {
		deleted, mass = written, 1
	}
	if ours > 0 && len(deleted) >= mass && !d.run.Options.Prune {
		d.out.Obstacles = append(d.out.Obstacles, resource.Obstacle{
			Message: fmt.Sprintf("the plan deletes %%d of our %d record sets in zone %s", ours, d.zone.Name),
			Hint:    "If that is intended, apply with --prune.", Consent: true, Among: deleted, AtLeast: mass,
		})
	}
}

// recordFields returns the records that go, then those that come. A record may
// exist twice, in spellings that the server tells apart and we do not.
func recordFields(existing, desired []string) []resource.Field {
	var fields []resource.Field
	for i, record := range existing {
		if _, stays := slices.BinarySearch(desired, record); !stays || i > 0 && existing[i-1] == record {
			fields = append(fields, resource.Removed("record", record))
		}
	}
	for _, record := range desired {
		if _, exists := slices.BinarySearch(existing, record); !exists {
			fields = append(fields, resource.Added("record", record))
		}
	}
	return fields
}

func markFields(existing, desired mark) []resource.Field {
	switch {
	case existing == desired:
		return nil
	case existing.cluster == "":
		return []resource.Field{resource.Added("owner", desired.cluster)}
	case existing.service == "":
		return []resource.Field{resource.Added("for", desired.service)}
	case desired.service == "":
		return []resource.Field{resource.Removed("for", existing.service)}
	}
	return []resource.Field{resource.Changed("for", existing.service, desired.service)}
}
