package controller

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
)

// The plan takes nothing from a service that stays as it is. What such a service
// uses is read off the spec that it was last sent: the addresses, ports and names
// in its text. That is in the ledger, or else it is taken to be the tree's.

// stays reports whether the run leaves a service of ours alone, although it may not match the tree.
func (p *Provider) stays(name string) bool {
	s, at := p.run.Env.Service(name), address(name)
	compared := s != nil && s.Held == "" && p.run.Options.Covers(at) && !p.run.Facts.Withheld(at)
	return p.services[name] != nil && !compared && !p.prunes(name)
}

// Complete fetches the last spec of each service that may differ from the tree.
func (p *Provider) Complete(ctx context.Context) {
	p.withholdUncomparable()
	p.secrets = p.wantedSecrets()
	p.previous = map[string]*resource.Revision{}
	var leftovers []resource.Leftover
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(8)
	p.keysOf = p.keysByService()
	for _, name := range p.store.ours() {
		r, _ := p.store.receipt(name)
		if p.stays(name) {
			leftovers = append(leftovers, resource.Leftover{Name: name, VM: p.services[name].Node, HasData: r.data != noData})
		}
		if p.isAsInTree(name, r, p.keysOf[name]) {
			continue
		}
		reads.Go(func() error {
			revision, err := p.cfg.Revisions.Revision(ctx, r.spec)
			mu.Lock()
			defer mu.Unlock()
			p.previous[name] = revision
			return err
		})
	}
	reads.Go(func() error { return p.recall(ctx) })
	p.ledgerErr = reads.Wait()
	p.run.Facts.SetLeftovers(leftovers)
}

