//go:build real

package openstack

import (
	"crypto/rand"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"
)

// target returns the cloud for the tests in suite_test.go: a cluster of its
// own in the real lab, which is removed afterwards.
func target(t *testing.T) *world {
	u, err := url.Parse(os.Getenv("OS_AUTH_URL"))
	if err != nil {
		t.Fatal(err)
	}
	if ip, err := netip.ParseAddr(u.Hostname()); err != nil || !ip.IsLoopback() {
		t.Fatal(`OS_AUTH_URL must be on loopback: run eval "$(test/lab/openstack-lab env)"`)
	}
	vars := map[string]string{}
	for _, name := range []string{"OS_AUTH_URL", "OS_REGION_NAME", "OS_APPLICATION_CREDENTIAL_ID", "OS_APPLICATION_CREDENTIAL_SECRET"} {
		vars[name] = os.Getenv(name)
	}
	w := &world{t: t, vars: vars, transport: &http.Transport{}, env: environment("t" + strings.ToLower(rand.Text()[:8]))}
	t.Cleanup(w.destroy)
	return w
}
