//go:build real

package powerdns_test

import (
	"net/netip"
	"os"
	"strings"
	"testing"
)

func connect(t *testing.T) (url, key string) {
	url = os.Getenv("PDNS_API_URL")
	if addr, err := netip.ParseAddrPort(strings.TrimPrefix(url, "http://")); err != nil || !addr.Addr().IsLoopback() {
		t.Fatalf(`PDNS_API_URL is %q, not a loopback address; run eval "$(test/lab/powerdns-lab env)"`, url)
	}
	return url, os.Getenv("PDNS_API_KEY")
}
