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
}

func (p *Provider) compare(s *resource.Service) match {
	m := match{Service: s, status: p.services[s.Name]}
	m.spec, m.needs = p.toSend(s)
	m.want = hashesOf(&m.spec)
	m.receipt, m.ours = p.store.receipt(s.Name)

	sent := &m.spec // what the receipt stands for, if that is known
	if m.receipt.spec != m.want.spec {
		if sent = nil; p.previous[s.Name] != nil {
			sent = &p.previous[s.Name].Sent
		}
	}
	switch {
	case m.status == nil:
	case !m.ours:
		m.doubt = "taken over: it was not deployed by orca"
	case m.receipt.pending:
		m.doubt = "its last deploy did not end healthy"
	case m.status.State != running:
		m.doubt = "it is " + m.status.describe()
	case sent != nil && len(statusFields(m.status, sent)) > 0:
		m.doubt = "it was changed outside orca"
	case m.receipt.container == m.want.container && p.awaitsFile(s):
		m.doubt = "a file that it mounts is written anew"
	}
	return m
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
	return m.status != nil && (m.doubt != "" || m.receipt.container != m.want.container)
}

// disturbs reports whether sending makes the controller restart the dependents.
func (m match) disturbs() bool {
	return m.status == nil || m.restarts() || m.status.Desired != m.Count()
}

func (p *Provider) change(m match) (resource.Change, bool) {
	if !m.sends() && m.receipt.protect == m.Protect {
		return resource.Change{}, false
	}
	c := resource.Change{
		Address: address(m.Name), Action: resource.Update, VM: m.Node(), Cause: m.Cause,
		Reason: m.doubt, Restarts: m.restarts(), Needs: m.needs, Found: resource.Digest(found(m.status, m.receipt), p.publicIPs(m.Service)),
	}
	for _, dependency := range m.DependsOn {
		c.After = append(c.After, address(dependency))
	}
	if m.Behind != "" { // until then it has to lead to where that service is now
		c.After = append(c.After, address(m.Behind))
	}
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
	if m.status != nil && m.Volume != nil && 1 < m.Count() && m.Count() < m.status.Desired {
		c.Reason = cmp.Or(c.Reason, "the volumes of the replicas that go stay on the VM, unused")
	}
	if m.ours && m.receipt.protect != m.Protect {
		c.Fields = append(c.Fields, resource.Changed("protect", strconv.FormatBool(m.receipt.protect), strconv.FormatBool(m.Protect)))
	}
	if c.DataLoss = p.dataLoss(m); c.DataLoss != "" {
		if c.Action = resource.Replace; m.status != nil && m.Volume != nil && m.status.Desired <= 1 && m.Count() <= 1 && !p.cluster.sameNode(m.status.Node, m.Node()) {
			c.Rescue = p.howToMove(m)
		}
	}
	return c, true
}

// found digests what exists of a service, less what comes and goes by itself.
func found(s *statusEntry, r receipt) string {
	if s == nil {
		return resource.Digest(r.key())
	}
	return resource.Digest(r.key(), s.Image, s.Node, strconv.Itoa(s.Desired), s.MemoryLimit.String(), strings.Join(s.Domains, " "), strconv.FormatBool(s.State == paused))
}

// dataLoss says what sending would leave behind, if anything.
func (p *Provider) dataLoss(m match) string {
	hadData := m.receipt.data != noData
	if !m.ours {
		hadData = m.Volume != nil // of another's service we can only assume so
	}
	// The record of a deploy that did not end may name a node that was never reached.
	certain := m.status != nil && !m.receipt.pending
	volume := volumeName(m.Name)
	switch {
	case !hadData:
		return ""
	case certain && !p.cluster.sameNode(m.status.Node, m.Node()):
		return fmt.Sprintf("it moves to %s and starts there without its data: its volume %s stays behind on %s", nodeName(m.Node()), volume, nodeName(m.status.Node))
	case certain && (m.status.Desired > 1) != (m.Count() > 1) && (!m.ours || m.receipt.data != m.want.data):
		return fmt.Sprintf("its data stays behind, because one replica uses the volume %s and several use orca-%s-<i>-data", volume, m.Name)
	case !m.ours || m.receipt.data == m.want.data:
		return ""
	case m.Volume == nil:
		return fmt.Sprintf("it no longer has a volume, and the data in %s stays behind", volume)
	case certain:
		return fmt.Sprintf("volume.path changes, so the data in %s is no longer where it was", volume)
	}
	return fmt.Sprintf("its node, volume.path or replicas are not those with which %s was last used, so that data stays behind", volume)
}

