package transport

import (
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"yourplatform.com/orca/internal/resource"
)

// Every request of ours carries a token, and some a secret. Plain HTTP is all
// that the controller speaks, so it is allowed, but only to an address that the
// internet does not route.

// ErrPlainHTTP is a request that was not sent, because others could have read it.
var ErrPlainHTTP = errors.New("not sending credentials over plain HTTP")

func checkPlain(ip netip.Addr) error {
	ip = ip.Unmap()
	shared := netip.MustParsePrefix("100.64.0.0/10") // where NetBird and Tailscale live
	if ip.IsLoopback() || ip.IsPrivate() || ip.IsLinkLocalUnicast() || ip.IsUnspecified() || shared.Contains(ip) {
		return nil
	}
	return resource.Hint(fmt.Errorf("%w to the public address %s", ErrPlainHTTP, ip),
		"Use https, a private address or a tunnel. If the way is safe, add --allow-plain-http.")
}

// guardPlain is a net.Dialer's Control. It runs when a name has been resolved,
// and before any packet is sent.
func guardPlain(_, address string, _ syscall.RawConn) error {
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return err
	}
	return checkPlain(at.Addr())
}
