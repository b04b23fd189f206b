package resource

import (
	"maps"
	"slices"
)

// TokenSecret is the name of the cluster's token in the bootstrap file.
const TokenSecret = "ORCA_TOKEN"

// DNS says how PowerDNS is reached, where the variables do not.
type DNS struct {
	URL Text `json:"api_url,omitempty"`
	Key Text `json:"api_key,omitempty"`
	// Service is set if PowerDNS is one of the environment's own services.
	Service string `json:"service,omitempty"`
}

// Layered reports whether some of the environment's systems live on others, so
// that they have to be read, and brought up, in turn.
func (e *Environment) Layered() bool {
	return e.SSH != nil || e.Secrets.Service != "" || e.DNS.Service != ""
}

// Installs reports whether the controller and its agents are ours to install.
func (e *Environment) Installs() bool {
	return e.SSH != nil && (e.Controller.SHA256 != "" || e.Controller.Binary != "")
}

// Under returns the services of these names, and all that they depend on.
func (e *Environment) Under(names ...string) map[string]bool {
	under := map[string]bool{}
	for names = slices.Clone(names); len(names) > 0; names = names[1:] {
		if s := e.Service(names[0]); s != nil && !under[s.Name] {
			under[s.Name], names = true, append(names, s.DependsOn...)
		}
	}
	return under
}

// Foundation returns the services that must run before the others can get their
// secrets: Infisical and PowerDNS, what they depend on, and their forwarders.
func (e *Environment) Foundation() map[string]bool {
	foundation := e.Under(e.Secrets.Service, e.DNS.Service)
	for i := range e.Services {
		if s := &e.Services[i]; foundation[s.Behind] {
			foundation[s.Name] = true
		}
	}
	return foundation
}

// SecretNames returns the secrets that the texts refer to, sorted.
func SecretNames(texts ...Text) []string {
	var names []string
	for _, t := range texts {
		for _, h := range t.Holes() {
			if h.Secret != "" {
				names = append(names, h.Secret)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Secrets returns the secrets in the service's env and files.
func (s *Service) Secrets() []string {
	texts := slices.Collect(maps.Values(s.Env))
	for _, f := range s.Files {
		texts = append(texts, f.Content)
	}
	return SecretNames(texts...)
}

// SecretUses returns, for each secret that is needed, the resources that need it.
func (e *Environment) SecretUses() map[string][]Address {
	uses := map[string][]Address{}
	add := func(user Address, names []string) {
		for _, name := range names {
			uses[name] = slices.Compact(append(uses[name], user))
		}
	}
	for i := range e.Services {
		if s := &e.Services[i]; s.Held == "" {
			add(KindService.Address(s.Name), s.Secrets())
			for _, f := range s.Files {
				add(s.FileAddress(f), SecretNames(f.Content))
			}
		}
	}
	for _, z := range e.Zones {
		add(KindZone.Address(z.Name), SecretNames(e.DNS.URL, e.DNS.Key))
	}
	if e.SSH == nil {
		return uses
	}
	for _, vm := range e.VMs {
		for _, f := range vm.Files {
			add(vm.FileAddress(f), SecretNames(f.Content))
		}
		for _, r := range e.Registries {
			add(KindRegistry.Address(vm.Name), SecretNames(r.Username, r.Password))
		}
		if vm.Master && e.Installs() {
			add(KindController.Address(vm.Name), SecretNames(e.ClusterConfig))
		} else if e.Installs() {
			add(KindController.Address(vm.Name), SecretNames(e.Controller.ACMEContact))
		}
	}
	return uses
}

// BootstrapSecrets returns those of SecretUses that are needed before Infisical runs.
func (e *Environment) BootstrapSecrets() map[string][]Address {
	uses, foundation := e.SecretUses(), e.Foundation()
	for name, users := range uses {
		uses[name] = slices.DeleteFunc(users, func(a Address) bool {
			return a.Kind() != KindController && a.Kind() != KindZone && (a.Kind() != KindService || !foundation[a.Name()])
		})
		if len(uses[name]) == 0 {
			delete(uses, name)
		}
	}
	return uses
}
