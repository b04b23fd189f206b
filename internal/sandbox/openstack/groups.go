package openstack

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

type group struct {
	owned
	Rules table[rule] `json:"security_group_rules"`
}

type rule struct {
	ID          string  `json:"id"`
	GroupID     string  `json:"security_group_id"`
	Description string  `json:"description"`
	Direction   string  `json:"direction"`
	EtherType   string  `json:"ethertype"`
	Protocol    *string `json:"protocol"`
	Min         *int    `json:"port_range_min"`
	Max         *int    `json:"port_range_max"`
	Prefix      *string `json:"remote_ip_prefix"`
	RemoteGroup *string `json:"remote_group_id"`
}

func (r rule) id() string { return r.ID }

func or[T any](p *T, none T) T { return *cmp.Or(p, &none) }

func (r *rule) protocol() string {
	sent := or(r.Protocol, "")
	return cmp.Or(map[string]string{"1": "icmp", "6": "tcp", "17": "udp", "58": "ipv6-icmp"}[sent], sent)
}

// duplicates reports whether Neutron takes two rules for the same. Host bits
// make a difference, and the description makes none.
func (r *rule) duplicates(o *rule) bool {
	prefix := func(r *rule) string {
		if p := or(r.Prefix, ""); p != "0.0.0.0/0" && p != "::/0" {
			return p
		}
		return ""
	}
	return r.GroupID == o.GroupID && r.Direction == o.Direction && r.EtherType == o.EtherType &&
		r.protocol() == o.protocol() && or(r.Min, -1) == or(o.Min, -1) && or(r.Max, -1) == or(o.Max, -1) &&
		prefix(r) == prefix(o) && or(r.RemoteGroup, "") == or(o.RemoteGroup, "")
}

// normalize checks a new rule, and makes the few changes that Neutron makes.
func (r *rule) normalize() reply {
	r.EtherType = cmp.Or(r.EtherType, "IPv4")
	if r.Protocol != nil {
		r.Protocol = new(strings.ToLower(*r.Protocol))
	}
	ported := r.protocol() == "tcp" || r.protocol() == "udp"
	switch {
	case r.Direction != "ingress" && r.Direction != "egress", r.protocol() == "any", len(r.Description) > 255:
		return badRequest("Invalid input for direction, protocol or description.")
	case r.Protocol == nil && (r.Min != nil || r.Max != nil):
		return badRequest("Must also specify protocol if port range is given.")
	case ported && (r.Min != nil || r.Max != nil) && (or(r.Min, 0) < 1 || or(r.Max, 0) < *r.Min || *r.Max > 65535):
		return badRequest("For TCP/UDP protocols, port_range_min must be <= port_range_max")
	case r.Prefix != nil && r.RemoteGroup != nil:
		return badRequest("Only remote_ip_prefix or remote_group_id may be provided.")
	case ported && or(r.Min, 0) == 1 && or(r.Max, 0) == 65535:
		r.Min, r.Max = nil, nil
	}
	if r.Prefix == nil {
		return reply{}
	}
	prefix, err := netip.ParsePrefix(*r.Prefix)
	if bare, notBare := netip.ParseAddr(*r.Prefix); notBare == nil {
		prefix, err = bare.Prefix(bare.BitLen())
	}
	if err != nil || prefix.Addr().Is6() != (r.EtherType == "IPv6") {
		return badRequest("Conflicting value ethertype %s for CIDR %s", r.EtherType, *r.Prefix)
	}
	r.Prefix = new(prefix.String())
	return reply{}
}

func (c *Cloud) serveGroups() {
	def := c.addGroup(&group{owned: owned{named{c.newID(), "default"}, "Default security group", projectID, []string{}}})
	for _, family := range []string{"IPv4", "IPv6"} {
		def.Rules.add(&rule{ID: c.newID(), GroupID: def.ID, Direction: "ingress", EtherType: family, RemoteGroup: &def.ID})
	}
	serveTable(c, "security-groups", "security_group", &c.groups)
	c.handle("POST"+neutronRoot+"security-groups", withBody("security_group", c.createGroup))
	c.handle("DELETE"+neutronRoot+"security-groups/{id}", withRow(&c.groups, c.deleteGroup))
	c.handle("POST"+neutronRoot+"security-group-rules", c.createRules)
	c.handle("DELETE"+neutronRoot+"security-group-rules/{id}", func(r *http.Request) reply {
		for _, g := range c.groups {
			if found := g.Rules.byID(r.PathValue("id")); found != nil {
				g.Rules.remove(found)
				return noContent()
			}
		}
		return notFound(r.PathValue("id"))
	})
}

func (c *Cloud) defaultGroup() *group { return c.groups[0] }

func (c *Cloud) addGroup(g *group) *group {
	for _, family := range []string{"IPv4", "IPv6"} {
		g.Rules.add(&rule{ID: c.newID(), GroupID: g.ID, Direction: "egress", EtherType: family})
	}
	return c.groups.add(g)
}

func (c *Cloud) createGroup(_ *http.Request, in *owned) reply {
	switch out := c.admit(in, "security_group"); {
	case out.failed():
		return out
	case in.Name == "default":
		return conflict("SecurityGroupDefaultAlreadyExists", "Default security group already exists.")
	case c.exceeds("security_group_rule", 2):
		return overQuota("security_group_rule")
	}
	return created(doc{"security_group": c.addGroup(&group{owned: *in})})
}

// deleteGroup also deletes other groups' rules that refer to the group.
func (c *Cloud) deleteGroup(_ *http.Request, g *group) reply {
	if g == c.defaultGroup() || c.ports.find(func(p *port) bool { return slices.Contains(p.Groups, g.ID) }) != nil {
		return conflict("SecurityGroupInUse", "Security Group %s in use.", g.ID)
	}
	c.groups.remove(g)
	for _, other := range c.groups {
		other.Rules = other.Rules.where(func(r *rule) bool { return or(r.RemoteGroup, "") != g.ID })
	}
	return noContent()
}

// createRules takes one rule or a batch, of which it makes all or none.
func (c *Cloud) createRules(r *http.Request) reply {
	var body struct {
		One   *rule       `json:"security_group_rule,omitempty"`
		Batch table[rule] `json:"security_group_rules,omitempty"`
	}
	err := json.NewDecoder(r.Body).Decode(&body)
	batch := body.Batch
	if body.One != nil {
		batch = table[rule]{body.One}
	}
	if err != nil || len(batch) == 0 || slices.Contains(batch, nil) {
		return badRequest("Malformed request body.")
	}
	for i, in := range batch {
		switch g, out := c.groups.byID(in.GroupID), in.normalize(); {
		case g == nil:
			return notFound(in.GroupID)
		case out.failed():
			return out
		case slices.Concat(g.Rules, batch[:i]).find(in.duplicates) != nil:
			return conflict("SecurityGroupRuleExists", "Security group rule already exists.")
		}
	}
	if c.exceeds("security_group_rule", len(batch)) {
		return overQuota("security_group_rule")
	}
	for _, in := range batch {
		in.ID = c.newID()
		c.groups.byID(in.GroupID).Rules.add(in)
	}
	return created(body)
}
