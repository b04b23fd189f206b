package powerdns_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	pdns "github.com/joeig/go-powerdns/v3"

	"yourplatform.com/orca/internal/resource"
)

const apex = "$TTL 1h\n@ SOA ns1 hostmaster 1 3h 1h 1w 1h\n@ NS ns1\n"

var everyType = apex + `
WWW 0     A     ${vm.edge.public_ip}
WWW 0     A     203.0.113.7
*.apps    CNAME Www
v6        AAAA  2001:0DB8:0000:0000:0000:0000:0000:0001
v6        AAAA  ::ffff:192.0.2.1
v6        AAAA  ::192.0.2.1
@         MX    010 Mail
none      MX    0 .
@         CAA   0 issue "letsencrypt.org; validationmethods=dns-01"
@         DNSKEY 257 3 13 AQID BAUG
_sip._tcp SRV   0 5 5060 SIP.example.net.
_25._tcp  TLSA  3 1 1 ( ABCDEF01
                        23456789 )
host      SSHFP 4 2 ABCDEF0123
host      HINFO amd64 "Linux ü"
host      LOC   52 22 23.5 N 4 53 32 W -2m
host      NAPTR 100 10 "U" "E2U+sip" "!^(.*)$!sip:\\1@example.net!" .
host      URI   10 1 "https://example.net/?a=1;b"
host      RP    john\.doe.example.net. .
host      KX    1 kx
host      AFSDB 1 afs
host      DHCID AQID
host      OPENPGPKEY AQID BA==
host      SMIMEA 3 0 0 AB
host      SPF   "v=spf1 -all"
host      TYPE65280 \# 2 ABCD
0/25      PTR   host
old       DNAME example.net.
child     NS    NS.example.net.
child     DS    12345 13 2 ABCDEF01
svc       HTTPS 1 . ipv6hint=2001:DB8::1 ipv4hint=${vm.edge.public_ip},192.0.2.1 alpn="h2,h3" port=8443 mandatory=port,alpn ech=AQID
_dns      SVCB  1 dns no-default-alpn alpn=h2 dohpath=/q{?dns} key999="a b"
text      TXT   "quote \" semicolon ; \; backslash \\ grüße \195\188 \000\255" "" bare
dkim      TXT   "v=DKIM1; p=` + strings.Repeat("A", 243) + "ü" + strings.Repeat("B", 300) + `"
spf       TXT   "` + strings.Repeat("x", 250) + `${vm.edge.public_ip} -all"
large     TXT   "` + strings.Repeat("x", 63000) + `"
`

func TestEveryTypeComesClean(t *testing.T) {
	f := newFixture(t, connect(t))
	unusual := "Bücher CNAME straße.example.\n@ ALIAS example.net.\nlua LUA A \"'192.0.2.1'\"\n@ CDS 0 0 0 00\n@ CDNSKEY 0 3 0 AA=="
	run := f.run("prod", everyType+unusual)
	f.apply(run)
	if want := []string{"GET", "GET", "GET", "GET", "POST", "GET", "PATCH", "GET"}; !slices.Equal(f.methods, want) {
		t.Errorf("plan, apply and plan took %v, want %v", f.methods, want)
	}
	f.expectStored("xn--bcher-kva", "CNAME", "xn--strae-oqa.example.", "orca: orca/v1 cluster=shop-prod")
}

func TestNewAddressReachesItsRecord(t *testing.T) {
	f := newFixture(t, connect(t))
	run := f.derived("stage", "portal", "www A "+edgeReference)
	run.Facts.SetPublicIP("edge", "")
	p, diff := f.plan(run)
	f.expect(diff, "create zone/Z +kind=Native", "create dns/www.Z/A +ttl=3600 +record="+edgeReference)
	if c := diff.Changes[1]; !slices.Equal(c.Needs, []resource.Address{"ip/edge", diff.Changes[0].Address}) || c.Cause != "template:1" {
		t.Errorf("got %+v", c)
	}
	f.expectError(f.carryOut(p, diff.Changes), "ip/edge does not exist yet")
	run.Facts.SetPublicIP("edge", edgeIP)
	f.must(f.carryOut(p, diff.Changes))
	f.expectPlan(run)
	f.expectStored("www", "A", edgeIP, "orca: orca/v1 cluster=shop-stage for=portal")
}

