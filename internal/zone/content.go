package zone

// PowerDNS parses the content it is sent, prints it again, and answers 422
// unless the two agree. So the canonical spelling is the server's own, with
// names and hex in lower case. All of it was checked against PowerDNS 4.7.3.

import (
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
)

// A field spells one word of a record's content.
type field func(scope, word) (string, *fault)

// A recordType says how the content of one type is written.
type recordType struct {
	example string
	// fields are the words that every record has. A nil field is left to miekg/dns.
	fields []field
	// more says that further words may follow.
	more bool
}

var recordTypes = map[string]recordType{
	"A":       {example: `192.0.2.1`, fields: []field{nil}},
	"AAAA":    {example: `2001:db8::1`, fields: []field{nil}},
	"AFSDB":   {example: `1 afs.example.com.`, fields: []field{nil, scope.target}},
	"ALIAS":   {example: `host.example.com.`, fields: []field{scope.target}},
	"CAA":     {example: `0 issue "letsencrypt.org"`, fields: []field{nil, scope.tag, scope.quoted}},
	"CDNSKEY": {example: `257 3 13 AQID`, fields: make([]field, 4), more: true},
	"CDS":     {example: `12345 13 2 0123abcd`, fields: make([]field, 4), more: true},
	"CNAME":   {example: `host.example.com.`, fields: []field{scope.target}},
	"DHCID":   {example: `AQID`, fields: []field{nil}, more: true},
	"DNAME":   {example: `example.net.`, fields: []field{scope.target}},
	"DNSKEY":  {example: `257 3 13 AQID`, fields: make([]field, 4), more: true},
	"DS":      {example: `12345 13 2 0123abcd`, fields: make([]field, 4), more: true},
	"HINFO":   {example: `"amd64" "Linux"`, fields: []field{scope.quoted, scope.quoted}},
	"HTTPS":   {example: `1 . alpn=h2,h3 ipv4hint=192.0.2.1`, fields: []field{nil, scope.target}, more: true},
	"KX":      {example: `10 kx.example.com.`, fields: []field{nil, scope.target}},
	"LOC":     {example: `52 22 23 N 4 53 32 E -2m`, fields: make([]field, 5), more: true},
	"LUA":     {example: `A "pickrandom({'192.0.2.1','192.0.2.2'})"`, fields: []field{nil, nil}, more: true},
	"MX":      {example: `10 mail.example.com.`, fields: []field{nil, scope.host}},
	"NAPTR": {
		example: `100 10 "S" "SIP+D2U" "" _sip._udp.example.com.`,
		fields:  []field{nil, nil, scope.quoted, scope.quoted, scope.quoted, scope.target},
	},
	"NS":         {example: `ns1.example.com.`, fields: []field{scope.host}},
	"OPENPGPKEY": {example: `AQID`, fields: []field{nil}, more: true},
	"PTR":        {example: `host.example.com.`, fields: []field{scope.target}},
	"RP":         {example: `admin.example.com. info.example.com.`, fields: []field{scope.mailbox, scope.target}},
	"SMIMEA":     {example: `3 1 1 0123abcd`, fields: make([]field, 4), more: true},
	"SOA": {
		example: `ns1.example.com. hostmaster.example.com. 1 3h 1h 1w 1h`,
		fields:  []field{scope.target, scope.mailbox, nil, nil, nil, nil, nil},
	},
	"SPF":   {example: `"v=spf1 mx -all"`, fields: []field{nil}, more: true},
	"SRV":   {example: `0 5 443 host.example.com.`, fields: []field{nil, nil, nil, scope.host}},
	"SSHFP": {example: `4 2 0123abcd`, fields: make([]field, 3), more: true},
	"SVCB":  {example: `1 host.example.com. port=8443`, fields: []field{nil, scope.target}, more: true},
	"TLSA":  {example: `3 1 1 0123abcd`, fields: make([]field, 4), more: true},
	"TXT":   {example: `"v=spf1 mx -all"`, fields: []field{nil}, more: true},
	"URI":   {example: `10 1 "https://example.com/"`, fields: []field{nil, nil, scope.quoted}},
}

// unknownType is the form of RFC 3597, for a type that has only a number.
var unknownType = recordType{example: `\# 2 abcd`, fields: []field{nil, nil}, more: true}

