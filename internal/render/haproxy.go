package render

import (
	"fmt"
	"net/netip"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// A service behind socat sees that as its only client. HAProxy can say who the real one is.

const (
	defaultHAProxyImage = "haproxy:3.2.4-alpine"
	// haproxyMemory is room for the buffers of 2,000 connections.
	haproxyMemory = "128Mi"
)

// haproxy returns the command of a forwarder. A client may stay silent for longer than IMAP's IDLE does.
func haproxy(listen int, to netip.AddrPort) []resource.Text {
	return []resource.Text{
		"sh", "-ec", `printf '%s\n' "$@" >/tmp/haproxy.cfg; exec haproxy -db -f /tmp/haproxy.cfg`, "forwarder",
		"global", "maxconn 2000", "hard-stop-after 5s",
		"listen forward", "mode tcp", "timeout connect 10s", "timeout client 1h", "timeout server 1h",
		resource.Text(fmt.Sprintf("bind :%d", listen)), resource.Text(fmt.Sprintf("server behind %s send-proxy-v2", to)),
	}
}

// checkProxyProtocol says nothing of a service on a public VM, where it sees its clients itself.
func (r *renderer) checkProxyProtocol(s *service, public []binding) {
	isTCP := func(b binding) bool { return b.protocol == "tcp" }
	if s.in.ProxyProtocol && !slices.ContainsFunc(public, isTCP) && !r.env.Local {
		r.warnf(s.node.At("proxy_protocol"), "proxy_protocol has no effect, since %s has no public TCP port", s.Name).
			Fix("Add one to public_ports. Requests for a domain have the client's address in X-Forwarded-For.")
	}
}
