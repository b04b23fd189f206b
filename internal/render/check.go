package render

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/diag"
)

// holdDependents holds whatever depends on a held service or job, or forwards to one.
func (r *renderer) holdDependents() {
	dependents := map[string][]*service{}
	var held []*service
	for _, s := range r.ordered {
		for _, name := range s.DependsOn {
			dependents[name] = append(dependents[name], s)
		}
		if s.behind != nil {
			dependents[s.behind.Name] = append(dependents[s.behind.Name], s)
		}
		if s.Held != "" {
			held = append(held, s)
		}
	}
	for _, j := range r.orderedJobs {
		for _, name := range slices.Concat(j.DependsOn, j.rest.After, []string{j.rest.From, j.rest.VolumeFrom}) {
			dependents[name] = append(dependents[name], j.service)
		}
		for _, name := range j.rest.Before {
			dependents[j.Name] = append(dependents[j.Name], r.services[name])
		}
		if j.Held != "" {
			held = append(held, j.service)
		}
	}
	for ; len(held) > 0; held = held[1:] {
		for _, s := range dependents[held[0].Name] {
			if s.Held == "" {
				s.Held = fmt.Sprintf("it depends on %s, which is held", held[0].Name)
				held = append(held, s)
			}
		}
	}
}

// checkServices checks the services against each other and against their VMs.
// The controller itself accepts nearly all that is refused here.
func (r *renderer) checkServices() {
	r.checkDependencies()
	r.checkClaims()
	r.checkRoutes()
	r.checkHostPorts()
	r.checkReplicaNames()
	for _, s := range r.ordered {
		if s.behind == nil {
			r.checkControllerLimits(s)
			r.checkCanary(s)
		}
		r.checkCertificate(s)
	}
}

func (r *renderer) checkDependencies() {
	done, onPath := map[*service]bool{}, map[*service]bool{}
	var path []string
	var visit func(s *service)
	visit = func(s *service) {
		if done[s] {
			return
		}
		onPath[s], path = true, append(path, s.Name)
		for i, name := range s.DependsOn {
			at := s.node.ItemAt(i, "depends_on")
			switch target, no := r.serviceNamed(name); {
			case no != nil && r.jobs[name] != nil:
				r.errorf(at, "depends_on takes services, and %s is a job", name).Fix("Give that job before = [%q].", s.Name)
			case no != nil:
				r.refuse(at, fmt.Sprintf("depends_on %q", name), no)
			case onPath[target]:
				r.errorf(at, "depends_on forms a cycle: %s -> %s", strings.Join(path[slices.Index(path, name):], " -> "), name).
					Fix("Remove one of these. Services can refer to each other without depending on each other.")
			default:
				visit(target)
			}
		}
		done[s], onPath[s], path = true, false, path[:len(path)-1]
	}
	for _, s := range r.ordered {
		visit(s)
	}
}

// A use is a place where a service takes something that only one can have.
type use struct {
	*service
	at diag.Pos
}

func (r *renderer) checkClaims() {
	claims := map[string]use{}
	aliases := map[[3]string]use{}
	for _, s := range r.ordered {
		for i, claim := range s.in.Claims {
			at := s.node.ItemAt(i, "claims")
			if other, taken := claims[claim]; taken && other.service != s {
				r.errorf(at, "%s and %s (%s) both claim %q", s.Name, other.Name, other.at, claim).
					Fix("Only one may run in an environment. Exclude the other.")
			}
			claims[claim] = use{s, at}
		}
		for _, alias := range s.Aliases {
			key, at := [3]string{s.machine, s.Network, alias}, s.node.At("aliases")
			if other, taken := aliases[key]; taken && other.service != s {
				r.warnf(at, "%s and %s (%s) both answer to %q on network %s", s.Name, other.Name, other.at, alias, s.Network).
					Fix("A caller would get either. Remove the alias from one.")
			}
			aliases[key] = use{s, at}
		}
	}
}

