package sandbox

import (
	"crypto/ed25519"
	"encoding/pem"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

// An environment with [ssh] lives on simulated hosts. Its controller answers
// only once its unit has been started, an agent joins only with the master's
// token, and its own PowerDNS answers only while that container runs.

// site is such an environment. It implements hosts.World.
type site struct {
	box        *Sandbox
	env        *resource.Environment
	controller *Controller
	network    *hosts.Network
	key        string // the operator's, in PEM
	dns, probe string // addresses on loopback
}

func (s *Sandbox) newSite(env *resource.Environment, c *Controller) *site {
	_, private, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(private, "sandbox")
	signer, _ := ssh.NewSignerFromKey(private)
	st := &site{box: s, env: env, controller: c, key: string(pem.EncodeToMemory(block))}
	st.network = hosts.Start(st, signer.PublicKey())
	st.dns = hostOf(s.serve("powerdns", http.HandlerFunc(st.serveDNS)))
	st.probe = hostOf(s.serve("probe", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	s.closers = append(s.closers, st.network.Close)
	return st
}

func hostOf(address string) string {
	u, _ := url.Parse(address)
	return u.Host
}

// Restarted implements hosts.World.
func (st *site) Restarted(h *hosts.Host, unit string) {
	token := strings.TrimSpace(h.Find("/.orca/cluster.token"))
	switch master := st.network.Host(st.env.Master()); {
	case unit == "orca.service":
		st.controller.AddToken(token, controller.Admin)
	case unit == "orca-agent.service" && master != nil && strings.Contains(h.Find("/agent.env"), "="+master.Find("/.orca/cluster.token")):
		st.controller.Join(h.Name)
	}
}

// Containers implements hosts.World.
func (st *site) Containers(vm string) []controller.Container {
	return slices.DeleteFunc(st.controller.Containers(), func(c controller.Container) bool { return c.Node != vm })
}

// Route implements hosts.World.
func (st *site) Route(from *hosts.Host, address string) string {
	ip, port, _ := net.SplitHostPort(address)
	switch {
	case ip == hosts.ContainerIP:
		return st.probe
	case ip != st.env.VM(from.Name).PrivateIP.String():
		return ""
	case port == strconv.Itoa(st.env.Controller.Port) && (!st.env.Installs() || from.Active("orca.service")):
		return hostOf(st.controller.URL)
	case slices.ContainsFunc(st.Containers(from.Name), st.isDNS):
		return st.dns
	}
	return ""
}

func (st *site) isDNS(c controller.Container) bool {
	return c.Service == st.env.DNS.Service && c.State == controller.Running
}

// serveDNS takes the key that the container of PowerDNS has been given.
func (st *site) serveDNS(w http.ResponseWriter, r *http.Request) {
	for _, c := range st.controller.Containers() {
		if st.isDNS(c) && slices.Contains(slices.Collect(maps.Values(c.Env)), r.Header.Get("X-API-Key")) {
			r.Header.Set("X-API-Key", DNSKey)
		}
	}
	st.box.DNS.ServeHTTP(w, r)
}

// adjust points orca at the hosts, and leaves to the tree what it says itself.
func (st *site) adjust(variables map[string]string) {
	variables["ORCA_SSH_PROXY"], variables["ORCA_SSH_KEY"] = st.network.Proxy(), st.key
	if master := st.env.VM(st.env.Master()); master != nil {
		variables["ORCA_API_URL"] = "http://" + net.JoinHostPort(master.PrivateIP.String(), strconv.Itoa(st.env.Controller.Port))
	}
	if st.env.Secrets.Bootstrap != "" && st.env.Installs() {
		variables["ORCA_TOKEN"] = ""
	}
	if st.env.DNS.URL != "" && st.env.DNS.Service != "" {
		variables["PDNS_API_URL"], variables["PDNS_API_KEY"] = "", ""
	}
}
