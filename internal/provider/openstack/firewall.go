package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"yourplatform.com/orca/internal/resource"
)

type group struct {
	object
	Rules []rule `json:"security_group_rules"`
}

// refersTo reports whether a rule of the group names another as its far end.
func (g *group) refersTo(other *group) bool {
	return slices.ContainsFunc(g.Rules, func(r rule) bool { return r.RemoteGroup == other.ID })
}

type rule struct {
	ID           string `json:"id"`
	Description  string `json:"description"`
	Direction    string `json:"direction"`
	EtherType    string `json:"ethertype"`
	Protocol     string `json:"protocol"`
	Min          *int   `json:"port_range_min"` // for ICMP, the type, where 0 is not "any"
	Max          *int   `json:"port_range_max"` // for ICMP, the code
	Prefix       string `json:"remote_ip_prefix"`
	RemoteGroup  string `json:"remote_group_id"`
	AddressGroup string `json:"remote_address_group_id"`
}

// A flow is what a rule allows, in one spelling. Neutron gives a rule back much
// as it was sent, yet takes "6" and "tcp", or no prefix and 0.0.0.0/0, for the same.
type flow struct {
	resource.Traffic // its Source is the far end, whichever the direction
	outbound         bool
	only             string // a further limit, which no tree can express
}

const anyProtocol = "any"

var (
	anyIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	anyIPv6 = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
)

func inbound(t resource.Traffic) flow {
	if t.From <= 1 && t.To == 65535 {
		t.From, t.To = 0, 0
	}
	t.Source = t.Source.Masked()
	return flow{Traffic: t}
}

func (r rule) flow() flow {
	t := resource.Traffic{Protocol: cmp.Or(strings.ToLower(r.Protocol), anyProtocol), Source: anyIPv4}
	switch t.Protocol {
	case "6":
		t.Protocol = "tcp"
	case "17":
		t.Protocol = "udp"
	case "1", "58", "icmpv6", "ipv6-icmp":
		t.Protocol = "icmp"
	}
	if r.EtherType == string(rules.EtherType6) {
		t.Source = anyIPv6
	}
	if prefix, err := netip.ParsePrefix(r.Prefix); err == nil {
		t.Source = prefix
	} else if r.Prefix != "" {
		return flow{Traffic: t, only: " at " + r.Prefix}
	}

	var only string
	switch {
	case r.Min == nil:
	case t.Protocol == "icmp":
		only = fmt.Sprintf(" of type %d", *r.Min)
	case r.Max != nil:
		t.From, t.To = *r.Min, *r.Max
	}
	if id := cmp.Or(r.RemoteGroup, r.AddressGroup); id != "" {
		only += " in group " + id
	}
	f := inbound(t)
	f.outbound, f.only = r.Direction == string(rules.DirEgress), only
	return f
}

func (f flow) String() string {
	if f.outbound {
		return "outbound " + strings.Replace(f.Traffic.String(), " from ", " to ", 1) + f.only
	}
	return f.Traffic.String() + f.only
}

// A wish is a rule that a group is to have.
type wish struct {
	flow
	resource.Origin
}

// wishes returns a VM's rules, and the two with which Neutron lets a new group
// send anything anywhere.
func wishes(vm *resource.VM) []wish {
	var all []wish
	for _, r := range vm.Rules {
		all = append(all, wish{inbound(r.Traffic), r.Origin})
	}
	for _, far := range []netip.Prefix{anyIPv4, anyIPv6} {
		all = append(all, wish{flow: flow{Traffic: resource.Traffic{Protocol: anyProtocol, Source: far}, outbound: true}})
	}
	return all
}

// missingRules returns the rules to create.
func missingRules(vm *resource.VM, existing []rule) []wish {
	have := map[flow]bool{}
	for _, r := range existing {
		have[r.flow()] = true
	}
	var missing []wish
	for _, w := range wishes(vm) {
		if !w.Held && !have[w.flow] {
			have[w.flow] = true
			missing = append(missing, w)
		}
	}
	return missing
}

// surplusRules returns the rules that the tree does not ask for, by the address of their
// removal. Those that were derived from a service are in use until the services have
// changed, which in turn wait for the new rules. So they go in a change of their own, at
// firewall/<vm>/<service>. So does the way to the master of an agent that has left the tree.
func (p *Provider) surplusRules(vm *resource.VM, existing []rule) map[resource.Address][]rule {
	stale, wanted := map[resource.Address][]rule{}, map[flow]bool{}
	for _, w := range wishes(vm) {
		wanted[w.flow] = true
	}
	for _, r := range existing {
		if !wanted[r.flow()] {
			a := p.ruleAddress(vm, r)
			stale[a] = append(stale[a], r)
		}
	}
	return stale
}

func (p *Provider) ruleAddress(vm *resource.VM, r rule) resource.Address {
	m, source := parseMark(r.Description), p.vmAt(r.flow().Source)
	switch {
	case m.cluster != p.run.Env.Cluster:
	case m.service != "":
		return resource.KindFirewall.Address(vm.Name, m.service)
	case vm.Master && source != "" && p.run.Env.VM(source) == nil:
		return resource.KindFirewall.Address(vm.Name, source)
	}
	return resource.KindFirewall.Address(vm.Name)
}

