package controller

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"path"
	"strconv"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// expiresSoon is well inside the 30 days at which the controller renews, so a
// certificate that gets there is one whose renewal has been failing.
const expiresSoon = 21 * 24 * time.Hour

// certificates returns what the domains of a service are served with, as far as that can be seen.
func (p *Provider) certificates(ctx context.Context, status *statusEntry) (all []resource.Certificate) {
	vm, direct := p.witnessOf(status.Node), p.masterProxy()
	for _, domain := range status.Domains {
		var served *x509.Certificate
		var err error
		switch {
		case vm != "" && p.silent[vm] == nil:
			served, err = p.cfg.Hosts.Served(ctx, vm, domain)
		case p.cfg.Hosts == nil && direct != "" && p.cluster.onMaster(status.Node):
			served, err = transport.Certificate(ctx, new(net.Dialer).DialContext, direct, domain)
			if err != nil {
				return nil // a firewall may let only the API through
			}
		default:
			return nil
		}
		c := resource.Certificate{Domain: domain, Problem: "is not served over HTTPS"}
		if err == nil {
			c.Issuer, c.Expires = served.Issuer.CommonName, served.NotAfter
			c.Problem = cmp.Or(judge(served, domain, p.cluster.now), p.notItsOwn(ctx, status.Name, vm, served))
		} else if p.cluster.ACMEContact == "" {
			c.Problem += ", since cluster.toml has no acme_email"
		}
		all = append(all, c)
	}
	return all
}

// masterProxy returns the address of the master's HTTPS port, if the API's
// address is that of the master itself and not of a proxy or a tunnel.
func (p *Provider) masterProxy() string {
	u, err := url.Parse(p.cfg.URL)
	if err != nil {
		return ""
	}
	local := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
	if local || u.Port() != strconv.Itoa(p.run.Env.Controller.Port) {
		return ""
	}
	return net.JoinHostPort(u.Hostname(), "443")
}

// judge says what is wrong with a domain's certificate, or returns "". Who has
// issued it does not count: this machine need not trust what the clients do.
func judge(c *x509.Certificate, domain string, now time.Time) string {
	day := c.NotAfter.UTC().Format(time.DateOnly)
	switch {
	case resource.IsFallback(c):
		return "is served with the controller's self-signed certificate"
	case c.VerifyHostname(domain) != nil:
		return "is served with a certificate for " + cmp.Or(list(c.DNSNames), "another name")
	case now.After(c.NotAfter):
		return "is served with a certificate that expired on " + day
	case c.NotAfter.Sub(now) < expiresSoon:
		return "is served with a certificate that expires on " + day
	}
	return ""
}

// notItsOwn says so if a service has a tls_cert, and another certificate is served.
func (p *Provider) notItsOwn(ctx context.Context, service, vm string, served *x509.Certificate) string {
	s := p.run.Env.Service(service)
	if s == nil || !s.HasOwnCertificate() || vm == "" || vm != p.run.Env.Master() || !path.IsAbs(s.TLSCert) {
		return ""
	}
	data, err := p.cfg.Hosts.ReadFile(ctx, vm, s.TLSCert)
	if block, _ := pem.Decode(data); err == nil && block != nil && string(block.Bytes) == string(served.Raw) {
		return ""
	}
	return fmt.Sprintf("is served with another certificate than %s", s.TLSCert)
}
