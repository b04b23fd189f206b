//go:build real

package powerdns_test

import (
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

func connect(t *testing.T) server {
	return server{url: loopback(t, "PDNS_API_URL"), key: os.Getenv("PDNS_API_KEY")}
}

func loopback(t *testing.T, variable string) string {
	value := os.Getenv(variable)
	if addr, err := netip.ParseAddrPort(strings.TrimPrefix(value, "http://")); err != nil || !addr.Addr().IsLoopback() {
		t.Fatalf(`%s is %q, not a loopback address; run eval "$(test/lab/powerdns-lab env)"`, variable, value)
	}
	return value
}

// TestServedBytes compares the server's DNS answers with what miekg/dns alone
// makes of the template, so that package zone is not its own judge.
func TestServedBytes(t *testing.T) {
	f := newFixture(t, connect(t))
	f.apply(f.run("prod", everyType))

	expected := dns.NewZoneParser(strings.NewReader(strings.ReplaceAll(everyType, edgeReference, edgeIP)), f.zone+".", "")
	client, asked := dns.Client{Net: "tcp"}, 0
	for want, ok := expected.Next(); ok; want, ok = expected.Next() {
		h := want.Header()
		if h.Rrtype == dns.TypeSOA {
			continue
		}
		answer, _, err := client.Exchange(new(dns.Msg).SetQuestion(h.Name, h.Rrtype), loopback(t, "PDNS_DNS_ADDR"))
		if err != nil {
			t.Fatalf("%s: %v", want, err)
		}
		wire := make([]byte, dns.MaxMsgSize)
		n, _ := dns.PackRR(want, wire, 0, nil, false)
		want, _, _ = dns.UnpackRR(wire[:n], 0)
		same := func(got dns.RR) bool { return dns.IsDuplicate(got, want) && got.Header().Ttl == h.Ttl }
		if !slices.ContainsFunc(append(answer.Answer, answer.Ns...), same) {
			t.Errorf("want %s, got %v", want, answer.Answer)
		}
		asked++
	}
	if expected.Err() != nil || asked == 0 {
		t.Errorf("asked for %d records: %v", asked, expected.Err())
	}
}
