//go:build live

package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/transport"
)

// TestLiveMaster has what only the master does: certificates of one's own, routes, replicas and canaries.
func TestLiveMaster(t *testing.T) {
	t.Parallel()
	l := newLab(t, "solo", 81)
	openAPI := `firewall.api = { ports = [6880], source = ["198.51.100.0/24"] }`
	l.vm("edge", 10, openAPI)
	l.service("edge", "web", "1", `domains = ["www.solo.test", "old.solo.test"]`, "host_port = 8000")
	l.service("edge", "db", "1", `domain = "db.solo.test"`, `volume.path = "/data"`)
	l.step("day one")
	l.apply()
	l.serves("old/", "1")
	started := l.controllerStart()

	l.step("a domain comes and one goes")
	l.service("edge", "web", "2", `domains = ["www.solo.test", "new.solo.test"]`, "host_port = 8000")
	l.apply()
	l.serves("new/", "2")
	l.equal(l.on("edge", "curl -sk -o /dev/null -w '%{http_code}' --resolve old.solo.test:443:127.0.0.1 https://old.solo.test/"), "404")
	l.equal(l.controllerStart(), started)

	l.step("replicas go from one to two: the volumes change now, with consent, and not at the next update")
	l.service("edge", "db", "1", `domain = "db.solo.test"`, `volume.path = "/data"`, "replicas = 2")
	l.expect(l.orca("apply", "--yes"), 1, "--allow-destroy service/db")
	l.apply("--allow-destroy=service/db")
	l.equal(l.containers("orca-db", "{{.Names}}:{{.Mounts}}"), "orca-db-0:orca-db-0-data orca-db-1:orca-db-1-data")
	l.service("edge", "db", "1", `domain = "db.solo.test"`, `volume.path = "/data"`)
	l.apply("--allow-destroy=service/db")
	l.equal(l.containers("orca-db", "{{.Names}}:{{.Mounts}}"), "orca-db:orca-db-data")

	l.step("a stray container")
	l.on("edge", "docker run -d --name orca-db-7 --label orca.managed=true "+l.image+"1")
	l.expect(l.apply(), 0, "stray container: orca-db-7 on edge")
	l.equal(l.containers("orca-db", "{{.Names}}"), "orca-db")

	l.step("canaries: a good one, a bad one, and a good one")
	canary := func(tag string) {
		l.service("edge", "shop", tag, `domain = "shop.solo.test"`, `deploy.strategy = "canary"`)
	}
	for _, tag := range []string{"1", "2"} {
		canary(tag)
		l.apply()
		l.equal(l.containers("orca-shop", "{{.Names}}:{{.Image}}"), "orca-shop:"+l.image+tag)
	}
	canary("crash")
	l.expect(l.orca("apply", "--yes"), 1, "crash loop", "the old version still serves")
	for range 20 {
		l.equal(l.request(http.MethodGet, "shop/", ""), "2")
	}
	canary("3")
	l.apply()
	l.serves("shop/", "3")

	l.step("a certificate of one's own: missing, new, and renewed")
	l.service("edge", "db", "1", `domain = "db.solo.test"`, `volume.path = "/data"`, ownCertificate)
	l.expect(l.orca("apply", "--yes"), 1, "tls_cert: /etc/own.pem is not on edge")
	l.vm("edge", 10, openAPI, certificateFiles)
	l.issue("first", "db.solo.test", 48*time.Hour)
	l.apply()
	l.equal(l.issuer("db"), "first")
	l.expect(l.orca("status"), 0, "db.solo.test is served with a certificate that expires on")
	l.issue("second", "db.solo.test", year)
	l.apply()
	l.equal(l.issuer("db"), "second")

	l.step("the controller restarts, with no orca running")
	l.on("edge", "systemctl restart orca")
	l.serves("www/", "2")
	l.eventually("db's issuer", "second", func() string { return l.issuer("db") })

	l.step("another CA, and back")
	first, overlay := l.issuer("www"), l.read(liveOverlay)
	l.write(liveOverlay, overlay+fmt.Sprintf("acme_directory = %q\n", l.otherCA()))
	l.apply()
	if now := l.issuer("www"); now == first || !strings.HasPrefix(now, "Pebble") {
		t.Errorf("the issuer was %q, and is %q", first, now)
	}
	l.write(liveOverlay, overlay)
	l.apply()
	l.serves("www/", "2")

	l.step("local = true, on a controller as it comes")
	l.local()
	l.destroy()
}

