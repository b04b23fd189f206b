package sandbox

import (
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

// acmeEmail returns that of a cluster.toml, if it has one.
func acmeEmail(clusterTOML string) string {
	var config struct {
		Cluster struct {
			ACMEEmail string `toml:"acme_email"`
		}
	}
	_ = toml.Unmarshal([]byte(clusterTOML), &config)
	return config.Cluster.ACMEEmail
}

// hasRecord reports whether a CA would find a domain. One outside the
// environment's zones is somebody else's to keep, and counts as found.
func (s *Sandbox) hasRecord(env *resource.Environment, domain string) bool {
	if !slices.ContainsFunc(env.Zones, func(z resource.Zone) bool { return strings.HasSuffix("."+domain, "."+z.Name) }) {
		return true
	}
	_, parent, _ := strings.Cut(domain, ".")
	return slices.ContainsFunc([]string{"A", "AAAA", "CNAME"}, func(typ string) bool {
		return len(s.DNS.Lookup(domain, typ)) > 0 || len(s.DNS.Lookup("*."+parent, typ)) > 0
	})
}

// proxy returns where on loopback a host's port 443 is, or "" if nothing listens
// there. It answers 200 for a domain that is routed, and 404 for any other.
func (st *site) proxy(h *hosts.Host) string {
	runs := !st.env().Installs() || h.Active("orca.service") || h.Active("orca-agent.service")
	if !runs || st.controller.KeyPair(h.Name, "") == nil {
		return ""
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.proxies[h.Name] == nil {
		st.proxies[h.Name] = st.serveHTTPS(h.Name)
	}
	return st.proxies[h.Name].Listener.Addr().String()
}

func (st *site) serveHTTPS(node string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !st.controller.Routed(node, r.TLS.ServerName) {
			http.NotFound(w, r)
		}
	}))
	byName := func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if pair := st.controller.KeyPair(node, hello.ServerName); pair != nil {
			return pair, nil
		}
		return nil, errors.New("the node serves no HTTPS")
	}
	server.Listener = tls.NewListener(server.Listener, &tls.Config{GetCertificate: byName})
	// A client that rejects a certificate is no news.
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.Start()
	return server
}

func (st *site) closeProxies() {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, server := range st.proxies {
		server.Close()
	}
}
