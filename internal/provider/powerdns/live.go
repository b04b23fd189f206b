package powerdns

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	pdns "github.com/joeig/go-powerdns/v3"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

// A key names a record set within a zone.
type key struct{ name, typ string }

func keyOf(s resource.RecordSet) key { return key{s.Name, s.Type} }

// structural reports whether the set is the zone's SOA or apex NS. The server
// would let us delete those, and the zone would stop answering.
func (k key) structural(zoneName string) bool {
	return k.name == zoneName && (k.typ == "SOA" || k.typ == "NS")
}

// A liveZone is a zone as the server has it.
type liveZone struct {
	name string
	// secondary says that the zone is a copy. The server accepts changes to it,
	// and the next transfer undoes them.
	secondary bool
	serial    string // empty if there is no SOA
	names     map[string][]liveSet
}

// A liveSet is a record set as the server has it. It has no records if only its comments are left.
type liveSet struct {
	key
	ttl      uint32
	records  []string // sorted, as forDiff gives them
	comments []pdns.Comment
	owner    mark
}

// disabled follows the content of a record that the server does not serve.
const disabled = " (disabled)"

func newLiveZone(name string, z *pdns.Zone) (*liveZone, error) {
	if z == nil || z.Kind == nil || z.RRsets == nil || !sameName(z.Name, name) {
		return nil, errors.New("the answer is not this zone with its records")
	}
	live := &liveZone{name: name, names: map[string][]liveSet{}}
	live.secondary = slices.Contains([]pdns.ZoneKind{pdns.SlaveZoneKind, "Secondary", pdns.ConsumerZoneKind}, *z.Kind)
	for _, rrset := range z.RRsets {
		if rrset.Name == nil || rrset.Type == nil || rrset.Records == nil {
			return nil, errors.New("the answer has a record set without a name, a type or records")
		}
		set := liveSet{
			key: key{strings.ToLower(strings.TrimSuffix(*rrset.Name, ".")), string(*rrset.Type)},
			ttl: pdns.Uint32Value(rrset.TTL), comments: rrset.Comments, owner: markOf(rrset.Comments),
		}
		for _, r := range rrset.Records {
			content := pdns.StringValue(r.Content)
			if fields := strings.Fields(content); set.key == (key{name, "SOA"}) && len(fields) > serialField {
				live.serial = fields[serialField]
			}
			content = forDiff(set.typ, resource.Text(content))
			if pdns.BoolValue(r.Disabled) {
				content += disabled
			}
			set.records = append(set.records, content)
		}
		slices.Sort(set.records)
		live.names[set.name] = append(live.names[set.name], set)
	}
	return live, nil
}

func sameName(absolute *string, name string) bool {
	return strings.EqualFold(pdns.StringValue(absolute), name+".")
}

// set returns the record set with the key, which is empty if there is none.
func (z *liveZone) set(k key) liveSet {
	for _, set := range z.names[k.name] {
		if set.key == k {
			return set
		}
	}
	return liveSet{key: k}
}

// sets returns all record sets, by name and type.
func (z *liveZone) sets() []liveSet {
	all := slices.Concat(slices.Collect(maps.Values(z.names))...)
	slices.SortFunc(all, func(a, b liveSet) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.typ, b.typ)) })
	return all
}

// rivals returns the sets that cannot share their name with k. Disabled records
// count, although the server overlooks them, since someone may enable them again.
func (z *liveZone) rivals(k key) []liveSet {
	return slices.DeleteFunc(slices.Clone(z.names[k.name]), func(s liveSet) bool {
		return len(s.records) == 0 || !zone.Conflict(s.typ, k.typ, k.name == z.name)
	})
}

// writable reports whether the cluster may put its records and its mark at k.
// An SOA or apex NS that nobody has marked goes to whoever has the template.
func (z *liveZone) writable(k key, cluster string) bool {
	set := z.set(k)
	return set.owner.cluster == cluster || set.owner.cluster == "" && (len(set.records) == 0 || k.structural(z.name))
}

func (s liveSet) digest() string {
	if len(s.records) == 0 && s.owner == (mark{}) {
		return ""
	}
	return resource.Digest(append([]string{s.owner.String(), formatTTL(s.ttl)}, s.records...)...)
}

// whose completes the sentence "The record set ...".
func (s liveSet) whose() string {
	if s.owner.cluster == "" {
		return "was not made by orca"
	}
	return "belongs to cluster " + s.owner.cluster
}

func formatTTL(ttl uint32) string { return strconv.FormatUint(uint64(ttl), 10) }

// canonical returns content in the spelling of package zone. What that cannot
// read stays as it is, and so differs from all that a template can hold.
func canonical(typ string, content resource.Text) string {
	if spelled, err := zone.Content(typ, content); err == nil {
		content = spelled
	}
	return content.String()
}

// forDiff is canonical without the SOA's serial, which every PATCH raises.
func forDiff(typ string, content resource.Text) string {
	if typ == "SOA" {
		return withSerial(canonical(typ, content), "(serial)")
	}
	return canonical(typ, content)
}

const serialField = 2

func withSerial(soa, serial string) string {
	fields := strings.Fields(soa)
	if len(fields) > serialField && serial != "" {
		fields[serialField] = serial
	}
	return strings.Join(fields, " ")
}
