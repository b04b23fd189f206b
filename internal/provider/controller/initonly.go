package controller

import (
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
)

// checkInitOnly stops a new password from being sent, to a database that would
// ignore it or to one of its clients, whether or not the run selects the database.
// The password may be in the variable, or in the file that the variable names.
func (p *Provider) checkInitOnly(d *resource.Diff, sent []*resource.Service) {
	used := map[string]bool{}
	for _, s := range sent {
		for _, name := range s.Secrets() {
			used[name] = true
		}
	}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		for _, variable := range s.InitOnly {
			ask := func(what, name string) {
				if slices.Contains(p.run.Options.Rotated, name) || slices.Contains(p.run.Options.Rotated, variable) {
					return
				}
				why := fmt.Sprintf("%s: %s has a new value, but %s is init_only: it is read only when the data is new",
					address(s.Name), what, variable)
				d.Ask("", why, fmt.Sprintf("Set the new value inside %s by hand, then add --rotated %s.", s.Name, name))
			}
			rotated := slices.DeleteFunc(p.rotatedIn(s, variable), func(name string) bool { return !used[name] })
			for _, name := range rotated {
				ask("secret "+name, name)
			}
			previous := p.previous[s.Name]
			if len(rotated) == 0 && p.selects(s.Name) && previous != nil && previous.Desired.Env[variable] != s.Env[variable] {
				ask("env."+variable, variable)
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
