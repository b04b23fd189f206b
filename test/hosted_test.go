package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

const (
	prodOverlay = "overlays/prod/overlay.toml"
	appKey      = `env.KEY = "${secrets.APP_KEY}"`
	appDomain   = `domain = "app.hosted.test"`
)

// hostedWorld has the smallest tree that runs its own controller, Infisical and
// PowerDNS, all on vm-a. The service app is on the private vm-b, behind a forwarder,
// and has a secret from Infisical. Nothing is applied yet.
func hostedWorld(t tester, more ...func(*world)) *world {
	t.Helper()
	w := emptyWorld(t)
	w.write(prodOverlay, fmt.Sprintf(`[env]
cluster = "hosted"
ingress = "vm-a"
[controller]
version = "v0.3.0"
sha256 = %q
settle = "0s"
timeout = "20s"
[secrets]
service = "vault"
bootstrap = "overlays/prod/bootstrap.env.age"
[ssh]
jump = "vm-a"
[cloud]
cidr = "10.0.1.0/24"
[dns]
service = "pdns"
api_url = "http://${service.pdns.address:8081}"
api_key = "${secrets.PDNS_KEY}"
[dns.zone."hosted.test"]
template = "zone"
`, hosts.Checksum()))
	w.write("zone", "@ SOA ns1 ops 1 3600 900 1209600 300\n@ NS ns1\nns1 A ${vm.vm-a.public_ip}\n")
	w.machine("vm-a", 10, `role = "master"`)
	w.privateB(20)
	w.manifest("vm-a", "db", "db:1", `volume.path = "/data"`, `init_only = ["PASSWORD_FILE"]`, `env.PASSWORD_FILE = "/run/pw"`,
		`files."/run/pw".content = "${secrets.DB_PASSWORD}"`)
	w.manifest("vm-a", "vault", "vault:1", `domain = "vault.hosted.test"`, `depends_on = ["db"]`,
		`env.DB = "postgres://v:${secrets.DB_PASSWORD|url}@${service.db.address}/v"`)
	w.manifest("vm-a", "pdns", "pdns:1", `extra_ports = ["${vm.self.private_ip}:8081:8081"]`, `env.KEY = "${secrets.PDNS_KEY}"`)
	w.manifest("vm-b", "app", "app:1", appDomain, appKey)
	for _, add := range more {
		add(w)
	}
	w.use("prod")
	for _, name := range []string{"DB_PASSWORD", "PDNS_KEY"} { // which the bootstrap file has
		w.Infisical.Delete(w.env.Secrets.Environment, w.env.Secrets.Path, name)
	}
	w.setSecret("APP_KEY", "first-value")
	return w
}

// runningWorld is a hostedWorld that has been applied, for a parallel test.
func runningWorld(t *testing.T, more ...func(*world)) *world {
	t.Helper()
	t.Parallel()
	w := hostedWorld(t, more...)
	w.must("apply", "--yes")
	return w
}

// withThirdVM adds the public vm-c.
func withThirdVM(w *world) { w.machine("vm-c", 30) }

func (w *world) privateB(host int, keys ...string) {
	w.machine("vm-b", host, keys...)
	w.replace("vms/vm-b.toml", "public_ip = true\n", "")
}

// refuseToken makes Infisical refuse orca, until mend is called.
func (w *world) refuseToken() (mend func()) {
	w.variables["INFISICAL_TOKEN"] = "expired"
	return func() { w.variables["INFISICAL_TOKEN"] = sandbox.InfisicalToken }
}

// silenceDNS makes PowerDNS drop all requests, although its container runs.
func (w *world) silenceDNS() (mend func()) {
	w.Tap.Intercept(func(r sandbox.Request) sandbox.Fault {
		if r.System == "powerdns" {
			return sandbox.Drop
		}
		return sandbox.None
	})
	return func() { w.Tap.Intercept(nil) }
}

// silenceSSH makes a VM refuse connections, with hosts.Dial, or drop them, with hosts.Login.
func (w *world) silenceSSH(vm, verb string) (mend func()) {
	host := w.controller.Host(vm)
	host.Intercept(func(c hosts.Call) hosts.Fault {
		if c.Verb == verb {
			return hosts.Drop
		}
		return hosts.None
	})
	return func() { host.Intercept(nil) }
}

// A shownPlan is what the tests use of a plan's JSON.
type shownPlan struct {
	Changes []struct {
		Address  string
		DataLoss string `json:"data_loss"`
	}
	Notices []struct{ Address, Message string }
}

func (w *world) parsePlan(r result) (p shownPlan) {
	w.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &p); err != nil {
		w.t.Fatalf("%v\n%s", err, r)
	}
	return p
}

func (w *world) plan(flags ...string) shownPlan {
	w.t.Helper()
	return w.parsePlan(w.run("plan --format=json", flags...))
}

func (p shownPlan) addresses() (all []string) {
	for _, c := range p.Changes {
		all = append(all, c.Address)
	}
	return all
}

// consents returns --allow-destroy for each loss of data.
func (p shownPlan) consents() (flags []string) {
	for _, c := range p.Changes {
		if c.DataLoss != "" {
			flags = append(flags, "--allow-destroy="+c.Address)
		}
	}
	return flags
}

// notes reports whether one notice names both an address and, apart from that, a service.
func (p shownPlan) notes(address, service string) bool {
	for _, n := range p.Notices {
		text := n.Address + " " + n.Message
		if strings.Contains(text, address) && strings.Contains(strings.ReplaceAll(text, address, ""), service) {
			return true
		}
	}
	return false
}

// holdsBack checks that a plan leaves a change out, and says for whose sake.
func (w *world) holdsBack(address, service string, flags ...string) {
	w.t.Helper()
	if p := w.plan(flags...); slices.Contains(p.addresses(), address) || !p.notes(address, service) {
		w.t.Fatalf("with %q, want %s left out and a notice that names %s; got %+v", flags, address, service, p)
	}
}

// runs checks the image of a service's running container.
func (w *world) runs(service, image string) {
	w.t.Helper()
	if got := w.look().containers[service].Image; got != image {
		w.t.Fatalf("%s runs %q, want %q", service, got, image)
	}
}
