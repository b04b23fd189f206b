package job

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

// A match is a job of the tree, or nil, beside what the machines have under its name.
type match struct {
	want *resource.Job
	runner.Match
}

func (p *Provider) match(name string) match {
	if j := p.run.Env.Job(name); j != nil {
		return match{j, p.sites.Match(name, p.sites[j.Node()])}
	}
	return match{nil, p.sites.Match(name, nil)}
}

// due reports whether an apply has to run the job.
func (m match) due() bool {
	fingerprint := m.want.Fingerprint()
	return m.want.RunsInApply() && !slices.ContainsFunc(m.Copies(),
		func(t *runner.Installed) bool { return t.HasDone(fingerprint) })
}

// Diff compares each job with its script and its timer, and its fingerprint with those that have succeeded.
func (p *Provider) Diff() (d resource.Diff) {
	var names []string
	for i := range p.run.Env.Jobs {
		names = append(names, p.run.Env.Jobs[i].Name)
	}
	for _, name := range slices.DeleteFunc(p.sites.Names(names...), isOneOff) {
		at, m := resource.KindJob.Address(name), p.match(name)
		p.claim(&d, at, m)
		switch {
		case m.want == nil:
			d.Add(resource.Change{Address: at, Action: resource.Delete, VM: m.Elsewhere[0].VM, Found: m.Found()})
		case m.want.Held != "":
			d.Noticef(at, "held: %s", m.want.Held)
		case m.Home != nil && (m.Home.Unborn || !p.run.Facts.Withheld(at)): // a forecast needs no secret
			p.compare(&d, m)
		}
	}
	return d
}

// claim says what a job uses that fires by itself, unless it is as in the tree.
func (p *Provider) claim(d *resource.Diff, at resource.Address, m match) {
	for _, t := range m.Copies() {
		if t.Scheduled && t.Job != nil && (m.want == nil || len(fields(t.Job, m.want)) > 0) {
			isService := func(name string) bool { return slices.Contains(t.Job.Calls, name) }
			d.Claims = append(d.Claims, resource.Claim{By: at, Uses: p.run.Env.Called(t.Job.Texts(), isService)})
		}
	}
}

func (p *Provider) compare(d *resource.Diff, m match) {
	j, at, f := m.want, m.want.Address(), p.fill(m.want)
	if j.Schedule.Cron != "" && p.run.Env.Local {
		d.Noticef(at, "a local environment keeps no schedule. To run it: `orca run --env %s %s`", p.run.Env.Name, j.Name)
	}
	if !m.due() && !p.run.Options.Selects(at) {
		return // nothing has to wait for it
	}
	if !p.run.Facts.Withheld(at) {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(f.secrets))) {
			d.Block(at, fmt.Sprintf("secret %s is not in %s", name, p.run.Env.Secrets), "Add it there.")
		}
	}
	if f.err != nil {
		why, hint, _ := strings.Cut(f.err.Error(), "\n")
		d.Block(at, why, hint)
		return
	}
	installed, drift := m.Copies(), m.Home.Compare(f.Task, m.Have)
	if !m.due() && drift == (runner.Drift{}) && len(m.Elsewhere) == 0 {
		return
	}
	c := resource.Change{
		Address: at, Action: resource.Create, VM: j.Node(), Forecast: m.Home.Unborn, Found: m.Found(),
		Secrets: j.Secrets(), Needs: slices.Clone(f.ips), Lacks: f.ips, Fields: mainFields(j),
	}
	if len(installed) > 0 && installed[0].Job != nil {
		c.Action, c.Fields = resource.Update, fields(installed[0].Job, j)
		c.Reason = whyElse(c.Fields, drift, j)
	}
	if m.due() {
		c.Action, c.Reason = resource.Execute, whyDue(m)
		p.addEdges(d, &c, j)
	}
	for _, name := range j.Calls {
		c.After = append(c.After, resource.KindService.Address(name))
	}
	d.Add(c)
}

