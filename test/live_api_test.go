//go:build live

package test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// TestLiveControllerAPI holds the real controller to the cases that the simulator passes.
func TestLiveControllerAPI(t *testing.T) {
	t.Parallel()
	l := newLab(t, "api", 83)
	const open = `firewall.test = { ports = [80, 443, 6880], source = ["198.51.100.0/24"] }`
	l.vm(apiMaster, 10, open)
	l.vm(apiAgent, 20, open, "public_ip = true")
	l.write("dns/zone", l.read("dns/zone")+"*.edge A ${vm.edge.public_ip}\n*.data A ${vm.data.public_ip}\n")
	l.write("cluster.toml.tmpl", l.read("cluster.toml.tmpl")+"[deploy]\nadopt_interval_secs = 3\n")
	l.step("installing the controller")
	l.expect(l.orca("apply", "--yes"), 0)
	newLiveRun(t, *l, "t-").awaitAgent()

	// The cases share the cluster, and with LIVE_KEEP so do the runs.
	var serial atomic.Int64
	serial.Store(time.Now().Unix() * 100)
	run := func(cases []apiCase) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				a := newLiveRun(t, *l, fmt.Sprint("t-", serial.Add(1)))
				defer a.tidy()
				c.run(a)
			})
		}
	}
	l.step("the cases that leave the nodes alone")
	var lanes sync.WaitGroup
	for _, cases := range apiLanes() {
		lanes.Go(func() { run(cases) })
	}
	lanes.Wait()
	l.step("the others")
	run(clusterCases())
}

// newLiveRun has the lab report to the case's own test. All prefixes should be the
// same up to their first hyphen, or each would take one of Docker's few networks.
func newLiveRun(t *testing.T, l lab, prefix string) *apiRun {
	l.world, l.test = &world{t: t, dir: l.dir, variables: l.variables}, t
	return &apiRun{
		t: t, apiCluster: realCluster{&l}, prefix: prefix, image: l.image, url: "http://any.edge.api.test:6880", token: liveToken,
		client: &http.Client{Transport: &http.Transport{DialContext: l.dial, DisableKeepAlives: true}, Timeout: 5 * time.Minute},
	}
}

// tidy takes a case's containers away for good, so that the next has a quiet cluster.
func (a *apiRun) tidy() {
	for _, s := range a.services() {
		if s.Status != "paused" {
			_, _, _ = a.send(a.t.Context(), "DELETE /services/"+s.Name, "") // a case may leave one that cannot be paused
		}
	}
	for _, node := range []string{apiMaster, apiAgent} {
		a.command(node, "sh", "-c", "docker ps --all --quiet --filter name=orca-~ | xargs --no-run-if-empty docker rm --force")
	}
}

// A realCluster is an apiCluster in the lab.
type realCluster struct{ *lab }

func (r realCluster) command(node string, words ...string) string {
	r.t.Helper()
	script := shellquote.Join(words...)
	if strings.HasPrefix(script, "docker inspect") {
		script += " || true" // a container may have gone since it was listed, and the others are still printed
	}
	return r.on(node, script)
}

func (r realCluster) writeFile(node, path, text string) {
	r.t.Helper()
	r.on(node, shellquote.Join("printf", "%s", text)+" >"+shellquote.Join(path))
}

func (r realCluster) removeFile(node, path string) {
	r.t.Helper()
	r.command(node, "rm", path)
}

func (r realCluster) visit(node, domain string) (cert *x509.Certificate, routed bool) {
	client := &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return r.dial(ctx, network, "any."+node+"."+r.zone+":443")
		},
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // the cases look at wrong certificates too
		DisableKeepAlives: true,
	}}
	resp, err := client.Get("https://" + domain)
	if err != nil {
		return nil, false
	}
	defer resp.Body.Close()
	return resp.TLS.PeerCertificates[0], resp.StatusCode != http.StatusNotFound
}

func (realCluster) simulate(func(*controller.Controller)) {}

func (realCluster) patience() (tries int, pause time.Duration) { return 400, 250 * time.Millisecond }
