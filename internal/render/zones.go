package render

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

// derivedTTL is short, so that a service can move within minutes.
const derivedTTL = 300

// renderZones reads the zones' templates and adds a record for each domain.
func (r *renderer) renderZones() {
	if r.settings.DNS == nil {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(r.settings.DNS.Zone)) {
		r.readZone(key)
	}
	slices.SortFunc(r.env.Zones, func(a, b resource.Zone) int { return cmp.Compare(a.Name, b.Name) })

	written := map[string]resource.RecordSet{} // the A or CNAME of each name in a template
	cuts := map[string]zone.Cuts{}
	for _, z := range r.env.Zones {
		cuts[z.Name] = zone.CutsOf(z)
		r.checkServed(z, cuts[z.Name])
		for _, set := range z.Sets {
			if set.Type == "A" || set.Type == "CNAME" {
				written[set.Name] = set
			}
		}
	}
	derived := map[string]resource.RecordSet{}
	for _, s := range r.ordered {
		for i, domain := range s.Hostnames() {
			z := r.zoneOf(domain)
			if z == nil {
				r.noteMisspeltZone(domain, s.domainAt(i))
				continue
			}
			if first, seen := derived[domain]; seen && (!first.Held || s.Held != "") {
				continue
			}
			set, ok := r.deriveRecord(s, domain, s.domainAt(i), written[domain])
			if !ok {
				continue
			}
			derived[domain] = set
			if cut, hidden := cuts[z.Name].Hiding(set); hidden {
				r.warnf(s.domainAt(i), "the record for %s would never be served, because of the %s record of %s (%s)",
					domain, cut.Type, cut.Name, cut.Cause).
					Fix("Remove that record, choose another domain, or list the zone that holds it under [dns.zone].")
			}
		}
	}
	for domain, set := range derived {
		z := r.zoneOf(domain)
		z.Sets = append(z.Sets, set)
	}
	for _, z := range r.env.Zones {
		slices.SortFunc(z.Sets, zone.Compare)
	}
}

// checkServed points out the first record of a template that no query would find.
func (r *renderer) checkServed(z resource.Zone, cuts zone.Cuts) {
	at := r.overlay.At("dns", "zone", z.Name, "template")
	for _, set := range z.Sets {
		cut, hidden := cuts.Hiding(set)
		switch inner := r.zoneOf(set.Name); {
		case hidden:
			r.notef(at, "%s (%s) is never served, because of the %s record of %s (%s)",
				set.Address(), set.Cause, cut.Type, cut.Name, cut.Cause).Fix("Remove one of the two.")
			return
		case inner.Name != z.Name && !cuts.Delegates(set):
			r.notef(at, "%s (%s) is never served, because the zone %s answers for it", set.Address(), set.Cause, inner.Name).
				Fix("Move it to the template of that zone.")
			return
		}
	}
}

// noteMisspeltZone points out a domain that nearly lies in a zone. Any other may well be served elsewhere.
func (r *renderer) noteMisspeltZone(domain string, at diag.Pos) {
	labels := strings.Split(domain, ".")
	for _, z := range r.env.Zones {
		tail := strings.Join(labels[max(len(labels)-1-strings.Count(z.Name, "."), 0):], ".")
		if diag.Nearest(tail, []string{z.Name}) != "" {
			r.notef(at, "%s is in no zone of this environment, so it gets no record", domain).
				Fix("Did you mean %q?", strings.TrimSuffix(domain, tail)+z.Name)
			return
		}
	}
}

func (r *renderer) readZone(key string) {
	n := r.overlay.Get("dns", "zone", key)
	written, _ := r.expand(key, n.Pos, scope{})
	name, err := zone.Name(string(written))
	if err != nil || strings.Contains(name, "*") {
		r.errorf(n.Pos, "%q is not the name of a zone", key).Fix(`Write it in quotes, as in [dns.zone."example.com"].`)
		return
	}
	if slices.ContainsFunc(r.env.Zones, func(z resource.Zone) bool { return z.Name == name }) {
		r.errorf(n.Pos, "zone %s is listed twice", name).Fix("Keep one entry.")
		return
	}
	z := resource.Zone{Name: name, Templated: n.Has("template")}
	if z.Templated {
		file := path.Clean(r.settings.DNS.Zone[key].Template)
		if text, failed, ok := r.expandTemplate(file, n.At("template"), new(zoneSyntax), scope{publicIPs: true}); ok {
			var problems diag.List
			z.Sets, problems = zone.Parse(name, file, text)
			// Without the value of a reference, an $ORIGIN perhaps, nothing said of the records can be trusted.
			anyFailed := slices.Contains(slices.Collect(maps.Values(failed)), true)
			if !anyFailed {
				r.adopt(problems)
			}
		}
	}
	r.env.Zones = append(r.env.Zones, z)
}

// zoneOf returns the longest zone that holds the name, or nil.
func (r *renderer) zoneOf(name string) *resource.Zone {
	var best *resource.Zone
	for i, z := range r.env.Zones {
		if zone.Contains(z.Name, name) && (best == nil || len(z.Name) > len(best.Name)) {
			best = &r.env.Zones[i]
		}
	}
	return best
}

// deriveRecord returns the A record for a domain, unless the template has taken
// care of it.
func (r *renderer) deriveRecord(s *service, domain string, at diag.Pos, written resource.RecordSet) (resource.RecordSet, bool) {
	v, no := r.vmNamed(s.machine)
	switch {
	case written.Name != "" && (no != nil || r.env.Cloud == nil):
		// The address is not ours to know, so the template's word stands.
	case no != nil:
		r.refuse(at, "the record for "+domain, no)
	case !v.PublicIP:
		// The lack of an ingress VM has been reported.
	case written.Name == "":
		return resource.RecordSet{
			Name: domain, Type: "A", TTL: derivedTTL, Records: []resource.Text{r.publicIP(v.Name, at)},
			Origin: resource.Origin{For: s.Name, Cause: at.String(), Held: s.Held != ""},
		}, true
	case written.Type != "A" || !slices.Equal(written.Records, []resource.Text{r.publicIP(v.Name, at)}):
		r.errorf(at, "%s gets an A record for %s, but the template gives it another %s record (%s)",
			domain, v.Name, written.Type, written.Cause).
			Fix("Remove that record: the one for a domain is derived.")
	}
	return resource.RecordSet{}, false
}
