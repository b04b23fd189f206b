package zone_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

var reference = regexp.MustCompile(`\$\{vm\.([a-z-]+)\.public_ip\}`)

// expand turns references to public addresses into holes.
func expand(s string) resource.Text {
	return resource.Text(reference.ReplaceAllStringFunc(s, func(ref string) string {
		return string(resource.Hole{PublicIP: reference.FindStringSubmatch(ref)[1]}.Text())
	}))
}

func TestName(t *testing.T) {
	for in, want := range map[string]string{
		"WWW.Example.COM.":               "www.example.com",
		"*.Bücher.example":               "*.xn--bcher-kva.example",
		"_dmarc.straße.example":          "_dmarc.xn--strae-oqa.example",
		"0/25.2.0.192.in-addr.arpa":      "0/25.2.0.192.in-addr.arpa",
		"":                               "",
		".":                              "",
		"a..b":                           "",
		"a b.example":                    "",
		"a.*.example":                    "",
		"a+b.example":                    "",
		`a\.b.example`:                   "",
		strings.Repeat("a", 64) + ".org": "",
		strings.Repeat("a.", 127) + "a":  "",
	} {
		if got, err := zone.Name(in); got != want || (err != nil) != (want == "") {
			t.Errorf("Name(%q) = %q, %v; want %q", in, got, err, want)
		}
	}
}

func TestContent(t *testing.T) {
	long := strings.Repeat("x", 255)
	for _, tt := range []struct{ typ, in, want string }{
		{"AAAA", "2001:0DB8:0:0:0:0:0:1", "2001:db8::1"},
		{"AAAA", "::ffff:192.0.2.1", "::ffff:c000:201"},
		{"MX", "010  Mail.Bücher.example.", "10 mail.xn--bcher-kva.example."},
		{"MX", "0 .", "0 ."},
		{"SOA", `NS1.example.com. John\.Doe.example.com. 7 3h 1h 1w 60`, `ns1.example.com. john\.doe.example.com. 7 10800 3600 604800 60`},
		{"TXT", `"\065\;\195\188\"\\\000" ""`, `"A;ü\"\\\000" ""`},
		{"TXT", `"` + long + `y"`, `"` + long + `" "y"`},
		{"TXT", `"` + long + `${vm.a.public_ip}\065"`, `"` + long + `${vm.a.public_ip}A"`},
		{"CAA", `0 ISSUE letsencrypt.org`, `0 issue "letsencrypt.org"`},
		{"SSHFP", "4 2 ABCD EF01", "4 2 abcdef01"},
		{"TLSA", "3 1 1 ABCD EF01", "3 1 1 abcdef01"},
		{"DS", "1 ECDSAP256SHA256 2 ABCD", "1 13 2 abcd"},
		{"LOC", "52 22 23 N 4 53 32 E -2m", "52 22 23.000 N 4 53 32.000 E -2.00m 1.00m 10000.00m 10.00m"},
		{"HTTPS", `1 . dohpath=/q ipv4hint="${vm.a.public_ip},192.0.2.1" alpn="h2,h3" mandatory=ipv4hint,alpn`,
			`1 . mandatory=alpn,ipv4hint alpn=h2,h3 ipv4hint=${vm.a.public_ip},192.0.2.1 key7="/q"`},
		{"TYPE65280", `\# 2 AB CD`, `\# 2 abcd`},
	} {
		if got, err := zone.Content(tt.typ, expand(tt.in)); got != expand(tt.want) || err != nil {
			t.Errorf("%s %s: got %s, %v; want %s", tt.typ, tt.in, got, err, tt.want)
		}
	}
}

const sample = `; a comment with " and (
$TTL 5m
@ IN SOA ns1 hostmaster ( 1 ; serial
    3h 1h 1w 1h )
  NS ns1
WWW 60 A ${vm.vm-edge.public_ip}
www IN 60 A 192.0.2.1
www.example.com. 60 A 192.0.2.1
$ORIGIN lab
* CNAME @
note TXT "a; \036{var.x}"
`

func TestParseAndFormat(t *testing.T) {
	sets, problems := zone.Parse("Example.com.", "z", expand(sample))
	if len(problems) > 0 {
		t.Fatal(problems[0])
	}
	want := `$ORIGIN example.com.
@                           300 IN SOA   ns1.example.com. hostmaster.example.com. 1 10800 3600 604800 3600
@                           300 IN NS    ns1.example.com.
*.lab                       300 IN CNAME lab.example.com.
note.lab                    300 IN TXT   "a; \036{var.x}"
www                          60 IN A     ${vm.vm-edge.public_ip}
www                          60 IN A     192.0.2.1
`
	if got := zone.Format(resource.Zone{Name: "example.com", Sets: sets}); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
	if last := sets[len(sets)-1]; last.Cause != "z:6" || !last.Records[0].HasHoles() {
		t.Errorf("the last set is %+v", last)
	}
}

