package controller

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"
)

// An authority is the simulated CA. It makes its keys when they are first needed.
type authority struct{ own, selfSigned *tls.Certificate }

func (a *authority) root() *tls.Certificate {
	if a.own == nil {
		a.own = sign(&x509.Certificate{
			Subject: pkix.Name{CommonName: "Simulated CA"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}, 3650*day, nil)
	}
	return a.own
}

func (a *authority) fallback() *tls.Certificate {
	if a.selfSigned == nil {
		template := &x509.Certificate{Subject: pkix.Name{CommonName: "self-signed"}, DNSNames: []string{FallbackName}}
		a.selfSigned = sign(template, 3650*day, nil)
	}
	return a.selfSigned
}

func (a *authority) issue(domain string, left time.Duration) *tls.Certificate {
	return sign(&x509.Certificate{Subject: pkix.Name{CommonName: domain}, DNSNames: []string{domain}}, left, a.root())
}

// sign makes a key and its certificate, which is self-signed if there is no
// issuer. It returns nil for a name that no certificate can have.
func sign(template *x509.Certificate, left time.Duration, issuer *tls.Certificate) *tls.Certificate {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template.NotAfter = time.Now().Add(left)
	template.NotBefore = time.Now().Add(min(left-lifetime, 0) - time.Hour)
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