// taken returns what goes with derived rules. A rule names only one service, though several
// can share it: all that have a domain share ports 80 and 443, all on one VM share its way
// to another, and a service that has been renamed has the rules of its old name.
func (p *Provider) taken(vm *resource.VM, stale []rule) (assets []resource.Asset) {
	for _, r := range stale {
		f := r.flow()
		assets = append(assets, resource.WiringOf(parseMark(r.Description).service), resource.PortOf(vm.Name, "", 0))
		if source := p.vmAt(f.Source); source != "" {
			assets = append(assets, resource.ServerOf(source))
			continue
		}
		for port := f.From; port <= f.To; port++ {
			assets = append(assets, resource.PortOf(vm.Name, f.Protocol, port))
		}
	}
	return assets
}

// vmAt returns the VM that has exactly these addresses, in the tree or else in the cloud, or "".
func (p *Provider) vmAt(source netip.Prefix) string {
	if !source.IsSingleIP() {
		return ""
	}
	for _, vm := range p.run.Env.VMs {
		if vm.PrivateIP == source.Addr() {
			return vm.Name
		}
	}
	for _, a := range p.found.ports.addresses() {
		if p.run.Env.VM(vmOf(a)) == nil && p.found.ports.ours[a].has(source.Addr()) {
			return vmOf(a)
		}
	}
	return ""
}

func (d *planner) diffFirewall(vm *resource.VM) {
	a, g := resource.KindFirewall.Address(vm.Name), d.found.group(vm.Name)
	c := change(a, g)
	uses := amounts{}
	var existing []rule
	if g == nil {
		checkName(d, a, d.found.groups, "security group")
		uses[quotaGroups] = 1
	} else {
		existing = g.Rules
	}

	for _, w := range missingRules(vm, existing) {
		uses[quotaRules]++
		if g != nil || !w.outbound {
			c.Fields = append(c.Fields, resource.Field{Name: "allow", New: new(w.String()), Note: w.Cause})
		}
	}
	stale := d.surplusRules(vm, existing)
	c.Fields = append(c.Fields, d.removals(stale[a])...)
	d.uses[a] = uses
	d.add(c)

	for _, at := range slices.Sorted(maps.Keys(stale)) {
		if at != a {
			d.add(resource.Change{
				Address: at, Action: resource.Delete, VM: vm.Name, Fields: d.removals(stale[at]), Found: digest(stale[at]),
				Takes: d.taken(vm, stale[at]),
				Needs: []resource.Address{a}, After: d.found.ports.addresses(), // a VM that moves uses its old address until then
			})
		}
	}
}

func (d *planner) removals(stale []rule) (fields []resource.Field) {
	for _, r := range stale {
		field := resource.Removed("allow", r.flow().String())
		if parseMark(r.Description).cluster != d.run.Env.Cluster {
			field.Note = "added by hand"
		}
		fields = append(fields, field)
	}
	slices.SortStableFunc(fields, func(a, b resource.Field) int { return cmp.Compare(*a.Old, *b.Old) })
	return fields
}

// applyFirewall adds before it deletes, so that traffic which is allowed both
// before and after never drops.
func (p *Provider) applyFirewall(ctx context.Context, vm *resource.VM) (err error) {
	a, g := resource.KindFirewall.Address(vm.Name), p.found.group(vm.Name)
	if g == nil {
		opts := groups.CreateOpts{Name: p.name(a), Description: p.mark(a)}
		g, err = p.api.groups.create(ctx, a, groups.Create(ctx, p.api.neutron, opts).Result)
		if err != nil {
			return err
		}
	}
	if err := p.addRules(ctx, vm, g); err != nil {
		return fmt.Errorf("adding rules: %w", err)
	}
	return p.removeRules(ctx, a, g)
}

// removeRules deletes a group's stale rules at an address.
func (p *Provider) removeRules(ctx context.Context, a resource.Address, g *group) error {
	stale := p.surplusRules(p.run.Env.VM(vmOf(a)), g.Rules)
	for _, r := range stale[a] {
		if err := unlessGone(explain(rules.Delete(ctx, p.api.neutron, r.ID).Err)); err != nil {
			return err
		}
	}
	return nil
}

func (p *Provider) addRules(ctx context.Context, vm *resource.VM, g *group) error {
	var batch []rules.CreateOpts
	for _, w := range missingRules(vm, g.Rules) {
		opts := rules.CreateOpts{
			SecGroupID:  g.ID,
			Description: mark{p.run.Env.Cluster, resource.KindFirewall.Address(vm.Name), w.For}.String(),
			Direction:   rules.DirIngress, EtherType: rules.EtherType4, Protocol: rules.RuleProtocol(w.Protocol),
			PortRangeMin: w.From, PortRangeMax: w.To, RemoteIPPrefix: w.Source.String(),
		}
		if w.outbound {
			opts.Direction, opts.Protocol = rules.DirEgress, ""
		}
		if w.Source.Addr().Is6() {
			opts.EtherType = rules.EtherType6
			if opts.Protocol == rules.ProtocolICMP {
				opts.Protocol = rules.ProtocolIPv6ICMP
			}
		}
		batch = append(batch, opts)
	}
	if len(batch) == 0 {
		return nil
	}
	made, err := rules.CreateBulk(ctx, p.api.neutron, batch).Extract()
	if err == nil && len(made) != len(batch) {
		err = errors.New("the answer does not hold them")
	}
	return p.api.confirm(ctx, explain(err), func() (bool, error) {
		now, err := p.api.groups.get(ctx, g.ID)
		return err == nil && len(missingRules(vm, now.Rules)) == 0, err
	})
}