// Content returns the canonical spelling of one record's content, in which all
// names are absolute. Two contents serve the same data, but for the case of
// names, if their spellings are equal. Call it again after filling holes.
func Content(typ string, content resource.Text) (resource.Text, error) {
	all := slices.Collect(entries(string(content)))
	if len(all) != 1 {
		return "", errors.New("the content of a record is one line")
	}
	f := all[0].fault
	if f == nil {
		content, f = scope{}.content(word{text: typ}, all[0].words)
	}
	if f != nil {
		return "", errors.New(f.summary)
	}
	return content, nil
}

// typeOf returns the name of a record type as PowerDNS spells it.
func typeOf(w word) (string, *fault) {
	name := strings.ToUpper(w.text)
	if digits, ok := strings.CutPrefix(name, "TYPE"); ok {
		if n, err := strconv.ParseUint(digits, 10, 16); err == nil {
			name = dns.Type(n).String()
			// PowerDNS has names of its own for some old, meta and private types.
			if reserved := n < 66 || n >= 128 && n < 256 || n >= 65400 && n <= 65402; strings.HasPrefix(name, "TYPE") && !reserved {
				return name, nil
			}
		}
	}
	if _, ok := recordTypes[name]; ok {
		return name, nil
	}
	if slices.Contains([]string{"RRSIG", "NSEC", "NSEC3", "NSEC3PARAM"}, name) {
		return "", w.faultf("%s records are made by the server", name).fix("Remove it. PowerDNS signs a zone itself.")
	}
	return "", w.faultf("%s is not a supported record type", w.text).fix("%s", diag.Suggest(name, slices.Sorted(maps.Keys(recordTypes))))
}

// content spells the words that follow the type in a record.
func (s scope) content(typeWord word, words []word) (resource.Text, *fault) {
	typ, f := typeOf(typeWord)
	if f != nil {
		return "", f
	}
	t, known := recordTypes[typ]
	if !known {
		t = unknownType
	}
	var content string
	switch n := len(t.fields); {
	case len(words) < n:
		f = typeWord.faultf("this %s record is incomplete", typ)
	case known && words[0].text == `\#`:
		f = words[0].faultf("PowerDNS does not take %s records in the generic form", typ)
	case len(words) > n && !t.more:
		f = words[n].faultf("%s is more than this %s record takes", words[n].text, typ)
	default:
		content, f = s.spell(typ, t.fields, slices.Clone(words))
	}
	if f != nil && f.hint == "" {
		f.hint = fmt.Sprintf("Write it like this: %s %s", typ, t.example)
	}
	return resource.Text(content), f
}

func (s scope) spell(typ string, fields []field, words []word) (content string, f *fault) {
	for i, w := range words {
		if w.hasHoles() && !takesHoles(typ, w) {
			return "", misplacedHole(w)
		}
		if i < len(fields) && fields[i] != nil {
			words[i].text, f = fields[i](s, w)
			if f != nil {
				return "", f
			}
		}
	}
	switch first := words[0]; {
	case typ == "TXT" || typ == "SPF":
		return txt(words)
	case typ == "HTTPS" || typ == "SVCB":
		return binding(words)
	case typ == "ALIAS" || first.hasHoles():
		return first.text, nil
	case typ == "NS" && first.text == ".":
		return "", first.faultf("the root is not a name server")
	case typ == "LUA":
		typ, f = typeOf(first)
		if f != nil {
			return "", f
		}
		content, f = txt(words[1:])
		return typ + " " + content, f
	}
	rr, f := parseRR(typ, words)
	if f != nil {
		return "", f
	}
	return printRR(rr, words)
}

func takesHoles(typ string, w word) bool {
	holes := resource.Text(w.text).Holes()
	if slices.ContainsFunc(holes, func(h resource.Hole) bool { return h.PublicIP == "" }) {
		return false
	}
	switch typ {
	case "A":
		return w.text == string(holes[0].Text())
	case "HTTPS", "SVCB":
		return strings.HasPrefix(w.text, "ipv4hint=")
	}
	return typ == "TXT" || typ == "SPF"
}

var caaTag = regexp.MustCompile(`^[A-Za-z0-9]{1,255}$`)