func TestDefaults(t *testing.T) {
	if sets, problems := zone.Parse("example.com", "z", "; nothing yet\n\n"); len(sets)+len(problems) > 0 {
		t.Errorf("comments gave %v, %v", sets, problems)
	}
	sets, problems := zone.Parse("example.com", "z", "a 60 A 192.0.2.1\nb A 192.0.2.1")
	if sets[1].TTL != 3600 || len(problems) != 1 || problems[0].Severity != diag.Note {
		t.Errorf("the default TTL is %d, with %v", sets[1].TTL, problems)
	}
}

func TestExports(t *testing.T) {
	const soa = "example.com. 300 IN SOA ns1.example.com. h.example.com. 1 2 3 4 5\n"
	const want = `$ORIGIN example.com.
@                           300 IN SOA   ns1.example.com. h.example.com. 1 2 3 4 5
@                           300 IN MX    10 mail.example.net.
www                         300 IN CNAME example.com.
`
	for tool, text := range map[string]string{
		"BIND": "$ORIGIN .\n$TTL 300\t; 5 minutes\nexample.com\tIN SOA\tns1.example.com. h.example.com. (\n" +
			"\t1 ; serial\n\t2 3 4 5\n\t)\n\tMX\t10 mail.example.net.\n$ORIGIN example.com.\nwww\tCNAME\texample.com.\n",
		"pdnsutil": "$ORIGIN .\nexample.com\t300\tIN\tMX\t10 mail.example.net\n" +
			"example.com\t300\tIN\tSOA\tns1.example.com h.example.com 1 2 3 4 5\nwww.example.com\t300\tIN\tCNAME\texample.com.\n",
		"a transfer": "; <<>> DiG <<>> axfr\n" + soa + "example.com. 300 IN MX 10 mail.example.net.\n" +
			"www.example.com. 300 CLASS1 CNAME example.com.\n" + soa + ";; XFR size: 4 records\n",
	} {
		sets, problems := zone.Parse("example.com", "z", resource.Text(text))
		if got := zone.Format(resource.Zone{Name: "example.com", Sets: sets}); got != want || len(problems) > 0 {
			t.Errorf("%s: got %v and\n%s", tool, problems, got)
		}
	}
}

func TestCuts(t *testing.T) {
	sets, _ := zone.Parse("example.com", "z", `@ NS ns1
ns1 A 192.0.2.1
lab NS ns.lab
lab DS 1 13 2 abcd
lab TXT "hidden"
ns.lab A 192.0.2.2
www.lab A 192.0.2.3
old DNAME example.net.
old A 192.0.2.4
www.old A 192.0.2.5
`)
	cuts := zone.CutsOf(resource.Zone{Name: "example.com", Sets: sets})
	var got []string
	for _, set := range sets {
		if cut, hidden := cuts.Hiding(set); hidden {
			got = append(got, set.Cause+" by "+cut.Cause)
		}
	}
	if want := []string{"z:5 by z:3", "z:7 by z:3", "z:10 by z:8"}; !slices.Equal(got, want) {
		t.Errorf("hidden are %q, want %q", got, want)
	}
}

