package render

import (
	"cmp"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

const (
	clusterTemplate = "cluster.toml.tmpl"
	defaultAPIPort  = 6880
)

// renderClusterConfig renders the controller's own configuration, and lets the
// agents reach the port that it names.
func (r *renderer) renderClusterConfig() {
	r.env.Controller.Port = defaultAPIPort
	if r.tree.Has(clusterTemplate) {
		in := scope{secrets: true, publicIPs: true, services: true}
		if r.master != nil {
			in.vm = r.master.Name
		}
		text, failed, ok := r.expandTemplate(clusterTemplate, diag.Start(clusterTemplate), new(tomlSyntax), in)
		var problems diag.List
		if config := tree.Parse(clusterTemplate, []byte(text.String()), &problems); ok && config != nil {
			r.checkClusterConfig(config, &problems)
			r.env.Controller.ACMEContact = acmeEmailIn(config, text)
		}
		r.adopt(slices.DeleteFunc(problems, func(p *diag.Problem) bool { return failed[p.Line] }))
		r.env.ClusterConfig = text
	}
	for _, agent := range r.sortedVMs() {
		if r.master != nil && !agent.Master {
			r.master.open("tcp", r.env.Controller.Port, only(agent.PrivateIP), agent.node.At("role"), nil, nil)
			r.checkAgentLink(agent)
		}
	}
}

func (r *renderer) checkAgentLink(agent *vm) {
	from, to, port := agent.PrivateIP, r.master.PrivateIP, r.env.Controller.Port
	outbound := resource.Blocker(agent.HostRules, "out", from, to, port)
	inbound := resource.Blocker(r.master.HostRules, "in", from, to, port)
	if rule := cmp.Or(outbound, inbound); rule != nil {
		r.errorf(r.ruleAt[rule.Cause], "this rule would cut the agent on %s off from the master", agent.Name).
			Fix("Leave port %d out of it, or narrow its addresses.", port)
	}
}

func (r *renderer) checkClusterConfig(config *tree.Node, problems *diag.List) {
	if n := config.Get("reconcile", "config_dir"); n != nil {
		problems.Errorf(n.Pos, "with [reconcile] config_dir, the controller removes every service that orca sends").
			Fix("Remove config_dir.")
	}
	if n := config.Get("secrets", "encrypted_file"); n != nil {
		problems.Errorf(n.Pos,
			"with [secrets] encrypted_file, the controller commits and pushes at each secret and receipt that orca writes").
			Fix("Remove encrypted_file.")
	}
	if n := config.Get("api_tokens"); n != nil && r.env.Installs() {
		problems.Errorf(n.Pos, "with api_tokens, the controller ignores the token that orca gives it and its agents").
			Fix("Write each as a [[token]] table, with a name and a value.")
	}
	if n := config.Get("cluster", "api_bind"); n != nil && r.master != nil && len(r.vms) > 1 &&
		!slices.ContainsFunc(n.Items, func(ip *tree.Node) bool {
			return slices.Contains([]string{"0.0.0.0", "::", r.master.PrivateIP.String()}, ip.Text)
		}) {
		problems.Errorf(n.Pos, "the agents could not reach a controller that does not listen on %s", r.master.PrivateIP).
			Fix(`Add "${vm.self.private_ip}".`)
	}
	if n := config.Get("cluster", "api_port"); n != nil {
		port, ok := parsePort(n.Text)
		if !ok || n.Kind != tree.Integer {
			problems.Errorf(n.Pos, "api_port is not a port").Fix("Give a number from 1 to 65535, without quotes.")
		}
		r.env.Controller.Port = port
	}
	if name := config.Get("cluster", "name"); !r.env.Local && (name == nil || name.Text != r.env.Cluster) {
		problems.Warnf(config.At("cluster", "name"), "the controller would not be named %q, so apply would refuse it", r.env.Cluster).
			Fix(`Set name = "${env.cluster}" under [cluster].`)
	}
}

// acmeEmailIn returns the acme_email of a configuration that was parsed with its holes spelt out.
func acmeEmailIn(config *tree.Node, text resource.Text) resource.Text {
	n := config.Get("cluster", "acme_email")
	if n == nil {
		return ""
	}
	contact := n.Text
	for _, h := range text.Holes() {
		contact = strings.ReplaceAll(contact, h.String(), string(h.Text()))
	}
	return resource.Text(contact)
}
