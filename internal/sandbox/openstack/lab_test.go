//go:build real

package openstack

import (
	"net/netip"
	"net/url"
	"os"
	"testing"
)

// target returns the variables of the real lab, so that the traps are checked against it.
func target(t *testing.T) func(string) string {
	u, err := url.Parse(os.Getenv("OS_AUTH_URL"))
	if err == nil {
		if ip, err := netip.ParseAddr(u.Hostname()); err == nil && ip.IsLoopback() {
			return os.Getenv
		}
	}
	t.Fatal(`OS_AUTH_URL must be on loopback: run eval "$(test/lab/openstack-lab env)"`)
	return nil
}