// TestProblems puts all faults in one file, as one run must find them all.
func TestProblems(t *testing.T) {
	lines := []struct{ text, want string }{
		{` A 192.0.2.1`, "2: this record has no name"},
		{`ok A 192.0.2.1`, ""},
		{`ok 60 A 192.0.2.2`, "1: the A records of ok.example.com have different TTLs: 60 here, 3600 at z:2"},
		{`ok CNAME a`, "1: ok.example.com cannot have both A and CNAME"},
		{`  www A 192.0.2.1`, "3: www is not a supported record type"},
		{`c CNAME a`, ""},
		{`c CNAME b`, "1: c.example.com has a second CNAME"},
		{`@ CNAME a`, "1: the zone's own name cannot be a CNAME"},
		{`@ DS 1 13 2 abcd`, "1: a DS record cannot"},
		{`a SOA a b 1 1 1 1 1`, "1: SOA records belong at"},
		{`@ SOA a b@example.com. 1 1 1 1 1`, "9: a mail address in a zone has no @"},
		{`example.org. A 192.0.2.1`, "1: example.org is outside the zone"},
		{` TXT "the owner is reported once"`, ""},
		{`a.example.com A 192.0.2.1`, "1: a.example.com has no final dot, so it means a.example.com.example.com"},
		{`ü MX 10 example.com`, "9: example.com has no final dot"},
		{`a MX 10 _m`, "9: _m.example.com. is not a host name"},
		{`a SRV 1 x 1 b`, "9: x is not valid"},
		{`a MX 10`, "3: this MX record is incomplete"},
		{`a A 192.0.2.300`, "5: 192.0.2.300 is not valid"},
		{`a A ${vm.a.public_ip} x`, "23: x is more than"},
		{`a AAAA ${vm.a.public_ip}`, "8: ${vm.a.public_ip} cannot be used here"},
		{`a A 1${vm.a.public_ip}`, "5: 1${vm.a.public_ip} cannot be used here"},
		{`a 4294967295 A 192.0.2.1`, "3: 4294967295 is not a TTL"},
		{`a CH A 192.0.2.1`, "3: the class CH"},
		{`a TXT "\1x"`, "7: this text has a bad escape"},
		{`a TXT "\256"`, "7: this text has a bad escape"},
		{`a TXT "open`, "7: this quote is not closed"},
		{`a TXT ( "open"`, "7: this parenthesis is not closed"},
		{`a TXT "x"`, ""},
		{`b TXT ( "closed" )`, ""},
		{`a TXT "x" )`, "11: this parenthesis closes nothing"},
		{`a TXT v=spf1 -all`, "7: each word of this text"},
		{`big TXT "` + strings.Repeat("x", 70000) + `"`, "1: the TXT records of big.example.com are too large"},
		{`a TLSA 3 1 1 abc`, "14: the data of this TLSA record is not valid"},
		{`a HTTPS 0 b alpn=h2`, "13: priority 0 makes an alias"},
		{`a HTTPS 1 . port=1 port=2`, "20: port is given twice"},
		{`a HTTPS 1 . ipv4hint=auto`, "13: ipv4hint=auto is not a valid parameter"},
		{`a HTTPS 1 . key9="a;b"`, "13: PowerDNS cannot store a semicolon"},
		{`a HTTPS 1 . ipv6hint=::102:304`, "13: ipv6hint=::102:304 is not a valid parameter"},
		{`a LOC 1 N 1 E 0m 90000000m`, "7: a distance in this LOC record overflows"},
		{`a NSEC b A`, "3: NSEC records are made by the server"},
		{`$INCLUDE other.zone`, "1: $INCLUDE is not supported"},
		{`$TTL soon`, "6: soon is not a TTL"},
		{`$ORIGIN .`, ""},
		{`@ A 192.0.2.1`, "1: after $ORIGIN . an @ means the root"},
	}
	var template strings.Builder
	var want []string
	for i, l := range lines {
		template.WriteString(l.text + "\n")
		if l.want != "" {
			want = append(want, fmt.Sprintf("%d:%s", i+1, l.want))
		}
	}
	_, problems := zone.Parse("example.com", "z", expand(template.String()))
	if len(problems) != len(want) {
		t.Errorf("got %d problems, want %d", len(problems), len(want))
	}
	for i, p := range problems[:min(len(problems), len(want))] {
		if got := fmt.Sprintf("%d:%d: %s", p.Line, p.Column, p.Summary); !strings.HasPrefix(got, want[i]) || p.Hint == "" {
			t.Errorf("got %s (%s), want %s", got, p.Hint, want[i])
		}
	}
}

// checkRoundTrip demands that whatever parses is canonical and survives Format.
func checkRoundTrip(t rapid.TB, template resource.Text) int {
	sets, _ := zone.Parse("example.com", "z", template)
	text := zone.Format(resource.Zone{Name: "example.com", Sets: sets})
	again, problems := zone.Parse("example.com", "z", expand(text))
	if len(problems) > 0 || len(again) != len(sets) {
		t.Fatalf("%s\nreads back as %v, %v", text, again, problems)
	}
	for i, set := range sets {
		again[i].Cause = set.Cause
		if !reflect.DeepEqual(again[i], set) {
			t.Fatalf("%v reads back as %v", set, again[i])
		}
		for _, record := range set.Records {
			if got, err := zone.Content(set.Type, record); got != record {
				t.Fatalf("%s %s is spelled again as %s, %v", set.Type, record, got, err)
			}
		}
	}
	return len(sets)
}

func TestAnyTextSurvivesFormat(t *testing.T) {
	piece := rapid.SampledFrom([]string{`\"`, `\\`, `\000`, `\255`, ";", "(", " ", "ü", "$", "{", "<", `\036{vm.a.public_ip}`,
		string(resource.Hole{PublicIP: "a"}.Text()), strings.Repeat("x", 127)})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(piece).Draw(t, "text"), "")
		records := checkRoundTrip(t, resource.Text(`a TXT "`+text+`"`))
		if records != 1 {
			t.Fatal("the record was refused")
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("a HTTPS 1 . alpn=h2 port=1 ech=AQID ipv6hint=::1 key9=a\na LOC 1 N 2 E 3m\na NAPTR 1 1 a b c d\na TYPE999 \\# 1 00")
	f.Add("a CAA 0 issue x\na DS 1 1 1 00\na LUA A x\na URI 1 1 x\na RP a+b.c d\na DHCID AQID\na SSHFP 1 1 00")
	f.Fuzz(func(t *testing.T, template string) {
		checkRoundTrip(t, expand(strings.ReplaceAll(template, "\x00", "")))
	})
}
