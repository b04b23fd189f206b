package render

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// A rule is a firewall rule, with the services that need it if it is derived.
// Whether those are held is known only when all wiring is done.
type rule struct {
	resource.Traffic
	at           diag.Pos
	target, from *service
}

func (r rule) finished() resource.Rule {
	origin := resource.Origin{Cause: r.at.String()}
	if r.target != nil {
		origin.For = r.target.Name
		origin.Held = r.target.Held != "" || r.from != nil && r.from.Held != ""
	}
	return resource.Rule{Traffic: r.Traffic, Origin: origin}
}

func anywhere() netip.Prefix { return netip.PrefixFrom(netip.IPv4Unspecified(), 0) }

func only(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// open adds a derived rule for one port.
func (v *vm) open(protocol string, port int, source netip.Prefix, at diag.Pos, target, from *service) {
	v.rules = append(v.rules, rule{resource.Traffic{Protocol: protocol, From: port, To: port, Source: source}, at, target, from})
}

// readRule adds a table of [vm.firewall], as one rule for each range and source.
func (r *renderer) readRule(v *vm, n *tree.Node, in tree.Firewall) {
	protocol := cmp.Or(in.Protocol, "tcp")
	var ranges [][2]int
	for i, text := range in.Ports {
		from, to, ok := parsePortRange(string(text))
		if !ok {
			r.errorf(n.ItemAt(i, "ports"), "%q is not a port or a range of ports", text).Fix(`Write 22, or "30000-30100", from 1 to 65535.`)
		}
		ranges = append(ranges, [2]int{from, to})
	}
	switch {
	case protocol == "icmp" && len(ranges) > 0:
		r.errorf(n.At("ports"), "icmp has no ports").Fix("Remove ports.")
	case protocol == "icmp":
		ranges = [][2]int{{0, 0}}
	case !n.Has("ports"):
		r.errorf(n.Pos, "the rule has no ports").Fix(`List them, as in ports = [22]. For all, write ["1-65535"].`)
	}
	if !n.Has("source") {
		r.errorf(n.Pos, "the rule has no source").Fix(`List who may connect. For everyone, write source = ["0.0.0.0/0"].`)
	}
	for i, text := range in.Source {
		source := r.readSource(text, n.ItemAt(i, "source"))
		for _, ports := range ranges {
			v.rules = append(v.rules, rule{Traffic: resource.Traffic{Protocol: protocol, From: ports[0], To: ports[1], Source: source}, at: n.Pos})
		}
	}
}

func (r *renderer) readSource(text string, at diag.Pos) netip.Prefix {
	if p, err := netip.ParsePrefix(text); err == nil {
		return r.masked(p, at)
	}
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		return only(ip)
	}
	if v := r.vms[r.placed(text)]; v != nil {
		return only(v.PrivateIP)
	}
	if !r.tree.Unreadable[text] {
		r.errorf(at, "source %q is not a CIDR, an address or a VM of this environment", text).
			Fix(`Write "203.0.113.0/24", "203.0.113.7" or a VM's name. %s`, diag.Suggest(text, slices.Collect(maps.Keys(r.vms))))
	}
	return netip.Prefix{}
}
