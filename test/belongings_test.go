package test

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/openstack"
)

// A scene is what the simulators have at one moment. It works out what reaches
// what as a packet would, from the live objects alone, and so shares no mistake
// with the wiring that orca derives from the tree.
type scene struct {
	servers    map[string]openstack.Server     // those that run, by VM
	rules      map[string][]doc                // by VM
	containers map[string]controller.Container // those that run, by service
	records    map[string]serviceRecord        // of those services
	addresses  map[string][]string             // the A records of their domains
}

// A serviceRecord is what the controller has stored of a service.
type serviceRecord struct {
	Port       int
	HostPort   int      `json:"host_port"`
	ExtraPorts []string `json:"extra_ports"`
	Cmd        []string
	text       string
}

func (w *world) look() scene {
	w.t.Helper()
	s := scene{
		servers: map[string]openstack.Server{}, rules: map[string][]doc{}, containers: map[string]controller.Container{},
		records: map[string]serviceRecord{}, addresses: map[string][]string{},
	}
	p := w.project()
	ports, groups := p.list("ports"), p.list("security-groups")
	for _, server := range w.Cloud.Servers() {
		if server.Status == "ACTIVE" {
			vm := strings.TrimPrefix(server.Name, w.env.Cluster+"-")
			s.servers[vm], s.rules[vm] = server, rulesOf(server, ports, groups)
		}
	}
	for _, c := range w.controller.Containers() {
		stored, found := w.controller.Record(c.Service)
		if !found || c.State != controller.Running {
			continue
		}
		record := serviceRecord{text: string(stored)}
		w.check(json.Unmarshal(stored, &record))
		s.containers[c.Service], s.records[c.Service] = c, record
		for _, domain := range c.Domains {
			s.addresses[domain] = w.DNS.Lookup(domain, "A")
		}
	}
	return s
}

func rulesOf(server openstack.Server, ports, groups []doc) (rules []doc) {
	for _, port := range ports {
		for _, group := range groups {
			if port.text("device_id") == server.ID && slices.Contains(port["security_groups"].([]any), group["id"]) {
				for _, rule := range group["security_group_rules"].([]any) {
					rules = append(rules, rule.(map[string]any))
				}
			}
		}
	}
	return rules
}

// stranger is an address on the internet that no rule names.
const stranger = "192.0.2.200"

// admits reports whether a VM's firewall lets an address in at a TCP port.
func (s scene) admits(vm, from string, port int) bool {
	return slices.ContainsFunc(s.rules[vm], func(rule doc) bool {
		low, _ := rule["port_range_min"].(float64)
		high, _ := rule["port_range_max"].(float64)
		source, err := netip.ParsePrefix(rule.text("remote_ip_prefix"))
		covers := err != nil || source.Contains(netip.MustParseAddr(from)) // a rule with no source is for everyone
		return rule.text("direction") == "ingress" && covers && int(low) <= port && port <= int(high)
	})
}

// published returns the ports at which a service listens on its VM's private address.
func (s scene) published(service string) (ports []int) {
	record := s.records[service]
	if record.HostPort != 0 {
		ports = append(ports, record.HostPort)
	}
	for _, binding := range record.ExtraPorts {
		parts := strings.Split(binding, ":")
		if len(parts) == 3 && parts[0] == s.servers[s.containers[service].Node].PrivateIP {
			port, _ := strconv.Atoi(parts[1])
			ports = append(ports, port)
		}
	}
	return ports
}

// answers returns the service that a caller reaches at host:port, or "".
func (s scene) answers(caller, host string, port int) string {
	from := s.containers[caller].Node
	for name, c := range s.containers {
		if name == host && c.Node == from && s.records[name].Port == port {
			return name
		}
		open := c.Node == from || s.admits(c.Node, s.servers[from].PrivateIP, port)
		if open && s.servers[c.Node].PrivateIP == host && slices.Contains(s.published(name), port) {
			return name
		}
	}
	return ""
}

var hostAndPort = regexp.MustCompile(`([a-z0-9.-]+):(\d+)`)

// calls returns the services that answer at the addresses in a service's env and command.
func (s scene) calls(service string) (callees []string) {
	for _, match := range hostAndPort.FindAllStringSubmatch(fmt.Sprint(s.records[service].Cmd, s.containers[service].Env["PEER"]), -1) {
		port, _ := strconv.Atoi(match[2])
		if callee := s.answers(service, match[1], port); callee != "" {
			callees = append(callees, callee)
		}
	}
	return callees
}

// entrances returns the domains and ports by which the internet reaches a service on its own VM.
func (s scene) entrances(service string) (all []string) {
	c := s.containers[service]
	public := s.servers[c.Node].FloatingIP
	for _, domain := range c.Domains {
		if slices.Equal(s.addresses[domain], []string{public}) && s.admits(c.Node, stranger, 443) {
			all = append(all, "domain "+domain)
		}
	}
	for _, port := range s.published(service) {
		if public != "" && s.admits(c.Node, stranger, port) {
			all = append(all, fmt.Sprint("public port ", port))
		}
	}
	return all
}

// belongings lists what works for a service: its container and server, whom it can
// call at the address in PEER, and the ways to it, also through its forwarders.
func (s scene) belongings(service string) []string {
	c, runs := s.containers[service]
	server, up := s.servers[c.Node]
	if !runs || !up {
		return nil
	}
	all := append(s.entrances(service), "a container", "server "+server.ID)
	for _, callee := range s.calls(service) {
		all = append(all, "a way to "+callee)
	}
	for name := range s.containers {
		if strings.HasPrefix(name, service+"-ingress") && slices.Contains(s.calls(name), service) {
			all = append(all, s.entrances(name)...)
		}
	}
	slices.Sort(all)
	return all
}

// lost returns what a service had before and has no more.
func (s scene) lost(before scene, service string) []string {
	now := s.belongings(service)
	return slices.DeleteFunc(before.belongings(service), func(thing string) bool { return slices.Contains(now, thing) })
}

// keeps checks that a service has the things named, and that it loses nothing while do runs.
func (w *world) keeps(service string, things []string, do func()) {
	w.t.Helper()
	before := w.look()
	for _, thing := range things {
		if had := before.belongings(service); !slices.Contains(had, thing) {
			w.t.Fatalf("%s does not have %q to begin with, but %q", service, thing, had)
		}
	}
	do()
	if lost := w.look().lost(before, service); len(lost) > 0 {
		w.t.Fatalf("%s has lost %q", service, lost)
	}
}
