package controller

import (
	"crypto/tls"
	"crypto/x509"
	"time"
)

// FallbackName is that of the self-signed certificate which a node serves for a
// domain that it has none for.
const FallbackName = "orca-fallback.invalid"

const (
	day      = 24 * time.Hour
	lifetime = 90 * day
)

// A proxy is the certificates of one node, each by domain.
type proxy struct {
	loaded  map[string]*tls.Certificate
	issued  map[string]*tls.Certificate // on disk
	refused map[string]bool             // orders that failed, and are not repeated
}

func newProxy() *proxy {
	return &proxy{loaded: map[string]*tls.Certificate{}, issued: map[string]*tls.Certificate{}, refused: map[string]bool{}}
}

func (p *proxy) restart() {
	clear(p.loaded)
	clear(p.refused)
}

// loadCertificates gives the master one for each domain that lacks it. A failure
// is only logged.
func (c *Controller) loadCertificates(s *spec) {
	if c.acmeEmail == "" {
		return
	}
	p := c.nodes[0].proxy
	for _, domain := range s.domains() {
		switch {
		case p.loaded[domain] != nil:
		case s.TLSCert != nil && s.TLSKey != nil:
			chain, _ := c.config.ReadFile(*s.TLSCert)
			key, _ := c.config.ReadFile(*s.TLSKey)
			if pair, err := tls.X509KeyPair([]byte(chain), []byte(key)); err == nil {
				p.loaded[domain] = &pair
			}
		default:
			c.order(p, domain)
		}
	}
}

// loadAgentCertificates goes by the containers' labels, which do not have tls_cert.
func (c *Controller) loadAgentCertificates(n *node) {
	for _, k := range c.containersOn(n) {
		for _, domain := range k.Domains {
			if k.State == Running && n.proxy.loaded[domain] == nil {
				c.order(n.proxy, domain)
			}
		}
	}
}

func (c *Controller) order(p *proxy, domain string) {
	if p.issued[domain] == nil {
		if p.refused[domain] || !c.config.HasRecord(domain) {
			p.refused[domain] = true
			return
		}
		p.issued[domain] = c.ca.issue(domain, lifetime)
	}
	p.loaded[domain] = p.issued[domain]
}

// KeyPair returns what a node presents to a client that asks for a domain, or nil
// if it serves no HTTPS: it is unknown, or a master without acme_email.
func (c *Controller) KeyPair(node, domain string) *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch n := c.node(node); {
	case n == nil || n.master && c.acmeEmail == "":
		return nil
	case n.proxy.loaded[domain] != nil:
		return n.proxy.loaded[domain]
	}
	return c.ca.fallback()
}

// Certificate returns the certificate of KeyPair, or nil.
func (c *Controller) Certificate(node, domain string) *x509.Certificate {
	if pair := c.KeyPair(node, domain); pair != nil {
		return pair.Leaf
	}
	return nil
}

// ExpireSoon makes a node serve a domain with a certificate that has three days
// left, as after renewals that failed. Once restarted, it would order another.
func (c *Controller) ExpireSoon(node, domain string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.machine(node).proxy
	p.loaded[domain] = c.ca.issue(domain, 3*day)
	delete(p.issued, domain)
}

// Root returns the certificate of the simulated CA.
func (c *Controller) Root() *x509.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ca.root().Leaf
}
