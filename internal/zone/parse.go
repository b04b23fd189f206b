package zone

import (
	"cmp"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
)

// DefaultTTL is the TTL of a record when neither it nor a $TTL gives one.
const DefaultTTL = 3600

// Parse reads the template of the zone named origin, in which references have
// been expanded. It returns the record sets, sorted by name and type, and every
// problem for which PowerDNS would refuse them. A faulty record is left out.
func Parse(origin, file string, template resource.Text) ([]resource.RecordSet, diag.List) {
	p := parser{file: file, src: string(template), ttl: DefaultTTL, lastTTL: DefaultTTL}
	apex, err := Name(origin)
	if err != nil {
		p.problems.Errorf(diag.Start(file), "%v", err).Fix("Correct the name of the zone in the overlay.")
		return nil, p.problems
	}
	p.scope = scope{zone: apex, origin: apex}
	p.names = map[string][]*resource.RecordSet{}
	p.sizes, p.seen = map[*resource.RecordSet]int{}, map[record]bool{}
	for e := range entries(p.src) {
		if f := p.entry(e); f != nil {
			p.report(f)
		}
	}
	for _, t := range p.relative {
		if p.names[t.means] == nil {
			p.problems.Warnf(p.pos(t.word), "%s has no final dot, so it means %s", t.text, t.means).
				Fix("Write %q, or else %q.", t.text+".", t.means+".")
		}
	}
	var sets []resource.RecordSet
	for set := range p.sizes {
		slices.Sort(set.Records)
		sets = append(sets, *set)
	}
	slices.SortFunc(sets, Compare)
	return sets, p.problems
}

// Compare orders record sets by name, then type.
func Compare(a, b resource.RecordSet) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Type, b.Type))
}

// Conflict reports whether PowerDNS refuses sets of two different types under
// one name. It lets NS and DNAME share the apex only.
func Conflict(a, b string, apex bool) bool {
	return a != b && (a == "CNAME" || b == "CNAME" || !apex && min(a, b) == "DNAME" && max(a, b) == "NS")
}

type parser struct {
	file, src string
	scope
	ttl uint32
	// lastTTL is that of the record before. Until ttlSettled, by a $TTL or a note, BIND would pass it on.
	lastTTL    uint32
	ttlSettled bool
	// owner is the name that an indented record belongs to. It is empty before
	// the first, and after a faulty one.
	owner    string
	anyOwner bool

	names    map[string][]*resource.RecordSet
	sizes    map[*resource.RecordSet]int
	seen     map[record]bool
	relative []relativeTarget
	problems diag.List
}

// A relativeTarget ends like a whole domain, and has no final dot.
type relativeTarget struct {
	word
	means string
}

type record struct {
	name, typ string
	ttl       uint32
	content   resource.Text
}

func (p *parser) report(f *fault) { p.problems.Errorf(p.pos(f.at), "%s", f.summary).Fix("%s", f.hint) }

func (p *parser) pos(w word) diag.Pos {
	before := p.src[strings.LastIndexByte(p.src[:w.offset], '\n')+1 : w.offset]
	return diag.Pos{File: p.file, Line: w.line, Column: 1 + utf8.RuneCountInString(resource.Text(before).String())}
}

func (p *parser) entry(e entry) *fault {
	if len(e.words) == 0 {
		return e.fault
	}
	first, rest := e.words[0], e.words
	switch {
	case strings.HasPrefix(first.text, "$") && e.fault == nil:
		return p.directive(first, rest[1:])
	case !e.indented:
		if f := p.setOwner(first); f != nil {
			p.report(f)
		}
		rest = rest[1:]
	case !p.anyOwner:
		return first.faultf("this record has no name").
			fix("Start the line with a name, or with @ for the zone itself, and no blank before it.")
	}
	if e.fault != nil {
		return e.fault
	}
	return p.record(first, rest, e.indented)
}

func (p *parser) setOwner(w word) *fault {
	p.owner, p.anyOwner = "", true
	name, f := p.name(w)
	if f != nil {
		return f
	}
	if !Contains(p.zone, name) {
		return w.faultf("%s is outside the zone %s", name, p.zone).
			fix("Move the record to its own zone. A name within this one needs no final dot.")
	}
	p.owner = name
	return nil
}

func (p *parser) directive(name word, args []word) *fault {
	directive := strings.ToUpper(name.text)
	switch {
	case directive == "$INCLUDE" || directive == "$GENERATE":
		return name.faultf("%s is not supported", directive).fix("Write the records out in this file.")
	case directive != "$TTL" && directive != "$ORIGIN":
		return name.faultf("unknown directive %s", name.text).fix("Use $TTL or $ORIGIN.")
	case len(args) != 1:
		return name.faultf("%s takes one value", directive).fix("Write, for instance, $TTL 1h or $ORIGIN %s.", p.zone)
	case directive == "$TTL":
		ttl, f := parseTTL(args[0])
		if f == nil {
			p.ttl, p.ttlSettled = ttl, true
		}
		return f
	case args[0].text == ".":
		p.origin = ""
		return nil
	}
	origin, f := p.name(args[0])
	if f == nil {
		p.origin = origin
	}
	return f
}

// The digits are bounded, since miekg/dns lets a long number overflow.
var ttlForm = regexp.MustCompile(`(?i)^(\d{1,10}[smhdw])*\d{1,10}[smhdw]?$`)