func TestTypeChanges(t *testing.T) {
	f := newFixture(t, connect(t))
	f.apply(f.run("prod", "www CNAME a."))
	f.expect(f.apply(f.run("prod", "www A 192.0.2.1")),
		"delete dns/www.Z/CNAME -ttl=3600 -record=a.",
		"create dns/www.Z/A +ttl=3600 +record=192.0.2.1")

	run := f.run("prod", "www CNAME a.")
	run.Options.Exclude = []string{"dns/*/A"}
	p, diff := f.plan(run)
	if len(diff.Obstacles) != 1 || !strings.Contains(diff.Obstacles[0].Message, "leaves out") {
		t.Errorf("got %+v", diff.Obstacles)
	}
	f.expectError(f.carryOut(p, diff.Changes[1:]), "cannot share its name")
	f.apply(f.run("prod", "www CNAME a."))
}

func TestSubset(t *testing.T) {
	f := newFixture(t, connect(t))
	f.apply(f.run("prod", "a PTR a.\nb PTR a.\nc PTR a."))
	run := f.run("prod", "b PTR b.\nc PTR b.")
	p, diff := f.plan(run)
	f.must(f.carryOut(p, diff.Changes[1:2]))
	f.expect(f.apply(run), "delete dns/a.Z/PTR -ttl=3600 -record=a.", "update dns/c.Z/PTR -record=a. +record=b.")
}

func TestDrift(t *testing.T) {
	f := newFixture(t, connect(t))
	const template = "a 60 A 192.0.2.1\nb A 192.0.2.1\nc MX 1 a.\nd TXT A\ne A 192.0.2.1"
	f.apply(f.run("prod", template))
	ours := pdns.Comment{Account: new("orca"), Content: new("orca/v1 cluster=shop-prod")}
	theirs := pdns.Comment{Account: new(""), Content: new("see the runbook")}
	f.edit("a", "A", pdns.RRset{Comments: []pdns.Comment{ours, theirs}})
	f.put("a", "A", "192.0.2.9")
	f.edit("b", "A", pdns.RRset{Records: []pdns.Record{{Content: new("192.0.2.1"), Disabled: new(true)}}})
	f.put("c", "MX", "1 a.", "1 A.")
	f.put("d", "TXT", `"\065"`)
	f.edit("e", "A", pdns.RRset{Records: []pdns.Record{}, Comments: []pdns.Comment{theirs}})
	f.edit("f", "A", pdns.RRset{Comments: []pdns.Comment{ours}})

	_, before := f.plan(f.run("prod", template))
	f.put("a", "A", "192.0.2.8")
	diff := f.apply(f.run("prod", "; every line has moved\n"+template))
	f.expect(diff,
		"delete dns/f.Z/A",
		"update dns/a.Z/A -ttl=3600 +ttl=60 -record=192.0.2.8 +record=192.0.2.1",
		"update dns/b.Z/A -record=192.0.2.1 (disabled) +record=192.0.2.1",
		"update dns/c.Z/MX -record=1 a.",
		"create dns/e.Z/A +ttl=3600 +record=192.0.2.1")
	if diff.Changes[1].Found == before.Changes[1].Found || diff.Changes[2].Found != before.Changes[2].Found {
		t.Error("Found does not follow the existing set")
	}
	for _, name := range []string{"a", "e"} {
		f.expectStored(name, "A", "192.0.2.1", ": see the runbook", "orca: orca/v1 cluster=shop-prod")
	}
}

func TestOthersAreInTheWay(t *testing.T) {
	f := newFixture(t, connect(t))
	f.apply(f.derived("stage", "portal", "a A 192.0.2.1"))
	f.put("b", "A", "192.0.2.1")
	f.put("c", "TXT", `"challenge"`)
	f.put("d", "A", "192.0.2.1")
	f.edit("d", "A", pdns.RRset{Comments: []pdns.Comment{{Account: new("orca"), Content: new("orca/v2 cluster=shop-prod")}}})
	_, diff := f.plan(f.run("prod", "a A 192.0.2.1\nb A 192.0.2.1\nc CNAME a\nd A 192.0.2.1"))
	f.expect(diff,
		"block dns/a.Z/A: it exists and belongs to cluster shop-stage",
		"block dns/b.Z/A: it exists and was not made by orca",
		"block dns/c.Z/CNAME: it cannot share its name with dns/c.Z/TXT, which was not made by orca",
		"block dns/d.Z/A: it exists and belongs to cluster (unknown, marked orca/v2)")
	if hint := diff.Obstacles[2].Hint; !strings.Contains(hint, "`orca import --env prod dns/c."+f.zone+"/TXT`") {
		t.Errorf("the hint is %s", hint)
	}

	p, diff := f.plan(f.run("prod", "late A 192.0.2.1"))
	f.put("late", "A", "192.0.2.9")
	f.expectError(f.carryOut(p, diff.Changes), "it now exists and was not made by orca")
	f.expectStored("late", "A", "192.0.2.9")
}

