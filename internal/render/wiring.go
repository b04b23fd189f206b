package render

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// The controller's networks end at each VM, and its master does not pass
// requests on to agents. So for one service to reach another across VMs, three
// things have to agree: the address that the caller is given, a port published
// on the target's VM, and a firewall rule. And for the internet to reach a VM
// with no public address, something on a public one has to forward. All of it
// is derived here from references, domains and public_ports, and so cannot
// disagree with itself.

// defaultIngressImage is socat, as the entrypoint of a small image.
const defaultIngressImage = "alpine/socat:1.8.0.3"

// forwarderMemory is room for socat's process for each of 1,000 connections.
const forwarderMemory = "512Mi"

// binding returns the one binding that a port of the container can have, or nil.
func (s *service) binding(container int, protocol string) *binding {
	for i, b := range s.bindings {
		if b.container == container && b.protocol == protocol {
			return &s.bindings[i]
		}
	}
	return nil
}

// needsOwnBinding reports whether b is for the port that the controller's proxy
// or probes reach over 127.0.0.1. An entry of extra_ports would displace that
// binding, while host_port only fixes its number.
func (s *service) needsOwnBinding(b binding) bool {
	return b.container == int(s.Port) && b.protocol == "tcp" &&
		(len(s.Hostnames()) > 0 || s.Health != "" || s.Readiness != nil || s.Liveness != nil)
}

// publish makes a port of the container reachable on the VM's private address,
// under the number b.host unless it is there already. It returns the number.
func (s *service) publish(on *vm, b binding) (int, *refusal) {
	if existing := s.binding(b.container, b.protocol); existing != nil {
		if !existing.covers(on.PrivateIP) {
			summary := fmt.Sprintf("needs port %d of %s, which is published on %s only (%s)", b.container, s.Name, existing.ip, existing.at)
			return 0, &refusal{summary,
				"A port of a container has one binding. Remove that one, and it is published on the private address."}
		}
		return existing.host, nil
	}
	b.derived = true
	if s.needsOwnBinding(b) {
		s.HostPort = resource.Port(b.host)
	} else {
		b.ip = on.PrivateIP
		// Sorted, so that a new caller elsewhere cannot reorder the list, which
		// would restart the container.
		s.ExtraPorts = append(s.ExtraPorts, b.String())
		slices.Sort(s.ExtraPorts[len(s.in.ExtraPorts):])
	}
	s.bindings = append(s.bindings, b)
	return b.host, nil
}

// privateBinding returns the binding by which other VMs would reach a TCP port.
func (s *service) privateBinding(port int, at diag.Pos) binding {
	b := binding{host: port, container: port, protocol: "tcp", at: at}
	if port == int(s.Port) && s.in.PrivatePort != 0 {
		b.host = int(s.in.PrivatePort)
	}
	return b
}

// reach returns the host and port under which a scope reaches a port of target,
// and does the wiring that this takes. With port 0 it only returns the host.
func (r *renderer) reach(target *service, port int, at diag.Pos, in scope) (string, int, *refusal) {
	if in.service != nil {
		in.service.reaches = append(in.service.reaches, target.Name)
	}
	if from := in.service; r.env.Local || from != nil && from.machine == target.machine && from.Network == target.Network {
		target.calledAt = append(target.calledAt, port)
		return target.Name, port, nil
	}
	target.calledAcross = true
	there, no := r.vmNamed(target.machine)
	if no != nil {
		return "", 0, no
	}
	if port == 0 {
		return there.PrivateIP.String(), 0, nil
	}
	port, no = target.publish(there, target.privateBinding(port, at))
	if no != nil {
		return "", 0, no
	}
	if in.vm != target.machine && !in.tunnelled {
		here, no := r.vmNamed(in.vm)
		if no == nil {
			there.open("tcp", port, only(here.PrivateIP), at, target, in.service)
		} else if r.env.Cloud != nil {
			return "", 0, no
		}
	}
	return there.PrivateIP.String(), port, nil
}

// exposeServices opens the way from the internet to domains and public ports.
func (r *renderer) exposeServices() {
	for _, s := range r.ordered { // the forwarders added on the way are not visited
		public := r.readPublicPorts(s)
		r.checkProxyProtocol(s, public)
		home := r.vms[s.machine]
		if home == nil {
			if len(public) > 0 && !r.env.Local {
				_, no := r.vmNamed(s.machine)
				r.refuse(s.node.At("public_ports"), "public_ports", no)
			}
			continue
		}
		front := s
		if len(s.Hostnames()) > 0 && !home.PublicIP {
			front = r.takeOverDomains(s)
		}
		for _, b := range public {
			r.exposePort(s, home, b)
		}
		if front == nil || len(front.Hostnames()) == 0 {
			continue
		}
		if front != s {
			r.forward(front, home, s.privateBinding(int(s.Port), s.domainAt(0)), int(s.Port))
		}
		for _, port := range []int{80, 443} {
			r.vms[front.machine].open("tcp", port, anywhere(), s.domainAt(0), front, nil)
		}
	}
}

func (r *renderer) refuse(at diag.Pos, subject string, no *refusal) {
	if no.summary != "" {
		r.errorf(at, "%s %s", subject, no.summary).Fix("%s", no.hint)
	}
}

func (r *renderer) readPublicPorts(s *service) (public []binding) {
	for i, text := range s.in.PublicPorts {
		b, parts := parseBinding(string(text))
		b.at = s.node.ItemAt(i, "public_ports")
		if parts == 0 || parts == 3 {
			r.errorf(b.at, "%q is not a public port", text).
				Fix(`Write "25", "53/udp", or "2222:22" for port 22 of the container under the number 2222.`)
			continue
		}
		public = append(public, b)
	}
	return public
}

