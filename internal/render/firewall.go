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

// readFirewall adds each table of [vm.firewall] as one rule for each range and address.
func (r *renderer) readFirewall(v *vm) {
	for _, name := range slices.Sorted(maps.Keys(v.in.Firewall)) {
		n, in := v.node.Get("firewall", name), v.in.Firewall[name]
		action, direction := cmp.Or(in.Action, "allow"), cmp.Or(in.Direction, "in")
		traffic := r.readTraffic(n, in)
		sources := r.readAddresses(n, "source", in.Source)
		destinations := r.readAddresses(n, "destination", in.Destination)
		fits := r.spend(n.Pos, len(traffic)*len(sources)*len(destinations), thingCost)
		if !fits {
			return
		}
		r.checkEmptyLists(n, in, action)
		if action == "allow" && direction == "in" {
			r.checkGroupRule(n, in)
			for _, t := range traffic {
				for _, t.Source = range sources {
					t.Protocol = cmp.Or(t.Protocol, "tcp")
					v.rules = append(v.rules, rule{Traffic: t, at: n.Pos})
				}
			}
			continue
		}
		r.needSSH(n.Pos, "a rule on the host")
		excludesVM := func(p netip.Prefix) bool { return p.Bits() > 0 && !p.Contains(v.PrivateIP) }
		if direction == "out" && !n.Has("destination") && slices.ContainsFunc(sources, excludesVM) {
			r.errorf(n.At("source"), "what goes out of %s has its own address as source", v.Name).
				Fix("To say where it goes, write destination.")
		}
		cause, before := n.Pos.String(), len(v.HostRules)
		r.ruleAt[cause] = n.Pos
		for _, t := range traffic {
			for _, t.Source = range sources {
				for _, to := range destinations {
					if !t.Source.IsValid() || !to.IsValid() || t.Source.Addr().Is4() == to.Addr().Is4() {
						v.HostRules = append(v.HostRules, resource.HostRule{
							Action: action, Direction: direction, Traffic: t, Destination: to, Cause: cause,
						})
					}
				}
			}
		}
		if len(v.HostRules) == before && len(traffic)*len(sources)*len(destinations) > 0 {
			r.warnf(n.Pos, "the rule matches nothing, since no packet goes between IPv4 and IPv6").
				Fix("Give source and destination addresses of one kind.")
		}
	}
	// Exceptions come first, so that the names of the rules do not matter.
	slices.SortStableFunc(v.HostRules, func(a, b resource.HostRule) int { return cmp.Compare(a.Action, b.Action) })
}

// checkEmptyLists reports a list that may have been meant as "all", and means "none".
func (r *renderer) checkEmptyLists(n *tree.Node, in tree.Firewall, action string) {
	for _, key := range []string{"ports", "source", "destination"} {
		list := n.Get(key)
		if list == nil || len(list.Items) > 0 || key == "ports" && in.Protocol == "icmp" {
			continue
		}
		report := r.notef // a list of addresses may well be empty for now, and an overlay may switch a rule off
		if action != "allow" && key == "ports" && list.Over == nil {
			report = r.warnf
		}
		all := `["0.0.0.0/0"]`
		if key == "ports" {
			all = `["1-65535"]`
		}
		report(list.Pos, "%s is empty, so the rule will %s nothing", key, action).Fix("For all, write %s. Otherwise remove the rule.", all)
	}
}

// checkGroupRule lets nothing in by omission.
func (r *renderer) checkGroupRule(n *tree.Node, in tree.Firewall) {
	if !n.Has("ports") && in.Protocol != "icmp" {
		r.errorf(n.Pos, "the rule has no ports").Fix(`List them, as in ports = [22]. For all, write ["1-65535"].`)
	}
	if !n.Has("source") {
		r.errorf(n.Pos, "the rule has no source").Fix(`List who may connect. For everyone, write source = ["0.0.0.0/0"].`)
	}
	if n.Has("destination") {
		r.errorf(n.At("destination"), "what is allowed in goes to the VM itself").Fix("Remove destination, or set direction.")
	}
}

func (r *renderer) readTraffic(n *tree.Node, in tree.Firewall) (traffic []resource.Traffic) {
	if in.Protocol == "icmp" && len(in.Ports) > 0 {
		r.errorf(n.At("ports"), "icmp has no ports").Fix("Remove ports.")
	}
	if !n.Has("ports") || in.Protocol == "icmp" {
		return []resource.Traffic{{Protocol: in.Protocol}}
	}
	for i, text := range in.Ports {
		from, to, ok := parsePortRange(string(text))
		if !ok {
			r.errorf(n.ItemAt(i, "ports"), "%q is not a port or a range of ports", text).Fix(`Write 22, or "30000-30100", from 1 to 65535.`)
		}
		traffic = append(traffic, resource.Traffic{Protocol: cmp.Or(in.Protocol, "tcp"), From: from, To: to})
	}
	return traffic
}

// readAddresses returns one prefix that is not valid, which stands for all, if the key is absent.
func (r *renderer) readAddresses(n *tree.Node, key string, texts []string) (prefixes []netip.Prefix) {
	if !n.Has(key) {
		return []netip.Prefix{{}}
	}
	for i, text := range texts {
		prefixes = append(prefixes, r.readAddress(key, text, n.ItemAt(i, key)))
	}
	return prefixes
}

func (r *renderer) readAddress(key, text string, at diag.Pos) netip.Prefix {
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
		r.errorf(at, "%s %q is not a CIDR, an address or a VM of this environment", key, text).
			Fix(`Write "203.0.113.0/24", "203.0.113.7" or a VM's name. %s`, r.suggest(text, maps.Keys(r.vms)))
	}
	return netip.Prefix{}
}