func TestEnvironmentsShareAZone(t *testing.T) {
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		f := newFixture(t, connect(t))
		runs := []*resource.Run{f.run("prod", apex+"www A 192.0.2.1"), f.derived("stage", "portal", "stage A 192.0.2.2")}
		f.apply(runs[order[0]])
		f.apply(runs[order[1]])
		f.expectPlan(runs[order[0]])
		if soa, _ := f.stored("@", "SOA"); !strings.HasPrefix(soa[0], "ns1.") {
			t.Errorf("the SOA is %s", soa)
		}
	}
}

func TestSOAAndApexNS(t *testing.T) {
	f := newFixture(t, connect(t))
	f.apply(f.run("prod", apex))
	p, diff := f.plan(f.run("prod", "@ SOA a. b. 1 1 1 1 1\n@ NS ns1"))
	f.put("@", "SOA", "c. d. 4000000000 1 1 1 1")
	f.must(f.carryOut(p, diff.Changes))
	f.expectStored("@", "SOA", "a. b. 4000000002 1 1 1 1", "orca: orca/v1 cluster=shop-prod")
	f.expectPlan(f.run("prod", "@ SOA a. b. 99 1 1 1 1\n@ NS ns1"))

	f.expectPlan(f.run("stage", "@ NS ns1"), "block dns/Z/NS: it exists and belongs to cluster shop-prod")
	f.expect(f.apply(f.run("prod", "")), "update dns/Z/NS -owner=shop-prod", "update dns/Z/SOA -owner=shop-prod")
	f.expectStored("@", "SOA", "a. b. 4000000003 1 1 1 1", "orca: orca/v1 released")
	f.expect(f.apply(f.run("stage", "@ NS ns1")), "update dns/Z/NS +owner=shop-stage")
}

func TestHeldAndDerived(t *testing.T) {
	f := newFixture(t, connect(t))
	const records = "www A 192.0.2.1"
	held := f.derived("prod", "portal", "www A 192.0.2.2")
	held.Env.Zones[0].Sets[0].Held = true
	f.expectPlan(f.run("prod", ""))
	f.expectPlan(held)
	f.apply(f.derived("prod", "old", records))
	f.expect(f.apply(f.derived("prod", "portal", records)), "update dns/www.Z/A -for=old +for=portal")
	f.expectPlan(held)

	gone := f.run("prod", "")
	gone.Options.Prune = true
	_, diff := f.plan(f.run("prod", "www CNAME a."))
	if alias := diff.Changes[1]; !slices.Contains(alias.Needs, diff.Changes[0].Address) {
		t.Errorf("%s does not need the removal of what has its name", alias.Address)
	}
	takes := f.apply(gone).Changes[0].Takes
	if want := []resource.Asset{resource.WiringOf("portal"), resource.RecordOf("www." + f.zone)}; !slices.Equal(takes, want) {
		t.Errorf("the removal takes %q, want %q", takes, want)
	}
	f.expectStored("www", "A")
}

func TestMassDeletion(t *testing.T) {
	hosts := func(n int) (template string) {
		for i := range n {
			template += fmt.Sprintf("h%d A 192.0.2.1\n", i)
		}
		return apex + template
	}
	for _, tt := range []struct {
		from, to int
		asks     bool
	}{{10, 7, false}, {9, 6, true}, {3, 1, false}, {1, 0, true}} {
		f := newFixture(t, connect(t))
		f.apply(f.run("prod", hosts(tt.from)))
		run := f.run("prod", hosts(tt.to))
		_, diff := f.plan(run)
		if asks := len(diff.Obstacles) == 1 && diff.Obstacles[0].Consent; asks != tt.asks || len(diff.Changes) != tt.from-tt.to {
			t.Errorf("from %d to %d: %+v", tt.from, tt.to, diff)
		}
		run.Options.Prune = true
		f.apply(run)
	}
}

func TestSecondaryZone(t *testing.T) {
	f := newFixture(t, connect(t))
	_, err := f.hand.Zones.AddSlave(t.Context(), f.zone, nil)
	f.must(err)
	f.expectPlan(f.run("prod", "a PTR a."), "create dns/a.Z/PTR +ttl=3600 +record=a.",
		"block dns/a.Z/PTR: zone Z is a secondary on this server, so its next transfer would undo the change")
}

func TestParentAndChildZone(t *testing.T) {
	f := newFixture(t, connect(t))
	child := "0/25." + f.zone
	defer f.drop(child)
	run := f.run("prod", apex+"0/25 NS a.")
	run.Env.Zones = append(run.Env.Zones, f.parse(child, "@ NS b."))
	seen := map[resource.Address]bool{}
	for _, c := range f.apply(run).Changes {
		if seen[c.Address] {
			t.Errorf("two changes for %s", c.Address)
		}
		seen[c.Address] = true
	}
}
