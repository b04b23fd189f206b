package controller_test

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/sandbox/controller"
)

func TestAgentsRejoinAtTheThirdRequest(t *testing.T) {
	c := newCluster(t, "0.3.0")
	c.deploy(200, service("a", "a:1", onAgent))
	c.RestartMaster()
	c.shows("a", "a:1 stopped")
	for _, listed := range []bool{false, false, true} {
		equal(t, strings.Contains(c.call("GET /cluster/info", "", 200), "data:6881"), listed)
	}
	c.shows("a", "a:1 running")
}

func TestRebuild(t *testing.T) {
	c := newCluster(t, "0.3.0")
	c.deploy(200, service("a", "a:1", onAgent, `"restart_policy":"always"`), service("b", "b:1", onAgent))
	c.Rebuild("data", true)
	equal(t, c.starts(func() { c.RestartAgent("data") }), "b")
	c.Rebuild("data", false)
	c.runs()
	equal(t, c.starts(func() { c.RestartAgent("data") }), "a b")
}

func TestDeployReplacesAStray(t *testing.T) {
	c := newCluster(t, "0.3.0")
	c.Plant("edge", "orca-a", "stray:1")
	c.Plant("data", "a", "stray:1")
	c.shows("a", "absent")
	c.deploy(200, service("a", "a:1"))
	c.runs("orca-a stray:1 data", "orca-a a:1 edge")
}

func TestCertificates(t *testing.T) {
	recorded := false
	c := cluster{controller.New(controller.Config{Token: "root", Master: "edge", HasRecord: func(string) bool { return recorded }}), t}
	holder := service("a", "a:1", `"replicas":0,"domain":"a.test"`)
	c.deploy(200, holder)
	equal(t, c.Certificate("edge", "a.test"), nil)

	t.Log("a failed order is repeated only after a restart")
	c.RestartMasterWith(controller.Restart{ACMEEmail: "ops@a.test"})
	recorded = true
	c.deploy(200, holder)
	equal(t, c.Certificate("edge", "a.test").DNSNames, []string{controller.FallbackName})
	c.RestartMaster()

	roots := x509.NewCertPool()
	roots.AddCert(c.Root())
	validIn := func(d time.Duration) bool {
		options := x509.VerifyOptions{DNSName: "a.test", Roots: roots, CurrentTime: time.Now().Add(d)}
		_, err := c.Certificate("edge", "a.test").Verify(options)
		return err == nil
	}
	const week = 7 * 24 * time.Hour
	equal(t, validIn(week), true)
	c.ExpireSoon("edge", "a.test")
	equal(t, []bool{validIn(0), validIn(week)}, []bool{true, false})
}
