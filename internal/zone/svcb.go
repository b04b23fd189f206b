package zone

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/miekg/dns"

	"yourplatform.com/orca/internal/resource"
)

var protocols = regexp.MustCompile(`^[\w./-]+(,[\w./-]+)*$`)

// binding spells an SVCB or HTTPS record. PowerDNS wants the keys in numeric
// order, and quotes around no value but those of ech and numbered keys.
func binding(words []word) (string, *fault) {
	priority, err := strconv.ParseUint(words[0].text, 10, 16)
	if err != nil {
		return "", words[0].faultf("%s is not a priority", words[0].text)
	}
	if priority == 0 && len(words) > 2 {
		return "", words[2].faultf("priority 0 makes an alias, which takes no parameters").fix("Use priority 1, or remove the parameters.")
	}
	params := map[dns.SVCBKey]string{}
	for _, w := range words[2:] {
		key, spelled, f := parameter(w)
		if f != nil {
			return "", f
		}
		if params[key] != "" {
			return "", w.faultf("%s is given twice", key).fix("Keep one. A list takes commas.")
		}
		params[key] = spelled
	}
	out := []string{strconv.FormatUint(priority, 10), words[1].text}
	for _, key := range slices.Sorted(maps.Keys(params)) {
		out = append(out, params[key])
	}
	return strings.Join(out, " "), nil
}

func parameter(w word) (dns.SVCBKey, string, *fault) {
	name, value, _ := strings.Cut(w.text, "=")
	value = unquote(value)
	bad := w.faultf("%s is not a valid parameter", w.text)
	key, ok := keyOf(name)
	if !ok {
		return 0, "", bad
	}
	switch key {
	case dns.SVCB_MANDATORY:
		value, ok = keyList(value)
	case dns.SVCB_ALPN:
		ok = protocols.MatchString(value)
	case dns.SVCB_IPV4HINT:
		for hint := range strings.SplitSeq(value, ",") {
			addr, _ := netip.ParseAddr(hint)
			ok = ok && (addr.Is4() || resource.Text(hint).HasHoles() && takesHoles("A", word{text: hint}))
		}
	case dns.SVCB_NO_DEFAULT_ALPN, dns.SVCB_PORT, dns.SVCB_ECHCONFIG, dns.SVCB_IPV6HINT:
		rr, f := parseRR("SVCB", []word{{text: "1 ."}, w})
		if f != nil {
			return 0, "", bad
		}
		pair := rr.(*dns.SVCB).Value[0]
		if hints, is := pair.(*dns.SVCBIPv6Hint); is {
			// The server spells an address in ::/96 with a dotted tail, and cannot read that.
			ok = !slices.ContainsFunc(hints.Hint, func(ip net.IP) bool { return ip.Mask(net.CIDRMask(96, 128)).IsUnspecified() })
		}
		value = pair.String()
	default:
		data, f := decode(w, value)
		if f != nil {
			return 0, "", f
		}
		value = escapeASCII(data)
		if strings.ContainsAny(value, ";()") {
			return 0, "", w.faultf("PowerDNS cannot store a semicolon or a parenthesis in %s", name).
				fix("Remove it; in a URL, write %%3B, %%28 or %%29.")
		}
	}
	switch {
	case !ok || key == dns.SVCB_ECHCONFIG && value == "":
		return 0, "", bad
	case key == dns.SVCB_NO_DEFAULT_ALPN:
		return key, keyName(key), nil
	case key == dns.SVCB_ECHCONFIG || key > dns.SVCB_IPV6HINT:
		value = `"` + value + `"`
	}
	return key, keyName(key) + "=" + value, nil
}

// keyOf takes a key's name, or the number of one that PowerDNS 4.7 has no name for.
func keyOf(name string) (dns.SVCBKey, bool) {
	for key := range dns.SVCB_OHTTP + 1 {
		if key.String() == name {
			return key, true
		}
	}
	digits, numbered := strings.CutPrefix(name, "key")
	n, err := strconv.ParseUint(digits, 10, 16)
	return dns.SVCBKey(n), numbered && err == nil && dns.SVCBKey(n) > dns.SVCB_IPV6HINT
}

func keyName(key dns.SVCBKey) string {
	if key > dns.SVCB_IPV6HINT {
		return fmt.Sprintf("key%d", key)
	}
	return key.String()
}

func keyList(list string) (string, bool) {
	names := map[dns.SVCBKey]string{}
	for name := range strings.SplitSeq(list, ",") {
		key, ok := keyOf(name)
		if !ok || key == dns.SVCB_MANDATORY {
			return "", false
		}
		names[key] = keyName(key)
	}
	var sorted []string
	for _, key := range slices.Sorted(maps.Keys(names)) {
		sorted = append(sorted, names[key])
	}
	return strings.Join(sorted, ","), true
}

// escapeASCII is encode for a value that the server decodes and escapes again, byte by byte.
func escapeASCII(data []byte) string {
	var b strings.Builder
	for i := range data {
		b.WriteString(encode(data[i : i+1]))
	}
	return b.String()
}
