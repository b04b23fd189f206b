//go:build live

package test

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// liveSites has the VM of each: the master, a public agent, and an agent behind a forwarder.
func liveSites() map[string]string {
	return map[string]string{"home": "edge", "blog": "side", "shop": "back"}
}

// newSitesLab returns a lab with those, all of which depend on the service queue.
func newSitesLab(t *testing.T, cluster string, subnet int) *lab {
	l := newLab(t, cluster, subnet)
	l.vm("edge", 10)
	l.vm("side", 20, "public_ip = true")
	l.vm("back", 30)
	l.write("secrets.env", "KEY=\"canary\\nof two lines\"\n")
	l.service("back", "queue", "1")
	l.release("1")
	return l
}

func (l *lab) release(tag string, keys ...string) {
	for name, vm := range liveSites() {
		l.service(vm, name, tag, append(keys, blueGreen, fmt.Sprintf("domain = %q", name+"."+l.zone),
			`health = "/"`, `depends_on = ["queue"]`, `env.KEY = "${secrets.KEY}"`)...)
	}
}

func (l *lab) loadSites() *load {
	for name := range liveSites() {
		l.serves(name+"/", "1")
	}
	return l.startLoad("home", "blog", "shop")
}

// isUncovered checks that each site is served by a version, and that nothing is left of a cover.
func (l *lab) isUncovered(tag string) {
	l.t.Helper()
	for name, vm := range liveSites() {
		l.equal(l.request("GET", name+"/", ""), tag)
		l.equal(l.on(vm, "{ docker ps -a --format '{{.Names}}'; ls /var/lib/orca-tree/.tasks; } 2>&1 | grep -E 'standin|cover' || true"),
			"")
	}
}

// withoutRegistry cuts the VMs off from it, until mend is called.
func (l *lab) withoutRegistry() (mend func()) {
	host, port, _ := net.SplitHostPort(os.Getenv("LAB_REGISTRY"))
	rule := func(verb string) {
		for _, vm := range liveSites() {
			l.on(vm, fmt.Sprintf("iptables %s OUTPUT -p tcp -d %s --dport %s -j REJECT --reject-with tcp-reset", verb, host, port))
		}
	}
	rule("-I")
	return func() { rule("-D") }
}

// withMailServer adds an HAProxy behind a forwarder, which logs and says who its client is.
func (l *lab) withMailServer() {
	image := os.Getenv("LAB_REGISTRY") + "/haproxy:2.6"
	l.replace(liveOverlay, "[secrets]", fmt.Sprintf("haproxy_image = %q\n[secrets]", image))
	l.write("manifests/back/mail.toml", fmt.Sprintf(`name = "mail"
image = %q
placement.node = "back"
resources.memory = "64Mi"
public_ports = ["25:2525"]
proxy_protocol = true
cmd = ["haproxy", "-db", "-f", "/haproxy.cfg"]
files."/haproxy.cfg".content = """
global
maxconn 10
frontend mail
mode http
bind :2525 accept-proxy
log stdout format raw daemon
http-request return status 200 content-type text/plain lf-string "client %%[src]"
"""
`, image))
}

func (l *lab) checkClientAddress() {
	conn, err := l.dial(l.test.Context(), "tcp", "home."+l.zone+":25")
	l.check(err)
	defer conn.Close()
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	answer, _ := io.ReadAll(conn)
	ip, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	_, said, _ := strings.Cut(string(answer), "client ")
	l.equal(said, ip)
	l.expect(l.orca("logs", "mail"), 0, "Connect from "+conn.LocalAddr().String())
}

func TestLiveBlueGreen(t *testing.T) {
	t.Parallel()
	l := newSitesLab(t, "covers", 98)
	l.withMailServer()
	l.apply()
	ld := l.loadSites()
	l.checkClientAddress()

	l.step("a mistyped tag, and a version that crashes")
	before := l.startedAt("edge", "side", "back")
	l.release("2")
	l.service("back", "queue", "typo")
	l.expect(l.orca("apply", "--yes"), 1, "service/queue: back has failed to pull")
	l.service("back", "queue", "1")
	l.release("crash")
	l.expect(l.orca("apply", "--yes"), 1, "this version cannot start", "the old version still serves, untouched", "3 failed")
	l.equal(l.startedAt("edge", "side", "back"), before)
	l.isUncovered("1")
	l.noneFailed(ld, "1")

	l.step("a deploy is killed while the stand-ins serve, and is finished")
	l.release("2")
	if !l.killAt("service/shop: waiting 10s", 3*time.Second, "apply") {
		t.Fatal("orca was not killed")
	}
	l.equal(l.request("GET", "shop/", "")+l.request("GET", "shop/env/KEY", ""), "2canary\nof two lines")
	l.apply()
	l.isUncovered("2")
	l.noneFailed(ld, "1", "2")

	l.step("a restart for a dependency's sake, and a rollback without the registry")
	l.service("back", "queue", "2")
	l.expect(l.apply(), 0, "service/home  (restart, blue-green)")
	mend := l.withoutRegistry()
	l.expect(l.orca("rollback", "--yes", "home", "blog", "shop"), 0)
	mend()
	l.isUncovered("1")
	ld.stop()
	l.noneFailed(ld, "1", "2")
	l.expect(l.orca("plan", "--detailed-exitcode"), 0)
	l.destroy()
}

