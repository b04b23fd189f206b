package render

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/diag"
)

// A binding publishes a port of a container on its VM.
type binding struct {
	ip              netip.Addr // invalid for every address
	host, container int
	protocol        string
	at              diag.Pos
	derived         bool
}

// String returns the binding as an entry of extra_ports.
func (b binding) String() string {
	s := fmt.Sprintf("%d:%d", b.host, b.container)
	if b.ip.IsValid() {
		s = b.ip.String() + ":" + s
	}
	if b.protocol != "tcp" {
		s += "/" + b.protocol
	}
	return s
}

// covers reports whether the binding listens on the address.
func (b binding) covers(ip netip.Addr) bool {
	return !b.ip.IsValid() || b.ip.IsUnspecified() || b.ip == ip
}

// parseBinding reads [[ip:]host:]container[/protocol], and returns how many of
// the three parts were given, or 0 if the text is not of that form.
func parseBinding(s string) (b binding, parts int) {
	s, protocol, hasProtocol := strings.Cut(s, "/")
	b.protocol = cmp.Or(strings.ToLower(protocol), "tcp")
	known := b.protocol == "tcp" || b.protocol == "udp"
	if hasProtocol && protocol == "" || !known {
		return binding{}, 0
	}
	fields := strings.Split(s, ":")
	parts = len(fields)
	if parts == 3 {
		b.ip, _ = netip.ParseAddr(fields[0])
		if !b.ip.IsValid() {
			return binding{}, 0
		}
	}
	var hostOK, containerOK bool
	b.host, hostOK = parsePort(fields[max(parts-2, 0)])
	b.container, containerOK = parsePort(fields[parts-1])
	if parts > 3 || !hostOK || !containerOK {
		return binding{}, 0
	}
	return b, parts
}

func parsePort(s string) (int, bool) {
	port, err := strconv.ParseUint(s, 10, 16)
	return int(port), err == nil && port > 0
}

// parsePortRange reads "22" or "30000-30100". All ports are 0 to 0, as Neutron has it.
func parsePortRange(s string) (from, to int, ok bool) {
	first, last, isRange := strings.Cut(s, "-")
	if !isRange {
		last = first
	}
	from, fromOK := parsePort(strings.TrimSpace(first))
	to, toOK := parsePort(strings.TrimSpace(last))
	if from == 1 && to == 65535 {
		return 0, 0, true
	}
	return from, to, fromOK && toOK && from <= to
}
