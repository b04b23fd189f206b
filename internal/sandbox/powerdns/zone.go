package powerdns

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultTTL = 3600

type header struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Kind string `json:"kind"`
}

type zone struct {
	header
	sets map[key]rrset
}

type key struct{ name, typ string }

// In a request, nil Records or Comments leave those alone, and empty ones clear them.
type rrset struct {
	Name       string    `json:"name"`
	Type       string    `json:"type"`
	TTL        *int64    `json:"ttl"`
	ChangeType string    `json:"changetype,omitempty"`
	Records    []record  `json:"records"`
	Comments   []comment `json:"comments"`
}

type record struct {
	Content  string `json:"content"`
	Disabled bool   `json:"disabled"`
}

type comment struct {
	Content    string  `json:"content"`
	Account    *string `json:"account"`
	ModifiedAt int64   `json:"modified_at"`
}

func (s rrset) enabled() []string {
	var contents []string
	for _, r := range s.Records {
		if !r.Disabled {
			contents = append(contents, r.Content)
		}
	}
	return contents
}

func newZone(name, kind string) *zone {
	soa := rrset{Name: name, Type: "SOA", TTL: new(int64(defaultTTL)), Records: []record{
		{Content: "a.misconfigured.dns.server.invalid. hostmaster." + name + " 0 10800 3600 604800 3600"},
	}}
	id := strings.NewReplacer("_", "=5F", "/", "=2F").Replace(name)
	return &zone{header{id, name, kind}, map[key]rrset{{name, "SOA"}: soa}}
}

type zoneView struct {
	header
	RRsets []rrset `json:"rrsets"`
}

// view returns the zone as a GET shows it, with records in another order than they were sent.
func (z *zone) view() zoneView {
	view := zoneView{z.header, []rrset{}}
	for _, set := range z.sets {
		set.Records, set.Comments = append([]record{}, set.Records...), append([]comment{}, set.Comments...)
		slices.Reverse(set.Records)
		if len(set.Records) == 0 {
			set.TTL = new(int64)
		}
		view.RRsets = append(view.RRsets, set)
	}
	slices.SortFunc(view.RRsets, func(a, b rrset) int { return cmp.Or(cmp.Compare(b.Name, a.Name), cmp.Compare(b.Type, a.Type)) })
	return view
}

// raiseSerial counts on from the serial in the SOA, be it one that was just sent, in the form YYYYMMDDnn.
func (z *zone) raiseSerial() {
	soa := z.sets[key{z.Name, "SOA"}]
	for i, r := range soa.Records {
		if fields := strings.Fields(r.Content); len(fields) > 2 {
			serial, _ := strconv.Atoi(fields[2])
			today, _ := strconv.Atoi(time.Now().Format("20060102") + "01")
			fields[2] = strconv.Itoa(max(serial+1, today))
			soa.Records[i].Content = strings.Join(fields, " ")
		}
	}
}

func (z *zone) patch(body []byte) answer {
	var req struct{ RRsets []rrset }
	if err := json.Unmarshal(body, &req); err != nil {
		return invalid(err)
	}
	if req.RRsets == nil {
		return invalid(errors.New("no rrsets given in update request"))
	}
	draft := &zone{z.header, maps.Clone(z.sets)}
	if err := draft.change(req.RRsets); err != nil {
		return invalid(err)
	}
	z.sets = draft.sets
	z.raiseSerial()
	return answer{status: http.StatusNoContent}
}

// change applies the entries in order, and stops at the first that is invalid.
func (z *zone) change(entries []rrset) error {
	seen := map[[3]string]bool{}
	types := map[string][]string{} // by name, every type that it has had
	for k := range z.sets {
		types[k.name] = append(types[k.name], k.typ)
	}
	for _, e := range entries {
		k := key{strings.ToLower(e.Name), strings.ToUpper(e.Type)}
		id := [3]string{k.name, k.typ, strings.ToUpper(e.ChangeType)}
		err := checkName(e.Name)
		switch {
		case err != nil:
		case seen[id]:
			err = errors.New("duplicate RRset with changetype " + id[2])
		case id[2] == "DELETE":
			delete(z.sets, k)
		case id[2] == "REPLACE":
			err = z.replace(k, e, types[k.name])
		default:
			err = errors.New("changetype not understood")
		}
		if err != nil {
			return fmt.Errorf("RRset %s IN %s: %w", e.Name, e.Type, err)
		}
		seen[id], types[k.name] = true, append(types[k.name], k.typ)
	}
	return nil
}

func (z *zone) replace(k key, e rrset, neighbours []string) error {
	if k.name != z.Name && !strings.HasSuffix(k.name, "."+z.Name) {
		return errors.New("name is out of zone")
	}
	if e.Records == nil && e.Comments == nil {
		return errors.New("no change for RRset")
	}
	set := z.sets[k]
	set.Name, set.Type = k.name, k.typ
	if e.Records != nil {
		records, err := z.checkRecords(k, e, neighbours)
		if err != nil {
			return err
		}
		set.Records = records
		if len(records) == 0 {
			set.Comments = nil
		} else {
			set.TTL = new(int64(uint32(*e.TTL)))
		}
	}
	if e.Comments != nil {
		set.Comments = e.Comments
		for i, c := range e.Comments {
			if c.Account == nil {
				return errors.New("key 'account' not present or not a String")
			}
			set.Comments[i].ModifiedAt = cmp.Or(c.ModifiedAt, time.Now().Unix())
		}
	}
	z.sets[k] = set
	if len(set.Records)+len(set.Comments) == 0 {
		delete(z.sets, k)
	}
	return nil
}

// checkRecords returns the entry's records as they are stored.
func (z *zone) checkRecords(k key, e rrset, neighbours []string) ([]record, error) {
	apex := k.name == z.Name
	for _, other := range neighbours {
		exclusive := k.typ == "CNAME" || other == "CNAME" || !apex && min(k.typ, other) == "DNAME" && max(k.typ, other) == "NS"
		if exclusive && other != k.typ && len(z.sets[key{k.name, other}].enabled()) > 0 {
			return nil, errors.New("Conflicts with pre-existing RRset") //nolint:staticcheck // the server's own words
		}
	}
	switch {
	case len(e.Records) == 0:
		return nil, nil
	case e.TTL == nil:
		return nil, errors.New("key 'ttl' not an Integer or not present")
	case len(e.Records) > 1 && (k.typ == "CNAME" || k.typ == "DNAME" || k.typ == "SOA"):
		return nil, errors.New("has more than one record")
	case !apex && (k.typ == "SOA" || k.typ == "DNSKEY"):
		return nil, errors.New("is only allowed at apex")
	case apex && k.typ == "DS":
		return nil, errors.New("is not allowed at apex")
	}
	var records []record
	for _, r := range e.Records {
		content, ok := stored(k.typ, r.Content)
		if !ok {
			return nil, fmt.Errorf("record '%s': Not in expected format", r.Content)
		}
		if slices.ContainsFunc(records, func(other record) bool { return other.Content == content }) {
			return nil, fmt.Errorf("duplicate record with content %q", content)
		}
		records = append(records, record{content, r.Disabled})
	}
	return records, nil
}