// whyElse explains an update that its fields do not.
func whyElse(fields []resource.Field, drift runner.Drift, j *resource.Job) (why string) {
	switch {
	case len(fields) > 0:
	case drift.Script && len(j.Secrets()) > 0:
		why = "a secret has a new value, or its script differs on the VM"
	case drift.Script:
		why = "its script differs on the VM"
	case drift.Timer:
		why = "its timer is stopped, or differs on the VM"
	default:
		why = "it is on another VM too"
	}
	if j.RunsInApply() {
		why = strings.TrimPrefix(why+"; it has succeeded before, and does not run again", "; ")
	}
	return why
}

func whyDue(m match) string {
	why := "it runs " + m.want.Trigger()
	switch {
	case m.Have == nil || m.Have.Last == nil || m.Have.Last.Fingerprint != m.want.Fingerprint():
		return why
	case m.Have.Busy():
		return why + "; a run is under way, which is waited for"
	}
	return why + "; the last run " + m.Have.Last.Ending()
}

// addEdges says what a run waits for. The services that wait for it say so themselves.
func (p *Provider) addEdges(d *resource.Diff, c *resource.Change, j *resource.Job) {
	env, facts := p.run.Env, &p.run.Facts
	for _, name := range slices.Concat(j.DependsOn, j.After) {
		at := env.AddressOf(name)
		mustMatch, isUp := at.Kind() == resource.KindJob || slices.Contains(j.After, name), facts.State(at) == resource.Up
		switch {
		case mustMatch, !isUp && facts.Withheld(at):
			c.Needs = append(c.Needs, at)
		case !isUp && !p.run.Options.Selects(at):
			d.Block(c.Address, fmt.Sprintf("it depends on %s, which is not running and which this run leaves out", name),
				"Select that too.")
		}
		c.After = append(c.After, at)
	}
	if slices.ContainsFunc(env.Registries, func(r resource.Registry) bool { return strings.HasPrefix(j.Image, r.Host+"/") }) {
		c.Needs = append(c.Needs, resource.KindRegistry.Address(j.Node()))
	}
	c.Needs = append(c.Needs, p.run.AwaitedData(&j.Spec)...)
	for _, service := range append([]string{j.From}, j.Before...) {
		if facts.Fate(service) != resource.Untouched {
			c.Needs = append(c.Needs, resource.KindData.Address(service))
		}
	}
	if vm := env.VM(j.Node()); vm != nil {
		for _, f := range vm.Files { // which it may mount
			c.After = append(c.After, vm.FileAddress(f))
		}
	}
}

// flatten returns each value of a job, as a plan shows it.
func flatten(j *resource.Job) map[string]string {
	shown := fill.Spec(j.Spec, resource.Hole.String)
	flat := shown.Flatten()
	flat["runs"], flat["timeout"] = j.Trigger(), j.Timeout.String()
	for key, value := range map[string]string{"user": j.User, "from": j.From} {
		if value != "" {
			flat[key] = value
		}
	}
	if j.Entrypoint != nil {
		flat["entrypoint"] = fmt.Sprintf("%q", resource.Strings(*j.Entrypoint))
	}
	for _, f := range j.Files {
		flat["files."+f.Path] = fmt.Sprintf("%.8s, mode %04o, owner %s", resource.Digest(string(f.Content), string(f.Bytes)), f.Mode,
			cmp.Or(f.Owner, "root"))
	}
	return flat
}

func mainFields(j *resource.Job) (main []resource.Field) {
	flat := flatten(j)
	for _, key := range []string{"image", "cmd", "runs"} {
		if value, set := flat[key]; set && (key != "runs" || !j.RunsInApply()) {
			main = append(main, resource.Added(key, value))
		}
	}
	return main
}

// fields returns the values in which two versions of a job differ.
func fields(was, now *resource.Job) (differing []resource.Field) {
	from, to := flatten(was), flatten(now)
	all := maps.Clone(from)
	maps.Copy(all, to)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		old, had := from[key]
		switch value, has := to[key]; {
		case !had:
			differing = append(differing, resource.Added(key, value))
		case !has:
			differing = append(differing, resource.Removed(key, old))
		case old != value:
			differing = append(differing, resource.Changed(key, old, value))
		}
	}
	return differing
}
