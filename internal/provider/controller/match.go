package controller

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"yourplatform.com/orca/internal/resource"
)

// A match is a desired service beside what exists of it. Planning and applying
// both decide from it, so that they cannot disagree.
type match struct {
	*resource.Service
	spec  resource.Spec // as it is to be sent
	needs []resource.Address
	want  hashes

	status  *statusEntry // nil if the controller lacks it
	receipt receipt
	ours    bool
	// doubt says why the container cannot be taken to be what the receipt says.
	doubt string
	// undoes marks a rollback, which is part of the step that failed.
	undoes bool
	// asItRuns marks a restart, for which no secret has been fetched.
	asItRuns bool
	// paused says that the name has a pause mark, which even a tombstone can have.
	paused bool
	// renames says that its containers go from one to several, or back.
	renames bool
	// outdates says that the container stays, until its agent next reconnects.
	outdates bool
	// former marks a forwarder that stays as an earlier orca has made it.
	former      bool
	keeperIsDue bool
	strays      []resource.Container
}

// compare leaves a forwarder that nothing else disturbs with the limits that it has,
// so that an upgrade of orca restarts no service.
func (p *Provider) compare(s *resource.Service) match {
	m := p.compareSpec(s)
	if former := s.AsFormerly(); former != nil && m.sends() {
		if kept := p.compareSpec(former); !kept.sends() {
			kept.former = true
			return kept
		}
	}
	return m
}

func (p *Provider) compareSpec(s *resource.Service) match {
	m := match{Service: s, status: p.latest(s.Name)}
	m.paused = p.paused(s.Name) || m.status.isPaused()
	m.spec, m.needs = p.toSend(s)
	m.want = hashesOf(&m.spec)
	m.receipt, m.ours = p.store.receipt(s.Name)

	sent := &m.spec // what the receipt stands for, if that is known
	if m.receipt.spec != m.want.spec {
		sent = nil
		if p.previous[s.Name] != nil {
			sent = &p.previous[s.Name].Sent
		}
	}
	switch {
	case m.status == nil:
	case !m.ours:
		m.doubt = "taken over: it was not deployed by orca"
	case m.receipt.pending:
		m.doubt = "its last deploy did not end healthy"
	case p.run.Facts.Fate(s.Name) == resource.Restored:
		m.doubt = "it starts anew on its data"
	case m.status.State != running:
		m.doubt = "it is " + m.status.describe()
	case m.status.Running > m.status.Desired:
		m.doubt = fmt.Sprintf("%d of its containers run, and not %d", m.status.Running, m.status.Desired)
	case sent != nil && len(statusFields(m.status, sent)) > 0:
		m.doubt = "it was changed outside orca"
	case m.receipt.container == m.want.container && p.awaitsFile(s):
		m.doubt = "a file that it mounts is written anew"
	default:
		m.outdates = p.agentWouldReplace(m)
	}
	m.keeperIsDue = p.keeperIsDue(&m.spec)
	if status := m.status; status != nil {
		m.renames = p.cluster.onMaster(status.Node) && status.Running > 0 && m.Count() > 0 && (status.Desired > 1) != (m.Count() > 1)
		if status.State != paused {
			_, m.strays = sortOut(p.containers[s.Name], s.Name, p.witnessOf(status.Node), status.Desired)
		}
	}
	return m
}

// agentWouldReplace reports whether a change that the master only records leaves a
// container that its agent finds outdated. It compares all but three keys.
func (p *Provider) agentWouldReplace(m match) bool {
	if p.cluster.onMaster(m.Node()) || m.status.Running == 0 || m.Count() == 0 || m.receipt.container != m.want.container {
		return false
	}
	rest := m.spec
	rest.DependsOn, rest.Project = m.status.DependsOn, m.status.Project
	if previous := p.previous[m.Name]; previous != nil {
		rest.Backup, rest.Replicas = previous.Sent.Backup, previous.Sent.Replicas
	}
	return m.receipt.spec != m.want.spec && m.receipt.spec != hashesOf(&rest).spec
}

// needsCleanSlate reports whether the master has to pause the service before it
// replaces it. Nothing else drops the route of a domain that leaves. And with a
// replica missing, the master would take the name of one that runs for the new one.
func (m match) needsCleanSlate() bool {
	leaves := slices.ContainsFunc(m.status.Domains, func(domain string) bool { return !slices.Contains(m.Hostnames(), domain) })
	return m.status.State != paused && (leaves || 0 < m.status.Running && m.status.Running < m.status.Desired)
}

// awaitsFile reports whether one of a service's files is not on its VM as it
// should be. A container keeps the one that was there when it started.
func (p *Provider) awaitsFile(s *resource.Service) bool {
	return p.cfg.Hosts != nil && slices.ContainsFunc(s.Files, func(f resource.File) bool {
		_, due := p.cfg.Hosts.Mount(s, f)
		return due
	})
}

// describe returns the state, with the reason but never the log lines of a failure.
func (s *statusEntry) describe() string {
	state := s.State
	if s.Running > 0 && s.Running < s.Desired {
		state += fmt.Sprintf(", with %d of %d replicas", s.Running, s.Desired)
	}
	if s.LastFailure != nil {
		state += " (" + s.LastFailure.String() + ")"
	}
	return state
}

func (m match) sends() bool { return m.status == nil || m.doubt != "" || m.receipt.spec != m.want.spec }

// restarts reports whether sending replaces an existing container.
func (m match) restarts() bool {
	return m.status != nil && (m.doubt != "" || m.renames || m.receipt.container != m.want.container)
}