// recall fetches the last healthy spec of each service that has no receipt, and data to guard.
func (p *Provider) recall(ctx context.Context) error {
	p.unreceipted = map[string]*resource.Revision{}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		if _, ours := p.store.receipt(s.Name); ours || len(s.InitOnly)+len(s.Mounts) == 0 {
			continue
		}
		hash, err := p.cfg.Revisions.LastHealthy(ctx, s.Name)
		if hash != "" {
			p.unreceipted[s.Name], err = p.cfg.Revisions.Revision(ctx, hash)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lastSent returns a service as the ledger has it, or nil if that is the tree's or not known.
func (p *Provider) lastSent(name string) *resource.Service {
	if revision := cmp.Or(p.previous[name], p.unreceipted[name]); revision != nil {
		return &revision.Desired
	}
	return nil
}

// withholdUncomparable withholds the services whose files lie on a VM that does not answer.
func (p *Provider) withholdUncomparable() {
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		if len(s.Files) > 0 && s.Held == "" && p.run.Facts.Missed(s.Node()).State == resource.Unreadable {
			p.run.Facts.Withhold(address(s.Name), s.Node())
		}
	}
}

// keysByService returns, for each service, the key under which it has each secret.
func (p *Provider) keysByService() map[string]map[string]string {
	keys := map[string]map[string]string{}
	for key, services := range p.users {
		for _, name := range services {
			if keys[name] == nil {
				keys[name] = map[string]string{}
			}
			keys[name][secretOf(key)] = key
		}
	}
	return keys
}

// isAsInTree reports whether a receipt stands for the tree's spec. The secrets of a
// service that the run leaves out are not known, so there its own keys are used.
func (p *Provider) isAsInTree(name string, r receipt, keys map[string]string) bool {
	s := p.run.Env.Service(name)
	if s == nil {
		return false
	}
	known := *s
	if !p.selects(name) {
		known.Spec = withKeys(s.Spec, keys)
	}
	spec, _ := p.toSend(&known)
	return hashesOf(&spec).spec == r.spec
}

// withKeys returns a spec that refers to each secret by the given key.
func withKeys(spec resource.Spec, keys map[string]string) resource.Spec {
	return fill.Spec(spec, func(h resource.Hole) string {
		if h.Secret == "" {
			return string(h.Text())
		}
		return reference(keys[h.Secret])
	})
}

// running returns a service as it was last sent, as far as that is known, or nil.
func (p *Provider) running(name string) *resource.Service {
	if previous := p.previous[name]; previous != nil {
		return &previous.Desired
	}
	return p.run.Env.Service(name)
}

// claim returns what a service uses while it stays as it is.
func (p *Provider) claim(name string) resource.Claim {
	status := p.services[name]
	vm := p.vmOf(status.Node)
	uses := []resource.Asset{resource.WiringOf(name), resource.ServerOf(vm)}
	for _, domain := range status.Domains {
		uses = append(uses, resource.RecordOf(strings.ToLower(domain)), resource.PortOf(vm, "tcp", 80), resource.PortOf(vm, "tcp", 443))
	}
	for _, dependency := range status.DependsOn {
		uses = append(uses, resource.NameOf(dependency))
	}
	s := p.running(name)
	if s == nil {
		// With nothing known of it, it may be reached by any rule of its VM.
		return resource.Claim{By: address(name), Uses: append(uses, resource.PortOf(vm, "", 0))}
	}
	for _, mount := range s.Mounts {
		source, _, _ := strings.Cut(mount, ":")
		uses = append(uses, resource.FileOf(vm, source))
	}
	if s.HasOwnCertificate() {
		uses = append(uses, resource.FileOf(vm, s.TLSCert), resource.FileOf(vm, s.TLSKey))
	}
	return resource.Claim{By: address(name), Uses: slices.Concat(uses, published(s), p.called(s))}
}

// vmOf returns the name of the VM that a pin means, which is the pin unless that is an alias.
func (p *Provider) vmOf(pin string) string {
	for _, vm := range p.run.Env.VMs {
		if p.cluster.sameNode(pin, vm.Name) {
			return vm.Name
		}
	}
	return pin
}

// published returns the ports that a service has: its own, and those on its VM.
func published(s *resource.Service) (ports []resource.Asset) {
	if s.Port != 0 {
		ports = append(ports, resource.ListenerOf(s.Name, int(s.Port)))
	}
	for _, port := range s.Published() {
		digits, protocol, _ := strings.Cut(port, "/")
		number, _ := strconv.Atoi(digits)
		ports = append(ports, resource.PortOf(s.Node(), protocol, number))
	}
	return ports
}

// called returns the private addresses, the ports on VMs and the services that a service names.
func (p *Provider) called(s *resource.Service) (assets []resource.Asset) {
	for _, entry := range s.ExtraPorts {
		if ip, err := netip.ParseAddr(strings.Split(entry, ":")[0]); err == nil {
			assets = append(assets, resource.PrivateIPOf(ip))
		}
	}
	return append(assets, p.run.Env.Called(s.Texts(), func(name string) bool { return p.services[name] != nil })...)
}

// declareEdges tells the plan what the services use, and what their changes take away.
func (p *Provider) declareEdges(d *resource.Diff) {
	changing := map[resource.Address]bool{}
	for _, c := range d.Changes {
		changing[c.Address] = c.Action != resource.Restart
	}
	for _, name := range p.store.ours() {
		if p.stays(name) || p.services[name] != nil && changing[address(name)] {
			d.Claims = append(d.Claims, p.claim(name))
		}
	}
	coming := p.comingPorts()
	for i := range d.Changes {
		if c := &d.Changes[i]; c.Address.Kind() == resource.KindService && changing[c.Address] {
			p.declareTakes(c, coming)
		}
	}
}

// comingPorts returns the service that is yet to publish each port which the tree has and its VM has not.
func (p *Provider) comingPorts() map[resource.Asset]string {
	coming := map[resource.Asset]string{}
	for name, previous := range p.previous {
		if s := p.run.Env.Service(name); s != nil && previous != nil {
			for _, port := range without(published(s), published(&previous.Desired)) {
				coming[port] = name
			}
		}
	}
	return coming
}

func (p *Provider) declareTakes(c *resource.Change, coming map[resource.Asset]string) {
	name := c.Address.Name()
	was, now := p.running(name), p.run.Env.Service(name)
	if now == nil {
		c.Takes = []resource.Asset{resource.NameOf(name)}
		if was != nil {
			c.Takes = append(c.Takes, published(was)...)
		}
		if behind := p.leadsTo(name); behind != "" {
			c.Takes = append(c.Takes, resource.WiringOf(behind))
		}
		return
	}
	calls := p.called(now)
	for _, vm := range p.run.Env.VMs {
		if slices.Contains(calls, resource.PrivateIPOf(vm.PrivateIP)) {
			c.After = append(c.After, resource.KindPort.Address(vm.Name))
		}
	}
	// A client follows only once the data has.
	for _, moved := range p.run.Facts.Fated() {
		reaches := func(a resource.Asset) bool {
			return a == resource.NameOf(moved) || slices.Contains(published(p.run.Env.Service(moved)), a)
		}
		if moved != name && slices.ContainsFunc(calls, reaches) {
			c.After = append(c.After, resource.KindData.Address(moved))
		}
	}
	if p.services[name] == nil {
		return
	}
	c.Takes = without(published(was), published(now))
	leaves := func(domain string) bool { return !slices.Contains(now.Hostnames(), domain) }
	if now.Behind != "" && (len(c.Takes) > 0 || slices.ContainsFunc(p.services[name].Domains, leaves)) {
		c.Takes = append(c.Takes, resource.WiringOf(now.Behind))
	}
	if was.Node() != now.Node() {
		c.Takes = append(c.Takes, resource.NameOf(name))
	}
	c.OnlyTakes = c.Reason == "" && !slices.ContainsFunc(was.Differences(now), func(key string) bool {
		return key != "host_port" && key != "extra_ports"
	}) && len(without(published(now), published(was))) == 0 && len(c.Fields) <= 2
	// Turning to a port that is not there yet takes away the way that works.
	for _, port := range calls {
		if target := coming[port]; target != "" && target != name {
			c.Takes = append(c.Takes, resource.WiringOf(target))
		}
	}
}

// leadsTo returns the service that a forwarder is in front of, or "". Without the ledger, its name has to tell.
func (p *Provider) leadsTo(name string) string {
	if s := p.running(name); s != nil {
		return s.Behind
	}
	if behind, _, isForwarder := strings.Cut(name, "-ingress"); isForwarder {
		return behind
	}
	return ""
}

func without(all, some []resource.Asset) []resource.Asset {
	return slices.DeleteFunc(all, func(a resource.Asset) bool { return slices.Contains(some, a) })
}