// exposePort makes one entry of public_ports reachable. A floating IP is
// translated to the private address, so that is where a port is bound.
func (r *renderer) exposePort(s *service, home *vm, b binding) {
	front, on := s, home
	if !home.PublicIP {
		suffix := fmt.Sprintf("-%d", b.host)
		if b.protocol != "tcp" {
			suffix += "-" + b.protocol
		}
		front = r.addForwarder(s, suffix, b.at, s.in.ProxyProtocol && b.protocol == "tcp")
		if front == nil {
			return
		}
		inner := b
		if b.protocol == "tcp" && b.container == int(s.Port) && s.in.PrivatePort != 0 {
			inner.host = int(s.in.PrivatePort)
		}
		r.forward(front, home, inner, b.host)
		on, b.container = r.vms[front.machine], b.host
	}
	switch host, no := front.publish(on, b); {
	case no != nil:
		r.refuse(b.at, "public_ports", no)
	case host != b.host:
		r.errorf(b.at, "port %d/%s of the container is already published as %d", b.container, b.protocol, host).
			Fix("The controller keeps one binding for each. Use one number.")
	}
	on.open(b.protocol, b.host, anywhere(), b.at, front, nil)
}

// takeOverDomains moves what the controller's proxy acts on to a new forwarder.
func (r *renderer) takeOverDomains(s *service) *service {
	f := r.addForwarder(s, "", s.domainAt(0), false)
	if f != nil {
		f.Port = s.Port
		f.Domain, f.Domains, f.Routes, f.StripPrefix = s.Domain, s.Domains, s.Routes, s.StripPrefix
		f.TLSCert, f.TLSKey = s.TLSCert, s.TLSKey
		s.Domain, s.Domains, s.Routes, s.StripPrefix, s.TLSCert, s.TLSKey = "", nil, nil, "", "", ""
	}
	return f
}

// domainForwarder returns the forwarder that has taken over the domains of s, or nil.
func (r *renderer) domainForwarder(s *service) *service {
	if f := r.services[s.Name+"-ingress"]; f != nil && f.behind == s {
		return f
	}
	return nil
}

// addForwarder adds a service on the ingress VM that stands in front of s. It
// does not depend on s: it connects anew for each client, so it need not restart
// when s does.
func (r *renderer) addForwarder(s *service, suffix string, at diag.Pos, announces bool) *service {
	if r.settings.Env.Ingress == "" {
		r.errorf(at, "the internet cannot reach %s: %s has no public address", s.Name, s.machine).
			Fix("Name a public VM as ingress under [env] in %s, or set public_ip = true in %s.",
				tree.OverlayFile(r.env.Name), r.vms[s.machine].file)
		return nil
	}
	ingress := r.vms[r.placed(r.settings.Env.Ingress)]
	if ingress == nil || !ingress.PublicIP {
		return nil // reported with the key
	}
	f := &service{node: s.node, machine: ingress.Name, behind: s}
	f.Name, f.Behind, f.Cause = s.Name+"-ingress"+suffix, s.Name, at.String()
	f.Image = cmp.Or(r.settings.Env.IngressImage, defaultIngressImage)
	imageAt := r.overlay.At("env", "ingress_image")
	if announces {
		f.Image, f.announces, imageAt = cmp.Or(r.settings.Env.HAProxyImage, defaultHAProxyImage), true, r.overlay.At("env", "haproxy_image")
	}
	f.Placement, f.Resources = &resource.Placement{Node: ingress.Name}, &resource.Resources{Memory: forwarderMemory}
	f.Network, f.Aliases, f.RestartPolicy = ingress.Name, []string{f.Name}, "unless-stopped"
	if other := r.services[f.Name]; other != nil {
		r.errorf(at, "this needs a forwarder named %s, and there is already such a service (%s)", f.Name, other.node.At("name")).
			Fix("Rename that service, or remove the repeated entry.")
		return nil
	}
	r.settleImage(f, imageAt)
	r.addService(f)
	return f
}

// forward makes f pass on what it gets on a port to the binding on home.
func (r *renderer) forward(f *service, home *vm, to binding, listen int) {
	port, no := f.behind.publish(home, to)
	if no != nil {
		r.refuse(to.at, "the forwarder", no)
		return
	}
	home.open(to.protocol, port, only(r.vms[f.machine].PrivateIP), to.at, f.behind, nil)
	if f.announces {
		f.Cmd, f.Resources.Memory = haproxy(listen, netip.AddrPortFrom(home.PrivateIP, uint16(port))), haproxyMemory
		return
	}
	protocol := strings.ToUpper(to.protocol)
	from := resource.Text(fmt.Sprintf("%s-LISTEN:%d,fork,reuseaddr", protocol, listen))
	target := resource.Text(fmt.Sprintf("%s:%s:%d", protocol, home.PrivateIP, port))
	f.Former = &resource.Former{Cmd: []resource.Text{from, target}, Memory: "32Mi"}
	// socat's own backlog is 5, and its buffer cuts a datagram at 8,192 bytes.
	f.Cmd = []resource.Text{from + ",backlog=4096", target}
	if to.protocol == "udp" {
		const silence = "-T30" // UDP never closes, so end each client's process when it falls silent
		f.Cmd, f.Former.Cmd = []resource.Text{silence, "-b65536", from, target}, []resource.Text{silence, from, target}
	}
}
