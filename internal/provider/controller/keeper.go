package controller

import (
	"context"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// keeperFor returns the record that brings a service's certificates back when the
// master starts. It has no domains if there are none to keep.
func (p *Provider) keeperFor(spec *resource.Spec) resource.Spec {
	keeper := stub(spec.Name+keeperSuffix, keeperImage+resource.Digest(spec.TLSCert, spec.TLSKey))
	if !p.cluster.onMaster(spec.Node()) {
		return keeper // an agent finds its domains on its containers
	}
	keeper.Domains, keeper.TLSCert, keeper.TLSKey = slices.Clone(spec.Hostnames()), spec.TLSCert, spec.TLSKey
	if !spec.HasOwnCertificate() {
		// Of two keepers of one domain, the first to be loaded would win.
		keeper.Domains = slices.DeleteFunc(keeper.Domains, func(domain string) bool { return p.ownCertificates[domain] })
	}
	return keeper
}

// domainsWithOwnCertificate returns those for which some service has a tls_cert.
func domainsWithOwnCertificate(env *resource.Environment) map[string]bool {
	domains := map[string]bool{}
	for i := range env.Services {
		if s := &env.Services[i]; s.HasOwnCertificate() && s.Held == "" {
			for _, domain := range s.Hostnames() {
				domains[domain] = true
			}
		}
	}
	return domains
}

// keeperIsDue reports whether the keeper that a service had when it was read is not the right one.
func (p *Provider) keeperIsDue(spec *resource.Spec) bool {
	want, have := p.keeperFor(spec), p.keepers[spec.Name]
	switch {
	case p.cluster.ACMEContact == "": // the master serves no HTTPS
		return false
	case len(want.Domains) == 0:
		return have != nil && len(have.Domains) > 0
	}
	return have == nil || have.State == paused || have.Image != want.Image || !slices.Equal(have.Domains, want.Domains)
}

// keep sends a service's keeper, which also loads any certificate that is missing now.
func (p *Provider) keep(ctx context.Context, spec *resource.Spec, progress func(string)) error {
	keeper := p.keeperFor(spec)
	if err := p.deployWhenFree(ctx, keeper, progress); err != nil || !p.keepers[spec.Name].isPaused() {
		return err
	}
	return p.client.start(ctx, keeper.Name)
}

// awaitedRecords returns the changes that let the CA find a service. Its order
// fails without them, and is then not repeated for minutes, or hours.
func (p *Provider) awaitedRecords(s *resource.Service) (records []resource.Address) {
	if p.underDNS[s.Name] {
		return nil
	}
	for _, domain := range s.Hostnames() {
		for _, kind := range []string{"A", "AAAA", "CNAME"} {
			records = append(records, resource.KindDNS.Address(domain, kind))
		}
	}
	return records
}
