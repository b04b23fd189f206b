package host

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"slices"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// The master loads a tls_cert only for a domain that has no certificate yet, and
// merely logs a file that it cannot read. So the files are checked here, and a
// certificate that is not the one served takes a restart of the controller.

// Served returns the certificate that a VM's proxy shows for a domain.
func (p *Provider) Served(ctx context.Context, vm, domain string) (*x509.Certificate, error) {
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	if err != nil {
		return nil, err
	}
	return transport.Certificate(ctx, conn.Dial, "127.0.0.1:443", domain)
}

// ReadFile returns a file of a VM.
func (p *Provider) ReadFile(ctx context.Context, vm, name string) ([]byte, error) {
	files, err := p.filesOn(ctx, vm)
	if err != nil {
		return nil, err
	}
	return files.ReadFile(name, maxRead)
}

func (p *Provider) filesOn(ctx context.Context, vm string) (*remote.Files, error) {
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	if err != nil {
		return nil, err
	}
	return conn.Files()
}

// withOwnCertificate returns the services whose tls_cert the master is to serve.
func (p *Provider) withOwnCertificate() (services []*resource.Service) {
	env := p.run.Env
	for i := range env.Services {
		if s := &env.Services[i]; s.HasOwnCertificate() && s.Held == "" && s.Node() == env.Master() {
			services = append(services, s)
		}
	}
	return services
}

// certificatePath resolves a path as the controller does, from its working directory.
func certificatePath(h *host, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(h.home, "orca", name)
}

// readCertificates reads the files that the services name, and what is served in their place.
func (r *reader) readCertificates(ctx context.Context) error {
	for _, s := range r.withOwnCertificate() {
		if err := r.readFiles(certificatePath(r.host, s.TLSCert), certificatePath(r.host, s.TLSKey)); err != nil {
			return err
		}
		for _, domain := range s.Hostnames() {
			// A proxy that does not answer has loaded nothing.
			if served, err := r.Served(ctx, r.vm.Name, domain); err == nil {
				r.master.served[domain] = served
			}
		}
	}
	return nil
}

var errNotKnownYet = errors.New("its content is not known yet")

// contentAfterApply returns what a file will hold once the VM's declared files are written.
func (p *Provider) contentAfterApply(h *host, name string) ([]byte, error) {
	name = certificatePath(h, name)
	i := slices.IndexFunc(h.vm.Files, func(f resource.File) bool { return f.Path == name })
	if i >= 0 && p.run.Options.Covers(h.vm.FileAddress(h.vm.Files[i])) {
		f := h.vm.Files[i]
		for _, name := range resource.SecretNames(f.Content) {
			if _, known := p.cfg.Secrets.Lookup(name); !known {
				return nil, errNotKnownYet
			}
		}
		return p.fileBundle(h, new(resource.Diff), h.vm.FileAddress(f), f).files[0].data, nil
	}
	switch {
	case h.files[name] != nil:
		return h.files[name].data, nil
	case h.unborn && p.run.Facts.KeepsDisks(h.vm.Name):
		return nil, errNotKnownYet
	}
	return nil, fmt.Errorf("%s is not on %s", name, h.vm.Name)
}

func (p *Provider) ownCertificate(h *host, s *resource.Service) (*x509.Certificate, error) {
	chain, err := p.contentAfterApply(h, s.TLSCert)
	if err != nil {
		return nil, fmt.Errorf("tls_cert: %w", err)
	}
	key, err := p.contentAfterApply(h, s.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("tls_key: %w", err)
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s are not a certificate and its key in PEM", s.TLSCert, s.TLSKey)
	}
	return pair.Leaf, nil
}

// outdatedCertificates returns the services for which the controller has to restart.
// What is wrong with a certificate goes to d.
func (p *Provider) outdatedCertificates(h *host, d *resource.Diff) (outdated []*resource.Service) {
	for _, s := range p.withOwnCertificate() {
		at := resource.KindService.Address(s.Name)
		want, err := p.ownCertificate(h, s)
		if errors.Is(err, errNotKnownYet) {
			continue
		} else if err != nil {
			d.Block(at, err.Error(), fmt.Sprintf("Declare both under [vm.files] in vms/%s.toml, the key as ${secrets.NAME}.", h.vm.Name))
			continue
		}
		for _, domain := range s.Hostnames() {
			if want.VerifyHostname(domain) != nil {
				d.Noticef(at, "%s is not a certificate for %s", s.TLSCert, domain)
			}
		}
		if slices.ContainsFunc(s.Hostnames(), func(domain string) bool { return p.master.keepsServingOther(domain, want) }) {
			outdated = append(outdated, s)
		}
	}
	return outdated
}

// keepsServingOther reports whether a domain has another certificate, or none
// although its service is there. One that is yet to be sent gets its own then.
func (m *master) keepsServingOther(domain string, want *x509.Certificate) bool {
	served := m.served[domain]
	if served == nil || served.Equal(want) {
		return false
	}
	deployed := slices.ContainsFunc(m.containers, func(c resource.Container) bool { return slices.Contains(c.Domains, domain) })
	return deployed || !resource.IsFallback(served)
}
