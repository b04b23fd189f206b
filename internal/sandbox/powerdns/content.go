package powerdns

// The real server parses content, prints it again and refuses it if the two
// differ. Here each type has a pattern for what that printing can produce.

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"
)

var (
	ownerName = regexp.MustCompile(`^(\*\.)?([\w/-]{1,63}\.)+$`)

	parts = strings.NewReplacer(
		"INT", `(0|[1-9]\d*)`,
		"NAME", `(\.|[^\s"]+\.)`,
		"HOST", `(([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)+)`,
		"TEXT", `"([^"\\]|\\.)*"`,
		"HEX", `([0-9a-fA-F]{2})+`,
		"BASE64", `[A-Za-z0-9+/]+=*`,
		"ANGLE", `\d+ \d+ \d+\.\d{3}`,
		"METRES", `-?\d+\.\d\dm`,
	)

	forms = compile(map[string]string{
		"CNAME DNAME PTR ALIAS": `NAME`,
		"NS":                    `HOST`,
		"MX":                    `INT (\.|HOST)`,
		"SRV":                   `INT INT INT (\.|HOST)`,
		"AFSDB KX":              `INT NAME`,
		"RP":                    `NAME NAME`,
		"SOA":                   `NAME NAME INT INT INT INT INT`,
		"TXT SPF":               `TEXT( TEXT)*`,
		"LUA":                   `\w+( TEXT)+`,
		"HINFO":                 `TEXT TEXT`,
		"CAA":                   `INT \w+ TEXT`,
		"URI":                   `INT INT TEXT`,
		"NAPTR":                 `INT INT TEXT TEXT TEXT NAME`,
		"SSHFP":                 `INT INT HEX`,
		"TLSA SMIMEA DS CDS":    `INT INT INT HEX`,
		"DNSKEY CDNSKEY":        `INT INT INT BASE64`,
		"DHCID OPENPGPKEY":      `BASE64`,
		"LOC":                   `ANGLE [NS] ANGLE [EW] METRES METRES METRES METRES`,
		"TYPE":                  `\\# INT HEX`,
		"SVCB HTTPS": `INT NAME( mandatory=[\w,-]+)?( alpn=[^\s"]+)?( no-default-alpn)?( port=INT)?` +
			`( ipv4hint=([\d.,]+|auto))?( ech="BASE64")?( ipv6hint=([0-9a-f:,]+|auto))?( key\d+="([^"\\;()]|\\.)*")*`,
	})
)

func compile(table map[string]string) map[string]*regexp.Regexp {
	forms := map[string]*regexp.Regexp{}
	for types, form := range table {
		for typ := range strings.FieldsSeq(types) {
			forms[typ] = regexp.MustCompile("^" + parts.Replace(form) + "$")
		}
	}
	return forms
}

func checkName(name string) error {
	if !ownerName.MatchString(name) {
		return errors.New("name is not canonical, or contains unsupported characters")
	}
	return nil
}

// stored returns content as it reads back, and whether it is accepted. Text is
// kept as spelled, even where it cannot be served, and names keep their case.
func stored(typ, content string) (string, bool) {
	switch typ {
	case "A":
		addr, _ := netip.ParseAddr(content)
		return content, addr.Is4()
	case "AAAA":
		addr, _ := netip.ParseAddr(content)
		return addr.String(), addr.Is6() && !strings.Contains(content, ".")
	case "SSHFP", "TLSA", "SMIMEA", "DS", "CDS":
		content = strings.ToLower(content)
	}
	form := forms[strings.TrimRight(typ, "0123456789")]
	return content, form != nil && form.MatchString(content)
}