func parseTTL(w word) (uint32, *fault) {
	if ttlForm.MatchString(w.text) {
		if rr, err := dns.NewRR(". " + w.text + " IN NS ."); err == nil && rr.Header().Ttl <= math.MaxInt32 {
			return rr.Header().Ttl, nil
		}
	}
	return 0, w.faultf("%s is not a TTL", w.text).fix("Write seconds, up to %d, or a time such as 5m, 1h or 2d.", math.MaxInt32)
}

// record reads the words after the owner: a TTL and a class, both optional and
// in either order, then the type and the content.
func (p *parser) record(first word, words []word, indented bool) (f *fault) {
	r := record{name: p.owner, ttl: p.ttl}
	var hasTTL, hasClass bool
prefix:
	for ; len(words) > 0; words = words[1:] {
		w := words[0]
		switch class := strings.ToUpper(w.text); {
		case class == "CH" || class == "HS":
			return w.faultf("the class %s is not supported", class).fix("Write IN, or leave the class out.")
		case (class == "IN" || class == "CLASS1") && !hasClass:
			hasClass = true
		case !hasTTL && strings.ContainsAny(w.text[:1], "-0123456789") && len(words) > 1:
			r.ttl, f = parseTTL(w)
			if f != nil {
				return f
			}
			hasTTL = true
		default:
			break prefix
		}
	}
	if len(words) == 0 {
		return first.faultf("this record has no type").fix("Write a name, a type and the content: www A 192.0.2.1")
	}
	r.typ, f = typeOf(words[0])
	if f != nil {
		if indented && words[0] == first {
			f.hint = "If this is a name, remove the blanks before it. " + f.hint
		}
		return f
	}
	r.content, f = p.content(words[0], words[1:])
	if f != nil || r.name == "" {
		return f
	}
	p.warnOfSlips(r.typ, words[1:])
	f = p.add(first, r)
	if f != nil {
		return f
	}
	if !hasTTL && !p.ttlSettled && p.lastTTL != r.ttl {
		p.ttlSettled = true
		p.problems.Notef(p.pos(first), "this record gets a TTL of %d, where BIND would keep the %d of the one before", r.ttl, p.lastTTL).
			Fix("Start the file with $TTL and the one that you mean.")
	}
	p.lastTTL = r.ttl
	return nil
}

// warnOfSlips warns of content that is valid, and hardly what was meant.
func (p *parser) warnOfSlips(typ string, content []word) {
	first, last := content[0], content[len(content)-1]
	switch typ {
	case "TXT":
		if !strings.HasSuffix(last.text, `"`) && strings.HasPrefix(p.src[last.offset+len(last.text):], ";") {
			p.problems.Warnf(p.pos(last), "this text ends at the semicolon, which starts a comment").Fix("Put the whole text in quotes.")
		} else if len(content) > 1 && first.text[0] != '"' {
			p.problems.Warnf(p.pos(first), "each word of this text is a string of its own, and readers join them without blanks").
				Fix("Put the whole text in quotes.")
		}
	case "ALIAS", "CNAME", "MX", "NS", "PTR", "SRV":
		meant, _ := p.name(last)
		labels := strings.Split(strings.ToLower(last.text), ".")
		if _, err := netip.ParseAddr(strings.TrimSuffix(last.text, ".")); err == nil {
			p.problems.Warnf(p.pos(last), "%s records hold a name, so this address is read as the name %s", typ, meant).
				Fix("Write a name that has an A record.")
		} else if _, public := publicsuffix.PublicSuffix(labels[len(labels)-1]); public && len(labels) > 1 && p.origin != "" {
			p.relative = append(p.relative, relativeTarget{last, meant})
		}
	}
}

// add puts a record in its set, unless it cannot stand with those before it.
func (p *parser) add(at word, r record) *fault {
	apex := r.name == p.zone
	switch {
	case p.seen[r]:
		return nil
	case apex && r.typ == "CNAME":
		return at.faultf("the zone's own name cannot be a CNAME").fix("Give it A or AAAA records.")
	case apex && r.typ == "DS":
		return at.faultf("a DS record cannot be at the zone's own name").fix("Hand it to the parent zone, through the registrar.")
	case !apex && (r.typ == "SOA" || r.typ == "DNSKEY"):
		return at.faultf("%s records belong at the zone's own name, not at %s", r.typ, r.name).fix("Write @ as the name.")
	}
	var set *resource.RecordSet
	for _, other := range p.names[r.name] {
		if other.Type == r.typ {
			set = other
		} else if Conflict(r.typ, other.Type, apex) {
			return at.faultf("%s cannot have both %s and %s records", r.name, other.Type, r.typ).
				fix("Remove this one, or the %s at %s.", other.Type, other.Cause)
		}
	}
	switch {
	case p.sizes[set]+size(r.content) > maxSetSize:
		return at.faultf("the %s records of %s are too large for a DNS answer", r.typ, r.name).
			fix("Keep them under %d bytes together.", maxSetSize)
	case set == nil:
		set = &resource.RecordSet{Name: r.name, Type: r.typ, TTL: r.ttl}
		set.Cause = diag.Pos{File: p.file, Line: at.line}.String()
		p.names[r.name] = append(p.names[r.name], set)
	case set.TTL != r.ttl:
		return at.faultf("the %s records of %s have different TTLs: %d here, %d at %s", r.typ, r.name, r.ttl, set.TTL, set.Cause).
			fix("Give them the same TTL.")
	case r.typ == "CNAME" || r.typ == "DNAME" || r.typ == "SOA":
		return at.faultf("%s has a second %s record", r.name, r.typ).fix("Remove this one, or the one at %s.", set.Cause)
	}
	set.Records = append(set.Records, r.content)
	p.sizes[set] += size(r.content)
	p.seen[r] = true
	return nil
}
