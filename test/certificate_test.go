package test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"
)

// selfSigned returns a certificate for a domain and its key, in PEM.
func (w *world) selfSigned(issuer, domain string, lifetime time.Duration) (cert, key string) {
	w.t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	w.check(err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: issuer}, DNSNames: []string{domain}, NotAfter: time.Now().Add(lifetime)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	w.check(err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	w.check(err)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("CERTIFICATE", der), encode("PRIVATE KEY", keyDER)
}

const (
	// ownCertificate is for a service, and certificateFiles for its VM.
	ownCertificate   = "tls_cert = \"/etc/own.pem\"\ntls_key = \"/etc/own.key\""
	certificateFiles = "files.\"/etc/own.pem\".source = \"own.pem\"\nfiles.\"/etc/own.key\".content = \"${secrets.OWN_KEY}\""
	year             = 365 * 24 * time.Hour
)

// issue puts a new certificate where certificateFiles takes it from.
func (w *world) issue(issuer, domain string, lifetime time.Duration) {
	cert, key := w.selfSigned(issuer, domain, lifetime)
	w.write("own.pem", cert)
	w.write("secrets.env", "OWN_KEY='"+key+"'\n")
}