// howToMove returns the commands that take a service to its new VM with its
// data. With -k, tar does not write over an older volume of that name.
func (p *Provider) howToMove(m match) []string {
	env := shellescape.Quote(p.run.Env.Name)
	ssh := "ssh %s"
	if p.run.Env.SSH != nil {
		ssh = "orca ssh --env " + strings.ReplaceAll(env, "%", "%%") + " %s --"
	}
	tar := func(vm, flags string) string {
		return fmt.Sprintf(ssh+" docker run --rm -i -v %s:/v alpine tar -C /v --numeric-owner %s", shellescape.Quote(cmp.Or(vm, p.run.Env.Master())), volumeName(m.Name), flags)
	}
	return []string{
		fmt.Sprintf("orca stop --env %s %s", env, m.Name),
		tar(m.status.Node, "-cf - . |"),
		"  " + tar(m.Node(), "-xpkf -"),
		fmt.Sprintf("orca apply --env %s --allow-destroy %s", env, address(m.Name)),
	}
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

func volumeName(service string) string { return "orca-" + service + "-data" }

func nodeName(pin string) string { return cmp.Or(pin, "the master") }

// mainFields returns what a reviewer wants to know of a new service. The rest
// is in the rendered output.
func mainFields(spec *resource.Spec) []resource.Field {
	flat := spec.Flatten()
	var fields []resource.Field
	for _, key := range []string{"image", "module", "build.repo", "replicas", "resources.memory", "domain", "domains", "host_port", "extra_ports", "volume.path", "mounts"} {
		if value, ok := flat[key]; ok {
			fields = append(fields, resource.Added(key, value))
		}
	}
	return fields
}

// specFields compares two specs key by key, showing each secret as its reference.
func specFields(previous *resource.Revision, m match) []resource.Field {
	shown := func(desired, sent *resource.Spec) map[string]string {
		flat := sent.Flatten()
		for name, value := range desired.Env {
			if slices.ContainsFunc(value.Holes(), func(h resource.Hole) bool { return h.Secret != "" }) {
				flat["env."+name] = value.String()
			}
		}
		return flat
	}
	before, after := previous.Sent.Flatten(), m.spec.Flatten()
	shownBefore, shownAfter := shown(&previous.Desired.Spec, &previous.Sent), shown(&m.Spec, &m.spec)
	keys := slices.Sorted(maps.Keys(before))
	keys = slices.AppendSeq(keys, maps.Keys(after))
	slices.Sort(keys)

	var fields []resource.Field
	for _, key := range slices.Compact(keys) {
		old, had := before[key]
		value, has := after[key]
		f := resource.Changed(key, shownBefore[key], shownAfter[key])
		switch {
		case !had:
			f.Old = nil
		case !has:
			f.New = nil
		case old == value:
			continue
		case *f.Old == *f.New:
			f.Note = "new value"
		}
		if m.restarts() && !replacesContainer(key) {
			f.Note = "needs no restart"
		}
		fields = append(fields, f)
	}
	return fields
}

// rotatedFields returns the variables with a secret that the service's record does not refer to.
func (p *Provider) rotatedFields(m match) []resource.Field {
	var fields []resource.Field
	for _, name := range slices.Sorted(maps.Keys(m.Env)) {
		if slices.ContainsFunc(m.Env[name].Holes(), func(h resource.Hole) bool { return h.Secret != "" && !slices.Contains(p.users[p.key(h)], m.Name) }) {
			f := resource.Changed("env."+name, m.Env[name].String(), m.Env[name].String())
			f.Note = "new value"
			fields = append(fields, f)
		}
	}
	return fields
}

// statusFields compares the few values that status shows with a spec.
func statusFields(status *statusEntry, spec *resource.Spec) []resource.Field {
	var fields []resource.Field
	compare := func(key, have, want string) {
		if have != want {
			fields = append(fields, resource.Changed(key, have, want))
		}
	}
	if spec.Image != "" {
		compare("image", status.Image, spec.Image)
	}
	compare("replicas", strconv.Itoa(status.Desired), strconv.Itoa(spec.Count()))
	compare("placement.node", status.Node, spec.Node())
	compare("domains", strings.Join(status.Domains, ", "), strings.Join(spec.Hostnames(), ", "))
	compare("depends_on", strings.Join(status.DependsOn, ", "), strings.Join(spec.DependsOn, ", "))
	compare("project", status.Project, spec.Project)
	if status.MemoryLimit != 0 { // status leaves out a limit that it cannot read
		compare("resources.memory", status.MemoryLimit.String(), spec.Memory().String())
	}
	return fields
}
