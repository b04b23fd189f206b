package controller

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A Port is one of a node that Docker has bound for a container.
type Port struct {
	IP, Host, Inside, Protocol string
}

// ports returns what Docker is asked to bind. Without port, host_port has no effect.
func (s *spec) ports() (ports []Port) {
	if s.HostPort != nil && s.Port != nil {
		ports = append(ports, Port{"0.0.0.0", strconv.Itoa(*s.HostPort), strconv.Itoa(*s.Port), "tcp"})
	}
	for _, entry := range s.ExtraPorts {
		entry, protocol, _ := strings.Cut(entry, "/")
		parts := strings.Split(entry, ":")
		if n := len(parts); n >= 2 {
			ip := cmp.Or(strings.Join(parts[:n-2], ":"), "0.0.0.0")
			ports = append(ports, Port{ip, parts[n-2], parts[n-1], cmp.Or(protocol, "tcp")})
		}
	}
	return ports
}

func (p Port) overlaps(other Port) bool {
	sameAddress := p.IP == other.IP || p.IP == "0.0.0.0" || other.IP == "0.0.0.0"
	return sameAddress && p.Host == other.Host && p.Host != "0" && p.Protocol == other.Protocol
}

// portIsTaken reports whether Docker would refuse to start orca-<name>. The container
// that has the name does not count, since it is stopped first.
func (c *Controller) portIsTaken(n *node, name string, w workload) bool {
	for _, port := range w.ports() {
		for _, k := range c.containers {
			if k.node == n && k.up() && k.Name != "orca-"+name && slices.ContainsFunc(k.Ports, port.overlaps) {
				return true
			}
		}
	}
	return false
}