func (r *renderer) checkRoutes() {
	hosts, routes := map[string]use{}, map[[2]string]use{}
	for _, s := range r.ordered {
		patterns := s.Routes
		if len(patterns) == 0 {
			patterns = []string{"/*"}
		}
		fits := r.spend(s.node.At("routes"), len(patterns)*len(s.Hostnames()), valueCost)
		if !fits {
			return
		}
		for i, domain := range s.Hostnames() {
			at := s.domainAt(i)
			if other, taken := hosts[domain]; taken && other.machine != s.machine {
				r.errorf(at, "%s is served by %s here and by %s at %s", domain, s.machine, other.machine, other.at).
					Fix("A domain leads to one VM, and no VM passes requests on to another. Use two domains, or one VM.")
				continue
			}
			hosts[domain] = use{s, at}
			for _, pattern := range patterns {
				key := [2]string{domain, pattern}
				if other, taken := routes[key]; taken && other.at != at {
					r.errorf(at, "%s%s is already served by %s (%s)", domain, strings.TrimSuffix(pattern, "/*"), other.Name, other.at).
						Fix("Give each service its own domain, or its own routes.")
				}
				routes[key] = use{s, at}
			}
		}
		if v := r.vms[s.machine]; len(s.Routes) > 1 && (r.env.Local || v != nil && v.Master) {
			r.warnf(s.node.ItemAt(1, "routes"), "the master's proxy uses only the first route").
				Fix("Use one pattern that covers all of them.")
		}
	}
}

func (r *renderer) checkHostPorts() {
	type key struct {
		machine, protocol string
		port              int
	}
	type holder struct {
		binding
		name string
	}
	taken := map[key][]holder{}
	if r.master != nil {
		api := binding{host: r.env.Controller.Port, protocol: "tcp", at: r.master.node.At("role")}
		taken[key{r.master.Name, "tcp", api.host}] = []holder{{api, "the controller"}}
	}
	for _, v := range r.vms {
		sshd := binding{host: 22, protocol: "tcp", at: v.node.Pos}
		if r.env.SSH != nil {
			sshd.host = r.env.SSH.Port
		}
		taken[key{v.Name, "tcp", sshd.host}] = []holder{{sshd, "the VM's SSH server"}}
	}
	for _, s := range r.ordered {
		for _, b := range s.bindings {
			hint := "Choose another number."
			if b.derived {
				hint = fmt.Sprintf("This line publishes port %d of %s. "+
					"Give it another number, with private_port or public_ports in %s.", b.container, s.Name, s.node.Pos.File)
			}
			if b.protocol == "tcp" && (b.host == 80 || b.host == 443) {
				r.errorf(b.at, "host port %d belongs to the controller's proxy", b.host).Fix("%s To serve HTTP, set domain.", hint)
			}
			k := key{s.machine, b.protocol, b.host}
			if i := slices.IndexFunc(taken[k], func(other holder) bool { return other.covers(b.ip) || b.covers(other.ip) }); i >= 0 {
				first := taken[k][i]
				r.errorf(b.at, "host port %d/%s is taken by both %s and %s (%s)", b.host, b.protocol, s.Name, first.name, first.at).
					Fix("%s", hint)
				continue
			}
			taken[k] = append(taken[k], holder{b, s.Name})
			behindFirewall := r.env.Cloud != nil && r.vms[s.machine] != nil
			onEveryAddress := !b.derived && !b.ip.IsValid()
			if onEveryAddress && !behindFirewall && !r.env.Local {
				r.warnf(b.at, "host port %d is open on every address of %s, whose firewall is not managed here", b.host, s.machine).
					Fix(`Docker's published ports bypass ufw. Name an address, as in extra_ports = ["10.0.1.30:%d:%d"].`,
						b.host, b.container)
			}
		}
	}
}

var replicaName = regexp.MustCompile(`^(.+)-(0|[1-9]\d{0,9})$`)

