//go:build real

package test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"yourplatform.com/orca/internal/sandbox/openstack"
)

// useLab points a world at the real OpenStack and PowerDNS of test/lab. The
// controller and Infisical stay simulators.
func (w *world) useLab(env string) {
	w.t.Helper()
	w.use(env)
	for _, name := range []string{"OS_AUTH_URL", "PDNS_API_URL"} {
		u, err := url.Parse(os.Getenv(name))
		w.check(err)
		if ip, err := netip.ParseAddr(u.Hostname()); err != nil || !ip.IsLoopback() {
			w.t.Fatalf("%s must be a lab server on loopback: run `make test-real`", name)
		}
	}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "OS_") && name != "OS_CLOUD" || strings.HasPrefix(name, "PDNS_") {
			w.variables[name] = value
		}
	}
	w.pace = 0
}

// lookup asks the lab's DNS server for a name's address.
func (w *world) lookup(name string) string {
	w.t.Helper()
	server := w.variables["PDNS_DNS_ADDR"]
	if host, _, _ := net.SplitHostPort(server); host != "127.0.0.1" {
		w.t.Fatalf("PDNS_DNS_ADDR must be on loopback")
	}
	answer, err := dns.Exchange(new(dns.Msg).SetQuestion(name+".", dns.TypeA), server)
	w.check(err)
	if len(answer.Answer) != 1 {
		w.t.Fatalf("%s: %v", name, answer)
	}
	return answer.Answer[0].(*dns.A).A.String()
}

// labServers lets the simulated hosts stand behind the lab's servers, whose
// addresses lead nowhere.
func (p *project) labServers() (all []openstack.Server) {
	for _, s := range p.list("servers") {
		addresses := fmt.Sprint(s["addresses"])
		all = append(all, openstack.Server{
			ID: s.text("id"), Name: s.text("name"), Status: s.text("status"),
			PrivateIP:  regexp.MustCompile(`10\.0\.\d+\.\d+`).FindString(addresses),
			FloatingIP: regexp.MustCompile(`203\.0\.113\.\d+`).FindString(addresses),
		})
	}
	return all
}

func TestRealPlatform(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "platform")
	w.useLab("prod")
	w.Servers = w.project().labServers
	for _, env := range []string{"prod", "stage"} {
		w.useLab(env)
		w.converge("--accept-new-host-keys") // no guest boots, so no console shows a key
	}
	w.useLab("prod")
	w.must("plan", "--detailed-exitcode")

	floating := map[string]string{}
	for _, s := range w.Servers() {
		if strings.HasPrefix(s.Name, "platform-") && s.Status == "ACTIVE" {
			floating[s.Name] = s.FloatingIP
		}
	}
	if len(floating) != 4 {
		t.Fatalf("servers: %v", floating)
	}
	for name, server := range map[string]string{
		"portal.yourplatform.com": "platform-prod-vm-edge", "portal.stage.yourplatform.com": "platform-stage-stage",
	} {
		if got := w.lookup(name); got != floating[server] {
			t.Errorf("%s is at %s, and %s at %q", name, got, server, floating[server])
		}
	}
	for _, env := range []string{"prod", "stage"} {
		w.useLab(env)
		w.destroy()
	}
}

func TestRealRandomTrees(t *testing.T) {
	for seed := range seeds(t, 2) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := emptyWorld(t) // not in parallel: it compares the whole project
			randomLife(w, seed, 2, w.useLab)
		})
	}
}

func TestRealImport(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	importStory(w, w.useLab)
}

// Ten applies in a row are killed with SIGKILL, each a little further on.
func TestRealKills(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	w.useLab("prod")
	random := rand.New(rand.NewPCG(1, 1))
	kills := 0
	for _, prepare := range []func() []string{func() []string { return nil }, w.update} {
		flags := prepare()
		for range 5 {
			cmd := w.command(append([]string{"apply", "--env=prod", "--yes", "--verbose"}, flags...)...)
			log, err := cmd.StderrPipe()
			w.check(err)
			w.check(cmd.Start())
			// A write is logged when it is answered, while those of other steps are in flight.
			left := 1 + random.IntN(2)
			for lines := bufio.NewScanner(log); lines.Scan(); {
				if line := lines.Text(); regexp.MustCompile(`^(POST|PUT|DELETE) `).MatchString(line) && !strings.Contains(line, "/tokens") {
					left--
					if left == 0 {
						w.check(cmd.Process.Kill())
						kills++
					}
				}
			}
			_ = cmd.Wait()
		}
		w.converge(flags...)
	}
	p := w.project()
	for collection, want := range map[string]int{
		"networks": 1, "subnets": 1, "routers": 1, "security-groups": 2, "ports": 2, "floatingips": 1, "servers": 2, "volumes": 1,
	} {
		if got := p.ours(collection); len(got) != want || kills != 10 {
			t.Errorf("after %d kills there are %d %s, want %d", kills, len(got), collection, want)
		}
	}
	w.destroy()
}

// bucket returns a new place in the lab's S3 server, and gives the world its credentials.
func (w *world) bucket(t *testing.T) string {
	endpoint := os.Getenv("S3_ENDPOINT")
	if !strings.HasPrefix(endpoint, "http://127.0.0.1:") {
		t.Skip("no S3 server: test/lab/s3-lab needs micromamba, or LAB_WEED_PREFIX with bin/weed in it")
	}
	w.variables["AWS_ENDPOINT_URL"] = endpoint
	for _, name := range []string{"AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"} {
		w.variables[name] = os.Getenv(name)
	}
	return fmt.Sprintf("s3://%s/test/%d", os.Getenv("S3_BUCKET"), rand.Uint64())
}

func TestRealLedger(t *testing.T) {
	t.Parallel()
	for name, story := range map[string]func(*world){
		"race": func(w *world) { w.race(5) }, "dead holder": (*world).outliveHolder, "unlock": (*world).unlockHolder,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, "shop")
			w.write("overlays/prod/overlay.toml", w.read("overlays/prod/overlay.toml")+fmt.Sprintf("[ledger]\nurl = %q\n", w.bucket(t)))
			story(w)
		})
	}
}
