package powerdns_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

const (
	anyText = `"([a-z ;()ü€$]|\\"|\\\\|\\[01][0-9]{2}|x{90}){0,5}"`
	anyName = `([a-cA-Cü_]{1,2}\.){1,2}|@|\.`
	anyHex  = `([0-9a-fA-F]{2} ?){1,3}`
	anyInt  = `[0-9]{1,2}`
	anyIPv6 = `((0|0|ffff|0A):){1,3}(:(0|1|ffff)){1,3}|::(ffff:)?[01]\.0\.0\.[01]|::`
)

var anyRecord = rapid.StringMatching(`(@|a|B|\*\.a) (` + strings.NewReplacer(
	"TEXT", "("+anyText+")", "TARGET", "("+anyName+")", "HEX", anyHex, "INT", anyInt, "IPV6", "("+anyIPv6+")",
).Replace(strings.Join([]string{
	`A 192\.0\.2\.[12]`, `AAAA IPV6`, `(CNAME|NS|PTR|DNAME|ALIAS) TARGET`, `MX INT TARGET`, `SRV INT INT INT TARGET`,
	`TXT( TEXT){1,2}`, `CAA INT (issue|Iodef) TEXT`, `HINFO TEXT TEXT`, `URI INT INT TEXT`, `NAPTR INT INT TEXT TEXT TEXT TARGET`,
	`(TLSA|DS) INT INT INT HEX`, `SSHFP INT INT HEX`, `SOA TARGET TARGET INT INT INT INT INT`,
	`LOC [0-9] [0-5][0-9] [0-5][0-9]\.[0-9]{3} [NS] INT [EW] -?[0-9]{1,7}\.[0-9]{2}m( [0-9]{1,7}(\.[0-9]{2})?m){0,3}`,
	`HTTPS INT TARGET( key[7-9]=TEXT)?( ipv6hint=IPV6)?( port=INT)?( alpn="h3,h2")?( mandatory=port)?( no-default-alpn)?`,
}, "|")) + `)`)

// Whatever package zone lets through, the server takes and then plans clean,
// from any earlier state, and what is not ours stays as it was.
func TestAnyTemplateComesClean(t *testing.T) {
	s := connect(t)
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture(t, s)
		f.apply(f.derived("stage", "portal", "stage A 192.0.2.9"))
		f.put("_acme-challenge", "TXT", `"token"`)
		for round := range 2 {
			lines := rapid.SliceOfN(anyRecord, 0, 12).Draw(t, fmt.Sprint("template ", round))
			run := f.run("prod", "")
			run.Options.Prune = true
			run.Env.Zones[0].Sets, _ = zone.Parse(f.zone, "template", resource.Text(strings.Join(lines, "\n")))
			f.apply(run)
		}
		f.expectStored("stage", "A", "192.0.2.9", "orca: orca/v1 cluster=shop-stage for=portal")
		f.expectStored("_acme-challenge", "TXT", `"token"`)
	})
}