// checkReplicaNames reports a service that is named as the controller names a replica of another.
func (r *renderer) checkReplicaNames() {
	for _, s := range r.ordered {
		m := replicaName.FindStringSubmatch(s.Name)
		if m == nil {
			continue
		}
		index, _ := strconv.Atoi(m[2])
		clash := func(what string, other *service, at diag.Pos) {
			if other.machine == s.machine && index < other.Count() {
				r.errorf(s.node.At("name"), "%s and a %s of %s (%s) would both be the container orca-%[1]s", s.Name, what, other.Name, at).
					Fix("Each would replace the other, and take its volume. Rename one of the two.")
			}
		}
		if other := r.services[m[1]]; other != nil && other.Count() > 1 {
			clash("replica", other, other.node.At("replicas"))
		}
		stem, isCanary := strings.CutSuffix(m[1], "-canary")
		if other := r.services[stem]; isCanary && other != nil && r.getsCanary(other) {
			clash("canary", other, other.node.At("deploy", "strategy"))
		}
	}
}

// checkControllerLimits reports what the controller accepts and then cannot do.
func (r *renderer) checkControllerLimits(s *service) {
	onAgent := r.onAgent(s)
	if at := s.node.At("replicas"); s.Count() > 1 {
		switch {
		case len(s.in.Claims) > 0:
			r.errorf(at, "%s claims %q (%s), so it cannot have %d replicas", s.Name, s.in.Claims[0], s.node.At("claims"), s.Count()).
				Fix("Keep replicas at 1.")
		case onAgent:
			r.errorf(at, "%s is an agent, which runs one container whatever replicas says", s.machine).
				Fix("Keep replicas at 1, or move %s to the master.", s.Name)
		case len(s.bindings) > 0:
			r.errorf(at, "%d replicas cannot share host port %d (%s)", s.Count(), s.bindings[0].host, s.bindings[0].at).
				Fix("Keep replicas at 1, or reach %s only from its own VM or through a domain.", s.Name)
		}
	}
	if !onAgent {
		return
	}
	if s.Build != nil {
		r.errorf(s.node.At("build"), "%s is an agent, and images are built only on the master", s.machine).
			Fix("Build the image in CI and name it in image.")
	}
	for _, key := range []string{"health", "liveness"} {
		if s.node.Has(key) {
			r.warnf(s.node.At(key), "%s is an agent, which ignores the %s probe", s.machine, key).
				Fix("Nothing would restart the container when it fails. " +
					"Put a HEALTHCHECK in the image, and use readiness for orca's own gate.")
		}
	}
}

func (r *renderer) onAgent(s *service) bool {
	return r.vms[s.machine] != nil && !r.vms[s.machine].Master
}

func (r *renderer) getsCanary(s *service) bool {
	return s.Deploy != nil && s.Deploy.Strategy == "canary" && !r.onAgent(s) && len(s.bindings) == 0
}

func (r *renderer) checkCanary(s *service) {
	if s.Deploy == nil || s.Deploy.Strategy != "canary" {
		return
	}
	switch at := s.node.At("deploy", "strategy"); {
	case r.onAgent(s):
		r.notef(at, "%s is an agent, which starts no canary", s.machine).Fix("The container is replaced as with rolling.")
	case s.Volume != nil:
		r.errorf(at, "a canary would serve from an empty volume of its own, and not from that of %s (%s)", s.Name, s.node.At("volume")).
			Fix("Remove the strategy.")
	case len(s.bindings) > 0:
		r.notef(at, "a canary cannot share host port %d (%s)", s.bindings[0].host, s.bindings[0].at).
			Fix("The container is replaced as with rolling.")
	}
}

func (r *renderer) checkCertificate(s *service) {
	switch {
	case s.TLSCert == "" && s.TLSKey == "":
	case s.TLSCert == "" || s.TLSKey == "":
		r.notef(s.node.Pos, "tls_cert and tls_key count only together").Fix("Set both. As it is, the certificate comes from the CA.")
	case r.onAgent(s):
		r.notef(s.node.At("tls_cert"), "%s is an agent, which loads no tls_cert", s.machine).
			Fix("Serve the domain from the master. As it is, the certificate comes from the CA.")
	}
}