func (scope) tag(w word) (string, *fault) {
	if !caaTag.MatchString(w.text) {
		return "", w.faultf("%s is not a CAA tag", w.text)
	}
	return strings.ToLower(w.text), nil
}

func join(words []word) string {
	texts := make([]string, len(words))
	for i, w := range words {
		texts[i] = w.text
	}
	return strings.Join(texts, " ")
}

// parseRR has miekg/dns parse the content and pack it, since only packing checks hex and base64.
func parseRR(typ string, words []word) (dns.RR, *fault) {
	rr, err := dns.NewRR(". 0 IN " + typ + " " + join(words))
	if err != nil {
		// The library quotes the word that it stopped at.
		at := max(0, slices.IndexFunc(words, func(w word) bool {
			return strings.Contains(err.Error(), ": "+strconv.QuoteToASCII(w.text)+" at line")
		}))
		return nil, words[at].faultf("%s is not valid in this %s record", words[at].text, typ)
	}
	wire := make([]byte, dns.Len(rr)+1)
	n, err := dns.PackRR(rr, wire, 0, nil, false)
	if err == nil {
		rr, _, err = dns.UnpackRR(wire[:n], 0)
	}
	if err != nil {
		return nil, words[len(words)-1].faultf("the data of this %s record is not valid: %s", typ, strings.TrimPrefix(err.Error(), "dns: "))
	}
	return rr, nil
}

// printRR prints a record as PowerDNS does. Its names and strings are spelled in words already.
func printRR(rr dns.RR, words []word) (string, *fault) {
	switch rr := rr.(type) {
	case *dns.AAAA:
		addr, _ := netip.AddrFromSlice(rr.AAAA)
		if b := addr.As16(); addr.Is4In6() { // a dotted tail is 422, although the server prints one
			return fmt.Sprintf("::ffff:%x:%x", uint16(b[12])<<8|uint16(b[13]), uint16(b[14])<<8|uint16(b[15])), nil
		}
		return addr.String(), nil
	case *dns.CAA:
		return fmt.Sprintf("%d %s", rr.Flag, join(words[1:])), nil
	case *dns.HINFO:
		return join(words), nil
	case *dns.NAPTR:
		return fmt.Sprintf("%d %d %s", rr.Order, rr.Preference, join(words[2:])), nil
	case *dns.URI:
		return fmt.Sprintf("%d %d %s", rr.Priority, rr.Weight, words[2].text), nil
	case *dns.LOC:
		if max(metres(rr.Size), metres(rr.HorizPre), metres(rr.VertPre)) > maxMetres || rr.Altitude > math.MaxInt32 {
			return "", words[0].faultf("a distance in this LOC record overflows in PowerDNS").fix("Keep each to %dm or less.", maxMetres)
		}
		return fmt.Sprintf("%s %s %.2fm %.2fm %.2fm %.2fm", angle(rr.Latitude, "N", "S"), angle(rr.Longitude, "E", "W"),
			float64(rr.Altitude)/100-dns.LOC_ALTITUDEBASE, metres(rr.Size), metres(rr.HorizPre), metres(rr.VertPre)), nil
	case *dns.RFC3597:
		if rr.Rdata == "" {
			return "", words[0].faultf("this record has no data")
		}
		return fmt.Sprintf(`\# %d %s`, hex.DecodedLen(len(rr.Rdata)), rr.Rdata), nil
	}
	content := strings.TrimPrefix(rr.String(), rr.Header().String())
	switch rr.(type) {
	case *dns.DS, *dns.CDS, *dns.SSHFP:
		return strings.ToLower(content), nil
	}
	return content, nil
}

const maxMetres = 20_000_000

func angle(value uint32, positive, negative string) string {
	ms, side := int64(value)-dns.LOC_EQUATOR, positive
	if ms <= 0 {
		ms, side = -ms, negative
	}
	return fmt.Sprintf("%d %d %.3f %s", ms/dns.LOC_DEGREES, ms%dns.LOC_DEGREES/dns.LOC_HOURS, float64(ms%dns.LOC_HOURS)/1000, side)
}

// metres decodes a LOC size: a digit and a power of ten, in centimetres.
func metres(size uint8) float64 { return float64(size>>4) * math.Pow10(int(size&0xf)) / 100 }
