package resource

import (
	"cmp"
	"net/netip"
	"strconv"
	"strings"
)

// A Binding is a port of a VM, on one of its addresses or on all.
type Binding struct {
	IP   string
	Port string // such as 8080/tcp
}

// Overlaps reports whether Docker would refuse the one while it has the other.
func (b Binding) Overlaps(other Binding) bool {
	return b.Port == other.Port && (b.IP == other.IP || b.isOnAll() || other.isOnAll())
}

func (b Binding) isOnAll() bool {
	ip, err := netip.ParseAddr(b.IP)
	return err != nil || ip.IsUnspecified()
}

// Bindings returns the ports of its VM that a service holds while it runs.
func (s *Spec) Bindings() (bindings []Binding) {
	if s.HostPort != 0 {
		bindings = append(bindings, Binding{Port: strconv.Itoa(int(s.HostPort)) + "/tcp"})
	}
	for _, entry := range s.ExtraPorts {
		entry, protocol, _ := strings.Cut(entry, "/")
		fields := strings.Split(entry, ":")
		host := max(len(fields)-2, 0)
		bindings = append(bindings, Binding{IP: strings.Join(fields[:host], ":"), Port: fields[host] + "/" + cmp.Or(protocol, "tcp")})
	}
	return bindings
}