func (l *lab) controllerStart() string {
	return l.on("edge", "systemctl show --value -p ActiveEnterTimestampMonotonic orca")
}

// containers describes those on the master whose name has the text in it.
func (l *lab) containers(name, format string) string {
	return l.on("edge", fmt.Sprintf("docker ps -a --no-trunc --filter name=%s --format '%s' | sort | xargs", name, format))
}

// issuer returns who has issued the certificate that a client is shown.
func (l *lab) issuer(host string) string {
	domain := host + "." + l.zone
	cert, err := transport.Certificate(l.test.Context(), l.dial, domain+":443", domain)
	if err != nil {
		return err.Error()
	}
	return cert.Issuer.CommonName
}

// otherCA starts a second Pebble, with a root of its own, and returns its directory.
func (l *lab) otherCA() string {
	operator, err := url.Parse("//" + os.Getenv("LAB_REGISTRY"))
	l.check(err)
	address, home := operator.Hostname()+":14001", filepath.Dir(os.Getenv("LAB_CONTROLLER"))
	config, err := json.Marshal(doc{"pebble": doc{
		"listenAddress": address, "certificate": home + "/cert.pem", "privateKey": home + "/key.pem", "httpPort": 80, "tlsPort": 443,
	}})
	l.check(err)
	l.write("pebble.json", string(config))
	pebble := exec.Command("pebble", "-config", filepath.Join(l.dir, "pebble.json"), "-dnsserver", l.variables["PDNS_DNS_ADDR"])
	pebble.Env = []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0"}
	l.check(pebble.Start())
	l.t.Cleanup(func() {
		_ = pebble.Process.Kill()
		_ = pebble.Wait()
	})
	return "https://" + address + "/dir"
}

// local runs a local environment on a controller with no configuration, which takes the master's place meanwhile.
func (l *lab) local() {
	l.on("edge", "systemctl stop orca && mkdir -p /srv/dev/.orca && echo "+liveToken+" >/srv/dev/.orca/cluster.token && "+
		"systemd-run --unit dev --working-directory /srv/dev --setenv HOME=/srv/dev /usr/local/bin/orca server")
	dev := *l
	dev.world = &world{t: l.t, dir: l.test.TempDir(), variables: maps.Clone(l.variables)}
	dev.variables["ORCA_API_URL"] = "http://" + l.publicIP("www") + ":6880"

	dev.write(liveOverlay, "[env]\nlocal = true\n[secrets]\nfile = \"secrets.env\"\n[controller]\nsettle = \"1s\"\n")
	dev.write("secrets.env", "KEY=canary-local\n")
	dev.service("one", "front", "1", "host_port = 8001", `env.UPSTREAM = "${service.store.address}"`, `depends_on = ["store"]`)
	dev.service("two", "store", "1", `env.KEY = "${secrets.KEY}"`)
	l.on("edge", "curl -s --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:6880/api/v1/health")
	run := func(flags ...string) {
		l.t.Helper()
		dev.expect(dev.orca("apply", append(flags, "--yes", "--allow-plain-http")...), 0)
		dev.expect(dev.orca("plan", "--detailed-exitcode", "--allow-plain-http"), 0)
	}
	run()
	l.equal(l.on("edge", "curl -fsS http://127.0.0.1:8001/upstream/env/KEY"), "canary-local")
	dev.remove("manifests/one/front.toml", "manifests/two/store.toml")
	run("--prune")
	l.equal(l.containers("orca-front", "{{.Names}}")+l.containers("orca-store", "{{.Names}}"), "")
	l.on("edge", "systemctl stop dev && systemctl start orca")
	l.apply()
}
