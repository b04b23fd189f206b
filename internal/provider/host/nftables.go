package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// Our rules are in a table of their own, which Docker and ufw leave alone. What
// it accepts still has to pass theirs, and what it drops is gone whatever they say.
//
// A packet for a published port has its destination rewritten and is forwarded
// to the container, so it never sees the input chain. Each rule for "in" is
// therefore in the forward chain too, matching the port that the client asked for.
// The rules for "forward" come after those, and see only what a container sends.

const (
	rulesPath     = "/etc/orca-tree/firewall.nft"
	rulesUnitPath = "/etc/systemd/system/orca-firewall.service"
	rulesUnit     = `# Written by orca. An apply undoes any change.
[Unit]
Description=orca's nftables rules
# nftables.service flushes every table when it starts.
After=nftables.service
PartOf=nftables.service
Before=docker.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f ` + rulesPath + `

[Install]
WantedBy=multi-user.target
`
	// dropTable works whether or not the table exists.
	dropTable = "add table inet orca; delete table inet orca"
)

func (p *Provider) rulesBundle(h *host, d *resource.Diff) []bundle {
	if len(h.vm.HostRules) == 0 {
		return nil
	}
	b := bundle{address: resource.KindNftables.Address(h.vm.Name), activate: loadRules}
	if r := resource.Blocker(h.vm.HostRules, "in", h.client, h.vm.PrivateIP, p.run.Env.SSH.Port); r != nil {
		why := fmt.Sprintf("the rule at %s would cut off this SSH connection, which comes from %s", r.Cause, h.client)
		d.Block(b.address, why, "Leave that address or port out of it.")
	}
	rules, unit := plainFile(rulesPath, 0o644, ruleset(h.vm.HostRules)), plainFile(rulesUnitPath, 0o644, rulesUnit)
	rules.shown, unit.shown = fmt.Sprint(len(h.vm.HostRules), " in all"), "loads them at boot"
	b.files = []file{rules, unit}

	// The file names each rule in a comment, by which old and new are told apart.
	var now []string
	for _, r := range h.vm.HostRules {
		now = append(now, r.String())
		if !strings.Contains(h.text(rulesPath), "# rule: "+r.String()+"\n") {
			b.change.Fields = append(b.change.Fields, resource.Field{Name: "rule", New: new(r.String()), Note: r.Cause})
		}
	}
	for line := range strings.Lines(h.text(rulesPath)) {
		if old, ok := strings.CutPrefix(strings.TrimSpace(line), "# rule: "); ok && !slices.Contains(now, old) {
			b.change.Fields = append(b.change.Fields, resource.Removed("rule", old))
		}
	}
	if e, listed := h.listed[b.address]; listed && e.Loaded != h.loaded {
		b.change.Reason = "the rules in the kernel are not those that were loaded"
	}
	return []bundle{b}
}

func ruleset(rules []resource.HostRule) string {
	var out strings.Builder
	out.WriteString("# Written by orca. An apply undoes any change.\n")
	lines := map[string][]string{}
	for _, r := range rules {
		fmt.Fprintf(&out, "# rule: %s\n", r)
		lines[r.Direction] = append(lines[r.Direction], statement(r, false))
		if r.Direction == "in" {
			lines["published"] = append(lines["published"], "ct status dnat "+statement(r, true))
		}
	}
	fmt.Fprintf(&out, "%s\ntable inet orca {\n", dropTable)
	const neighbours = "icmpv6 type { nd-router-solicit, nd-router-advert, nd-neighbor-solicit, nd-neighbor-advert } accept"
	for _, chain := range []struct {
		hook  string
		lines []string
	}{
		{"input", append([]string{`iifname "lo" accept`, neighbours}, lines["in"]...)},
		{"forward", slices.Concat(lines["published"], []string{`iifname != "docker0" iifname != "br-*" accept`}, lines["forward"])},
		// The controller's proxy and our probes reach containers over Docker's bridges.
		{"output", append([]string{
			`oifname "lo" accept`, `oifname "docker0" accept`, `oifname "br-*" accept`, neighbours,
		}, lines["out"]...)},
	} {
		fmt.Fprintf(&out, "\tchain %s {\n", chain.hook)
		fmt.Fprintf(&out, "\t\ttype filter hook %s priority -10; policy accept;\n", chain.hook)
		fmt.Fprint(&out, "\t\tct direction reply accept\n")
		for _, line := range chain.lines {
			fmt.Fprintf(&out, "\t\t%s\n", line)
		}
		out.WriteString("\t}\n")
	}
	return out.String() + "}\n"
}

// statement returns a rule in the language of nft. With original, its
// destination is the one before Docker rewrote it.
func statement(r resource.HostRule, original bool) string {
	family := func(p netip.Prefix) string { return map[bool]string{true: "ip", false: "ip6"}[p.Addr().Is4()] }
	destination, port := "", "th dport"
	if original {
		destination, port = "ct original ", "ct original proto-dst"
	}
	var words []string
	if r.Source.IsValid() {
		words = append(words, family(r.Source), "saddr", r.Source.String())
	}
	if r.Destination.IsValid() {
		words = append(words, destination+family(r.Destination), "daddr", r.Destination.String())
	}
	if r.Protocol == "icmp" {
		words = append(words, "meta l4proto { icmp, ipv6-icmp }")
	} else if r.Protocol != "" {
		words = append(words, "meta l4proto", r.Protocol)
	}
	if r.To != 0 {
		words = append(words, port, r.Ports())
	}
	verdict := map[string]string{"allow": "accept", "deny": "drop", "reject": "reject"}[r.Action]
	if verdict == "reject" && r.Protocol == "tcp" {
		verdict += " with tcp reset"
	}
	return strings.Join(append(words, verdict), " ")
}

// loadRules replaces the table in one transaction.
func loadRules(ctx context.Context, w *writer) error {
	return w.commands(ctx,
		[]string{"nft", "-f", rulesPath},
		[]string{"systemctl", "daemon-reload"},
		[]string{"systemctl", "enable", path.Base(rulesUnitPath)},
	)
}

func (w *writer) unloadRules(ctx context.Context) error {
	if w.files[rulesUnitPath] != nil {
		if err := w.commands(ctx, []string{"systemctl", "disable", path.Base(rulesUnitPath)}); err != nil {
			return err
		}
	}
	return w.commands(ctx, []string{"nft", dropTable})
}

func loadedRules(ctx context.Context, conn *remote.Conn) (string, error) {
	table, err := conn.Run(ctx, "nft", "--stateless", "list", "table", "inet", "orca")
	if err != nil {
		return "", err
	}
	return resource.Digest(table), nil
}

// hasNoTable reports whether loadedRules has failed for want of the table, or of nft itself.
func hasNoTable(err error) bool {
	exit, ran := errors.AsType[*remote.ExitError](err)
	return ran && (strings.Contains(exit.Stderr, "No such file") || strings.Contains(exit.Stderr, "not found"))
}
