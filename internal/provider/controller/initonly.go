package controller

import (
	"cmp"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
)

// checkInitOnly stops a new password from being sent, to a database that would
// ignore it or to one of its clients, whether or not the run selects the database.
// The password may be in the variable, or in the file that the variable names.
func (p *Provider) checkInitOnly(d *resource.Diff, sent []*resource.Service) {
	used, isSent := map[string]bool{}, map[string]bool{}
	for _, s := range sent {
		isSent[s.Name] = true
		for _, name := range s.Secrets() {
			used[name] = true
		}
	}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		for _, variable := range s.InitOnly {
			ask := func(finding, name string) {
				if slices.Contains(p.run.Options.Rotated, name) || slices.Contains(p.run.Options.Rotated, variable) {
					return
				}
				why := fmt.Sprintf("%s: %s, but %s is init_only: it is read only when the data is new", address(s.Name), finding, variable)
				d.Ask("", why, fmt.Sprintf("Set the new value inside %s by hand, then add --rotated %s.", s.Name, name))
			}
			rotated := slices.DeleteFunc(p.rotatedIn(s, variable), func(name string) bool { return !used[name] })
			for _, name := range rotated {
				ask("secret "+name+" has a new value", name)
			}
			sharesSecret := slices.ContainsFunc(resource.SecretNames(s.Env[variable]), func(name string) bool { return used[name] })
			if len(rotated) > 0 || !isSent[s.Name] && !sharesSecret {
				continue
			}
			switch p.judge(s, variable, isSent[s.Name]) {
			case differs:
				ask("env."+variable+" has a new value", variable)
			case unknowable:
				if !p.vouchedFor(s, variable) {
					why := fmt.Sprintf("%s: %s is init_only, and nothing is left that tells whether its value is new",
						address(s.Name), variable)
					d.Ask("", why, fmt.Sprintf("If %s has this value inside, add --rotated %s.", s.Name, variable))
				}
			case same:
			}
		}
	}
}

// vouchedFor reports whether --rotated names a variable, or each of its secrets.
func (p *Provider) vouchedFor(s *resource.Service, variable string) bool {
	lacksWord := func(name string) bool { return !slices.Contains(p.run.Options.Rotated, name) }
	secrets := resource.SecretNames(s.Env[variable])
	return !lacksWord(variable) || len(secrets) > 0 && !slices.ContainsFunc(secrets, lacksWord)
}

type verdict int

const (
	same verdict = iota
	differs
	unknowable
)

// judge compares a variable with the one that a service has, by whichever witness is
// left: the ledger, the VM or the receipt. Of a service that is not sent, only the secrets count.
func (p *Provider) judge(s *resource.Service, variable string, isSent bool) verdict {
	text, last := s.Env[variable], p.lastSent(s.Name)
	r, ours := p.store.receipt(s.Name)
	secrets := resource.SecretNames(text)
	switch {
	case isSent && (last != nil && last.Env[variable] != text || p.hasOtherText(s, variable)):
		return differs
	case ours && (last != nil || !isSent || p.onlyDiffersInStatus(s, r)), last != nil && len(secrets) == 0:
		return same
	}
	value, unknown := fill.Text(text, p.cfg.Secrets, fill.AsIs)
	hasAddress := slices.ContainsFunc(text.Holes(), func(h resource.Hole) bool { return h.Secret == "" })
	for _, c := range p.containers[s.Name] {
		had, has := c.Env[variable]
		if !has || len(unknown) > 0 || hasAddress {
			continue
		}
		if had != resource.Digest(value.Reveal()) {
			return differs
		}
		return same
	}
	holes := text.Holes()
	onlySecret := len(holes) == 1 && holes[0].Text() == text && !hasAddress
	// Its record still names the keys of a store that is lost, and without the salt they tell nothing.
	keysAreLost := !ours && slices.ContainsFunc(secrets, func(name string) bool { return p.keysOf[s.Name][name] != "" })
	if ours && !onlySecret || keysAreLost {
		return unknowable
	}
	return same
}

// onlyDiffersInStatus reports whether the container of a receipt is the tree's, but for
// what the controller shows of it: the image, the memory and the values of secrets.
func (p *Provider) onlyDiffersInStatus(s *resource.Service, r receipt) bool {
	known := *s
	known.Spec = withKeys(s.Spec, p.keysOf[s.Name])
	spec, _ := p.toSend(s)
	then, _ := p.toSend(&known)
	candidates := []resource.Spec{spec, then}
	if status := p.services[s.Name]; status != nil && s.Image != "" {
		then.Image = status.Image
		limits := *cmp.Or(then.Resources, new(resource.Resources))
		limits.Memory = status.MemoryLimit.String()
		resized := then
		resized.Resources = &limits
		candidates = append(candidates, then, resized)
	}
	return slices.ContainsFunc(candidates, func(spec resource.Spec) bool { return hashesOf(&spec).container == r.container })
}

// hasOtherText reports whether a variable names a file without secrets that is on the VM with other content.
func (p *Provider) hasOtherText(s *resource.Service, variable string) bool {
	return p.cfg.Hosts != nil && slices.ContainsFunc(s.Files, func(f resource.File) bool {
		return f.Path == string(s.Env[variable]) && len(f.Content.Holes()) == 0 && p.cfg.Hosts.HasOtherContent(s, f)
	})
}

// checkScopes stops a takeover from giving a service the common value of a secret. In
// a project the controller reads PROJECT.NAME first, and orca reads the name as written.
func (p *Provider) checkScopes(d *resource.Diff, sent []*resource.Service) {
	for _, s := range sent {
		status := p.services[s.Name]
		if _, ours := p.store.receipt(s.Name); ours || status == nil || status.Project == "" {
			continue
		}
		for _, name := range s.Secrets() {
			scoped := status.Project + "." + name
			if slices.Contains(p.users[scoped], s.Name) && !slices.Contains(p.run.Options.Rotated, scoped) {
				why := fmt.Sprintf("it has the value of %s, its project's own, and would get that of %s", scoped, name)
				hint := fmt.Sprintf("To keep it, store it as %s and write ${secrets.%[1]s}. Otherwise add --rotated %[1]s.", scoped)
				d.Ask(address(s.Name), why, hint)
			}
		}
	}
}

// rotatedIn returns the secrets of which a service has another value, in a variable or in the file that it names.
func (p *Provider) rotatedIn(s *resource.Service, variable string) (names []string) {
	for _, h := range s.Env[variable].Holes() {
		if _, known := p.cfg.Secrets.Lookup(h.Secret); known && p.hadOtherValue(s.Name, h) {
			names = append(names, h.Secret)
		}
	}
	for _, f := range s.Files {
		if f.Path == string(s.Env[variable]) && p.cfg.Hosts != nil && p.knows(f.Content) && p.cfg.Hosts.HasOtherContent(s, f) {
			names = append(names, resource.SecretNames(f.Content)...)
		}
	}
	return names
}

// hadOtherValue reports whether a service of ours was last sent another value of a secret.
func (p *Provider) hadOtherValue(service string, h resource.Hole) bool {
	r, ours := p.store.receipt(service)
	if status := p.services[service]; status == nil || status.parked { // its record has gone, and its data has not
		return ours && !r.pending && !p.store.has(p.key(h))
	}
	return ours && !slices.Contains(p.users[p.key(h)], service)
}

func (p *Provider) knows(t resource.Text) bool {
	_, unknown := fill.Text(t, p.cfg.Secrets, fill.AsIs)
	return len(unknown) == 0
}
