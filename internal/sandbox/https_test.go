package sandbox

import (
	"crypto/tls"
	"net/netip"
	"slices"
	"testing"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

func TestAHostServesCertificatesByName(t *testing.T) {
	box := Start("")
	defer box.Close()
	c := box.Controller(&resource.Environment{
		SSH: &resource.SSH{}, VMs: []resource.VM{{Name: "edge", Master: true, PrivateIP: netip.MustParseAddr("10.0.1.10")}},
	}, "")
	edge := &hosts.Host{Machine: hosts.Machine{Name: "edge"}}
	if address := c.site.Route(edge, "127.0.0.1:443"); address != "" {
		t.Errorf("a master without acme_email listens on %s", address)
	}

	c.RestartMasterWith(controller.Restart{ACMEEmail: "ops@a.test"})
	c.ExpireSoon("edge", "a.test")
	for domain, want := range map[string]string{"a.test": "a.test", "b.test": controller.FallbackName} {
		config := &tls.Config{ServerName: domain, InsecureSkipVerify: true} //nolint:gosec // the fallback is valid for nothing
		conn, err := tls.Dial("tcp", c.site.Route(edge, "127.0.0.1:443"), config)
		if err != nil {
			t.Fatal(err)
		}
		if got := conn.ConnectionState().PeerCertificates[0].DNSNames; !slices.Equal(got, []string{want}) {
			t.Errorf("%s is served with a certificate for %v, want %s", domain, got, want)
		}
		conn.Close()
	}
}
