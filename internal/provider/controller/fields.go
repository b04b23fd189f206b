package controller

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// mainFields returns what a reviewer wants to know of a new service. The rest
// is in the rendered output.
func mainFields(spec *resource.Spec) []resource.Field {
	flat := spec.Flatten()
	var fields []resource.Field
	shown := []string{
		"image", "module", "build.repo", "replicas", "resources.memory",
		"domain", "domains", "host_port", "extra_ports", "volume.path", "mounts",
	}
	for _, key := range shown {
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
		if m.restarts() && !m.renames && !replacesContainer(key) {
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
		newToService := func(h resource.Hole) bool { return h.Secret != "" && !slices.Contains(p.users[p.key(h)], m.Name) }
		if slices.ContainsFunc(m.Env[name].Holes(), newToService) {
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
	if spec.Image != "" && !status.parked {
		compare("image", status.Image, spec.Image)
	}
	if status.State != paused { // which has no replicas
		compare("replicas", strconv.Itoa(status.Desired), strconv.Itoa(spec.Count()))
	}
	compare("placement.node", status.Node, spec.Node())
	if status.parked {
		return fields
	}
	compare("domains", strings.Join(status.Domains, ", "), strings.Join(spec.Hostnames(), ", "))
	compare("depends_on", strings.Join(status.DependsOn, ", "), strings.Join(spec.DependsOn, ", "))
	compare("project", status.Project, spec.Project)
	if status.MemoryLimit != 0 { // status leaves out a limit that it cannot read
		compare("resources.memory", status.MemoryLimit.String(), cmp.Or(cmp.Or(spec.Resources, new(resource.Resources)).Memory, "0"))
	}
	return fields
}
