//go:build real

package test

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// useLab points a world at the real OpenStack and PowerDNS of test/lab. The
// controller and Infisical stay simulators.
func (w *world) useLab(env string) {
	w.t.Helper()
	w.use(env)
	for _, name := range []string{"OS_AUTH_URL", "PDNS_API_URL"} {
		u, err := url.Parse(os.Getenv(name))
		w.check(err)
		if ip, err := netip.ParseAddr(u.Hostname()); err != nil || !ip.IsLoopback() {
			w.t.Fatalf("%s must be a lab server on loopback: run `make test-real`", name)
		}
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "OS_") && name != "OS_CLOUD" || strings.HasPrefix(name, "PDNS_") {
			w.variables[name] = value
		}
	}
	w.pace = 0
}

// lookup asks the lab's DNS server for a name's address.
func (w *world) lookup(name string) string {
	w.t.Helper()
	server := w.variables["PDNS_DNS_ADDR"]
	if host, _, _ := net.SplitHostPort(server); host != "127.0.0.1" {
		w.t.Fatalf("PDNS_DNS_ADDR must be on loopback")
	}
	answer, err := dns.Exchange(new(dns.Msg).SetQuestion(name+".", dns.TypeA), server)
	w.check(err)
	if len(answer.Answer) != 1 {
		w.t.Fatalf("%s: %v", name, answer)
	}
	return answer.Answer[0].(*dns.A).A.String()
}

func TestRealPlatform(t *testing.T) {
	w := newWorld(t, "platform")
	for _, env := range []string{"prod", "stage"} {
		w.useLab(env)
		w.converge()
	}
	w.useLab("prod")
	w.must("plan", "--detailed-exitcode")

	floating := map[string]string{}
	for _, s := range w.project().list("servers") {
		if name := s.text("name"); strings.HasPrefix(name, "platform-") {
			if s["status"] != "ACTIVE" {
				t.Errorf("%s is %s", name, s["status"])
			}
			floating[name] = regexp.MustCompile(`203\.0\.113\.\d+`).FindString(fmt.Sprint(s["addresses"]))
		}
	}
	if len(floating) != 4 {
		t.Fatalf("servers: %v", floating)
	}
	for name, server := range map[string]string{"portal.yourplatform.com": "platform-prod-vm-edge", "portal.stage.yourplatform.com": "platform-stage-stage"} {
		if got := w.lookup(name); got != floating[server] {
			t.Errorf("%s is at %s, and %s at %q", name, got, server, floating[server])
		}
	}
	for _, env := range []string{"prod", "stage"} {
		w.useLab(env)
		w.destroy()
	}
}

func TestRealRandomTrees(t *testing.T) {
	for seed := range seeds(t, 3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := emptyWorld(t)
			randomLife(w, seed, 3, w.useLab)
		})
	}
}

func TestRealImport(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	importStory(w, w.useLab)
}
