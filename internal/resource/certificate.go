package resource

import (
	"crypto/x509"
	"slices"
	"time"
)

// A Certificate is what a domain is served with.
type Certificate struct {
	Domain  string    `json:"domain"`
	Issuer  string    `json:"issuer,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// Problem says what is wrong with it, or is about to be.
	Problem string `json:"problem,omitempty"`
}

// IsFallback reports whether a certificate is the self-signed one that the
// controller shows for a domain that has none.
func IsFallback(c *x509.Certificate) bool {
	return slices.Contains(c.DNSNames, "orca-fallback.invalid")
}

// HasOwnCertificate reports whether the spec brings a certificate for its domains.
// With only one of the two keys the controller asks its CA.
func (s *Spec) HasOwnCertificate() bool {
	return s.TLSCert != "" && s.TLSKey != "" && len(s.Hostnames()) > 0
}