// Promise 14.
func TestDrillTwentyDeploys(t *testing.T) {
	t.Parallel()
	l := newSitesLab(t, "twenty", 99)
	l.apply()
	ld := l.loadSites()
	for i := 1; i <= 20; i++ {
		tag, start := fmt.Sprint(1+i%3), time.Now()
		switch i {
		case 5:
			l.release(tag, `env.SILENT = "30s"`)
		case 9:
			l.service("back", "queue", "2")
			tag = fmt.Sprint(1 + (i-1)%3)
		case 12:
			l.write("secrets.env", "KEY=canary-rotated\n")
			tag = fmt.Sprint(1 + (i-1)%3)
		case 15:
			l.service("back", "queue", "3")
			l.release(tag)
		case 17:
			l.release(tag)
			l.replace("manifests/edge/home.toml", "health", "env.BUSY = \"30s\"\nhealth")
			l.replace("manifests/back/shop.toml", "health", "env.BUSY = \"30s\"\nhealth")
		case 19:
			l.expect(l.orca("restart", "home", "blog", "shop", "shop-ingress"), 0)
			tag = fmt.Sprint(1 + (i-1)%3)
		case 20:
			l.expect(l.orca("rollback", "--yes", "home", "blog", "shop", "--to=17"), 0)
			tag = fmt.Sprint(1 + 16%3)
		default:
			l.release(tag)
		}
		l.apply()
		l.step(fmt.Sprintf("deploy %d has taken %s", i, time.Since(start).Round(time.Second)))
		l.isUncovered(tag)
		l.noneFailed(ld, "1", "2", "3")
	}
	ld.stop()
	l.noneFailed(ld, "1", "2", "3")
	l.destroy()
}

func TestDrillCoversSurviveKills(t *testing.T) {
	t.Parallel()
	l := newSitesLab(t, "kills", 100)
	l.apply()
	ld := l.loadSites()

	l.step("a version that never gets ready")
	before := l.startedAt("edge", "side", "back")
	l.replace(liveOverlay, `"4m"`, `"20s"`)
	l.release("3", `env.BUSY = "1h"`)
	l.expect(l.orca("apply", "--yes"), 1, "GET / answers 503", "3 failed")
	l.replace(liveOverlay, `"20s"`, `"4m"`)
	l.equal(l.startedAt("edge", "side", "back"), before)
	l.noneFailed(ld, "1")

	tag := ""
	for i, at := range []struct {
		words string
		after time.Duration
	}{
		{"starting a stand-in", 300 * time.Millisecond},
		{"turning the requests to", 400 * time.Millisecond},
		{"service/home: waiting 10s", 10500 * time.Millisecond}, // as the service is sent
		{"service/blog: waiting 10s", 10500 * time.Millisecond},
		{"service/home: waiting for it to stay up", 0},
		{"service/home: turning the requests back", 150 * time.Millisecond},
		{"service/blog: turning the requests back", 150 * time.Millisecond},
		{"service/queue: home: waiting 10s", 12 * time.Second}, // as the dependents restart
	} {
		l.step("orca is killed at: " + at.words)
		if strings.Contains(at.words, "queue") {
			l.service("back", "queue", "2")
		} else {
			tag = fmt.Sprint(2 - i%2)
			l.release(tag)
		}
		if !l.killAt(at.words, at.after, "apply") {
			t.Fatal("orca was not killed")
		}
		time.Sleep(6 * time.Second) // for the agents' routes to follow
		l.apply()
		l.isUncovered(tag)
		l.noneFailed(ld, "1", "2")
	}

	l.step("the images of the last three versions stay")
	ld.stop()
	l.release("3")
	l.service("side", "extra", "crash")
	l.expect(l.orca("apply", "--yes"), 1, "1 failed")
	l.remove("manifests/side/extra.toml")
	l.apply("--prune")
	l.equal(l.on("side", "docker images --format '{{.Tag}}' "+strings.TrimSuffix(l.image, ":")+" | sort | xargs"), "1 2 3")
	l.destroy()
}
