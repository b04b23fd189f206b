//go:build real

package test

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/miekg/dns"
)

// useLab points a world at the real OpenStack and PowerDNS of test/lab. The
// controller and Infisical stay simulators.
func (w *world) useLab() {
	w.t.Helper()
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

// labClient logs in to the lab's OpenStack, to look and meddle behind orca's back.
func (w *world) labClient(open func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)) *gophercloud.ServiceClient {
	w.t.Helper()
	provider, err := openstack.AuthenticatedClient(context.Background(), gophercloud.AuthOptions{
		IdentityEndpoint:            w.variables["OS_AUTH_URL"],
		ApplicationCredentialID:     w.variables["OS_APPLICATION_CREDENTIAL_ID"],
		ApplicationCredentialSecret: w.variables["OS_APPLICATION_CREDENTIAL_SECRET"],
	})
	w.check(err)
	client, err := open(provider, gophercloud.EndpointOpts{Region: w.variables["OS_REGION_NAME"]})
	w.check(err)
	return client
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
		w.use(env)
		w.useLab()
		w.converge()
	}
	w.use("prod")
	w.useLab()
	w.must("plan", "--detailed-exitcode")

	pages, err := servers.List(w.labClient(openstack.NewComputeV2), servers.ListOpts{Name: "^platform-"}).AllPages(t.Context())
	w.check(err)
	all, err := servers.ExtractServers(pages)
	w.check(err)
	floating := map[string]string{}
	for _, s := range all {
		if s.Status != "ACTIVE" {
			t.Errorf("%s is %s", s.Name, s.Status)
		}
		floating[s.Name] = ""
		for _, addresses := range s.Addresses {
			for _, a := range addresses.([]any) {
				if a := a.(map[string]any); a["OS-EXT-IPS:type"] == "floating" {
					floating[s.Name] = a["addr"].(string)
				}
			}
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
}