// disturbs reports whether sending makes the controller restart the dependents.
func (m match) disturbs() bool {
	return m.status == nil || m.restarts() || m.status.Desired != m.Count()
}

func (p *Provider) change(m match) (resource.Change, bool) {
	if !m.sends() && m.receipt.protect == m.Protect && !m.keeperIsDue && len(m.strays) == 0 && !p.hasLeftovers(m.Name) {
		return resource.Change{}, false
	}
	c := resource.Change{
		Address: address(m.Name), Action: resource.Update, VM: m.Node(), Cause: m.Cause,
		Reason: m.doubt, Restarts: m.restarts(), Found: resource.Digest(found(m.status, m.receipt), p.publicIPs(m.Service)),
		FieldsVary: true, // with the ledger
	}
	p.addEdges(&c, m)
	switch previous := p.previous[m.Name]; {
	case m.status == nil:
		c.Action, c.Fields = resource.Create, mainFields(&m.Spec)
		if m.ours && !m.receipt.pending {
			c.Reason = "it has gone from the controller"
		}
	case previous != nil && m.receipt.spec != m.want.spec:
		c.Fields = specFields(previous, m)
	default:
		c.Fields = statusFields(m.status, &m.spec)
		if m.ours && m.receipt.spec != m.want.spec {
			c.Fields = append(c.Fields, p.rotatedFields(m)...)
			c.Reason = cmp.Or(c.Reason, "the ledger lacks the spec that was sent, so there may be more changes than shown")
		}
	}
	c.Fields = append(c.Fields, strayFields(m.strays)...)
	if p.hasLeftovers(m.Name) {
		c.Reason = strings.TrimPrefix(c.Reason+"; an earlier run has left its stand-in, which goes once it is healthy", "; ")
	}
	if m.outdates {
		c.Reason = "its agent replaces the container when it next reconnects"
	}
	if m.keeperIsDue && !m.sends() {
		c.Reason = "its certificates are to come back whenever the controller starts"
	}
	if m.status != nil && m.Volume != nil && 1 < m.Count() && m.Count() < m.status.Desired {
		c.Reason = cmp.Or(c.Reason, "the volumes of the replicas that go stay on the VM, unused")
	}
	if m.ours && m.receipt.protect != m.Protect {
		c.Fields = append(c.Fields, resource.Changed("protect", strconv.FormatBool(m.receipt.protect), strconv.FormatBool(m.Protect)))
	}
	c.DataLoss = p.dataLoss(m)
	if c.DataLoss != "" {
		c.Action = resource.Replace
		oneVolume := m.status != nil && m.Volume != nil && m.status.Desired <= 1 && m.Count() <= 1
		if oneVolume && p.cfg.Hosts != nil {
			c.Rescue = []string{fmt.Sprintf("orca apply --env %s --keep-data %s", shellescape.Quote(p.run.Env.Name), c.Address)}
		} else if oneVolume && !p.cluster.sameNode(m.status.Node, m.Node()) {
			c.Rescue = p.howToMove(m)
		}
	}
	return c, true
}

// addEdges says what the change of a service waits for.
func (p *Provider) addEdges(c *resource.Change, m match) {
	c.Needs, c.Secrets = slices.Clip(m.needs), resource.SecretNames(slices.Collect(maps.Values(m.Env))...)
	c.Lacks = slices.DeleteFunc(slices.Clone(m.needs), func(a resource.Address) bool { return a.Kind() != resource.KindIP })
	for _, name := range m.DependsOn {
		c.After = append(c.After, address(name))
		if p.run.Facts.Withheld(address(name)) && p.run.Facts.State(address(name)) != resource.Up && !p.cluster.blank {
			c.Needs = append(c.Needs, address(name))
		}
	}
	if m.sends() {
		for _, j := range p.run.Env.JobsBefore(m.Name) {
			c.Needs = append(c.Needs, j.Address())
		}
	}
	data := p.run.AwaitedData(&m.Spec)
	c.Needs, c.After = append(c.Needs, data...), append(c.After, data...)
	isServed := m.status != nil && !m.keeperIsDue && p.cluster.sameNode(m.status.Node, m.Node()) &&
		!slices.ContainsFunc(m.Hostnames(), func(domain string) bool { return !slices.Contains(m.status.Domains, domain) })
	if !isServed {
		c.After = append(c.After, p.awaitedRecords(m.Service)...)
	}
	if m.status == nil { // it has no user yet, who could come to harm
		for _, name := range append([]string{m.Behind}, m.DependsOn...) {
			c.Early = append(c.Early, address(name))
		}
	}
	if m.Behind == "" {
		return
	}
	// Until then it has to lead to where that service is now.
	c.After = append(c.After, address(m.Behind))
	if p.run.Facts.Withheld(address(m.Behind)) && !p.cluster.blank {
		c.Needs = append(c.Needs, address(m.Behind))
	}
}

// found digests what exists of a service, less what comes and goes by itself.
func found(s *statusEntry, r receipt) string {
	if s == nil {
		return resource.Digest(r.key())
	}
	return resource.Digest(
		r.key(), s.Image, s.Node, strconv.Itoa(s.Desired), s.MemoryLimit.String(),
		strings.Join(s.Domains, " "), strconv.FormatBool(s.State == paused),
	)
}

// publicIPs returns the public addresses in a spec, which are found, not desired.
func (p *Provider) publicIPs(s *resource.Service) string {
	var ips []string
	for _, h := range s.Holes() {
		if h.PublicIP != "" {
			ips = append(ips, p.run.Facts.PublicIP(h.PublicIP))
		}
	}
	return strings.Join(ips, " ")
}

func nodeName(pin string) string { return cmp.Or(pin, "the master") }
