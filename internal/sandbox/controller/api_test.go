package controller_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"yourplatform.com/orca/internal/sandbox/controller"
)

func TestRoles(t *testing.T) {
	c := newCluster(t, "")
	c.AddToken("v", controller.Viewer)
	c.AddToken("d", controller.Deployer)
	for _, test := range []struct {
		authorization, route string
		status               int
	}{
		{"", "GET /health", 200},
		{"", "GET /status", 401},
		{"Bearer wrong", "GET /status", 401},
		{"bearer root", "GET /status", 401},
		{"Bearer v", "GET /status", 200},
		{"Bearer v", "POST /stop", 403},
		{"Bearer d", "POST /stop", 200},
		{"Bearer d", "GET /status", 200},
		{"Bearer d", "GET /secrets", 403},
		{"Bearer d", "POST /services/a/remove", 403},
		{"Bearer d", "GET /whoami", 403},
		{"Bearer root", "GET /whoami", 404},
		{"Bearer root", "GET /services/a", 405},
		{"Bearer root", "POST /secrets/usage", 405},
	} {
		r := newRequest(test.route, "")
		r.Header.Set("Authorization", test.authorization)
		if body := c.send(r, test.status); json.Valid([]byte(body)) != (test.status == 200) {
			t.Errorf("%+v: only success is JSON, got %q", test, body)
		}
	}
}

func TestBodyLimit(t *testing.T) {
	newCluster(t, "").call("POST /deploy", strings.Repeat(" ", 2<<20)+"{}", 413)
}

func TestRecordLacksUnknownKeys(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", `"Port":1,"user":"x","domain":null,"replicas":"auto","volume":{"path":"/d","mode":1}`))
	record, _ := c.Record("a")
	equal(t, string(record), `{"image":"a:1","name":"a","replicas":"auto","volume":{"path":"/d"}}`)
}

func TestClusterInfo(t *testing.T) {
	c := newCluster(t, "")
	c.Join("gone")
	c.Leave("gone")
	c.Join("silent")
	c.Disconnect("silent")
	before := time.Now()
	var info struct {
		Version string
		Nodes   []struct {
			ID        uint64 `json:"node_id"`
			Address   string
			Heartbeat time.Time `json:"last_heartbeat"`
		}
	}
	if err := json.Unmarshal([]byte(c.call("GET /cluster/info", "", 200)), &info); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, n := range info.Nodes {
		got = append(got, fmt.Sprint(n.Address, " fresh=", n.Heartbeat.After(before.Add(-time.Second))))
	}
	equal(t, got, []string{"edge:6880 fresh=true", "data:6881 fresh=true", "silent:6881 fresh=false"})
	equal(t, info.Version, "0.3.2")
	equal(t, info.Nodes[0].ID > math.MaxInt64, true)
}

func TestSecretUsage(t *testing.T) {
	c := newCluster(t, "")
	equal(t, c.call("GET /secrets", "", 200), `{"keys":[]}`)
	c.setSecret("A", "global")
	c.setSecret("p.A", "${secrets.B}")
	c.setSecret("B", "b")
	c.deploy(200, service("a", "a:1", `"project":"p","mounts":["${secrets.B}"],"env":{"X":"${secrets.A} ${secrets.B}"}`))
	equal(t, c.Containers()[0].Mounts, []string{"${secrets.B}"})

	contains(t, c.deploy(500, service("a", "a:2", `"env":{"X":"${secrets.Z}${secrets.Y}"}`)), "unknown secret(s) referenced: Y, Z")
	c.shows("a", "a:1 running")

	c.call("DELETE /secrets/B", "", 200)
	equal(t, c.Secrets(), map[string]string{"A": "global", "p.A": "${secrets.B}"})
	equal(t, c.call("GET /secrets/usage", "", 200), `{"secrets":[{"in_store":true,"key":"A","refs":[],"scope":null},`+
		`{"in_store":false,"key":"B","refs":[{"project":"p","service_name":"a"}],"scope":null},`+
		`{"in_store":true,"key":"p.A","refs":[{"project":"p","service_name":"a"}],"scope":"p"}]}`)
	contains(t, c.call("DELETE /services/a", "", 500), "unknown secret(s)")
	c.call("POST /services/a/remove", "", 409)
}

func TestLogs(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", onAgent))
	c.SetLogs("a", "1\n2\n3\n")
	equal(t, c.call("GET /services/a/logs?tail=2", "", 200), "2\n3")
	c.Disconnect("data")
	c.call("GET /services/a/logs", "", 503)
}

func TestRemove(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", onAgent, `"volume":{"path":"/d"}`), service("b", "b:1", onAgent))
	equal(t, c.call("POST /services/a/remove", "", 200), `{"kept":["volume orca-a-data"],"removed":"a"}`)
	c.call("POST /services/a/remove", "", 404)
	c.Disconnect("data")
	c.call("DELETE /services/b", "", 200)
	c.call("POST /services/b/remove", "", 409)
	c.call("POST /services/b/remove?force=true", "", 200)
	c.shows("b", "absent")
	c.runs("orca-b b:1 data")
}

func TestScaleAndRollbackAreNotSaved(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1"), service("b", "b:1"))
	c.call("POST /services/a/rollback", "", 500)
	c.deploy(200, service("a", "a:2"))
	c.call("POST /services/a/rollback", "", 200)
	c.call("POST /services/b/scale", `{"replicas":0}`, 200)
	c.runs("orca-a a:1 edge")
	c.RestartMaster()
	c.shows("a", "a:2 running")
	c.shows("b", "b:1 running")
}

func TestVersion031CannotRemove(t *testing.T) {
	c := newCluster(t, "v0.3.1")
	c.deploy(200, service("a", "a:1", onAgent, `"project":"p"`), service("b", "b:1", `"project":"p"`))
	equal(t, c.call("POST /services/a/remove", "", 404), "")
	contains(t, c.call("DELETE /projects/p", "", 200), `"stopped":["a","b"]`)
	c.shows("a", "a:1 paused")
	c.runs("orca-a a:1 data")
}

func TestOldVersionChecksLess(t *testing.T) {
	c := newCluster(t, "0.2.12")
	c.deploy(200, service("a", "a:1", `"env":{"P":"${secrets.P}"}`), service("b", "b:1", `"depends_on":["a"]`))
	equal(t, c.Containers()[0].Env["P"], "${secrets.P}")
	c.deployStarts("a", service("a", "a:2"))
	c.deployStarts("", service("a", "a:2", `"resources":{"memory":"256m"}`))
}

func TestConcurrentUse(t *testing.T) {
	c := newCluster(t, "")
	c.Break("a:1", controller.CrashLoops)
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			name := fmt.Sprint("s", i)
			c.Join(name)
			c.setSecret(name, "x")
			c.deploy(200, service(name, "a:1", onAgent))
			c.shows(name, "a:1 running")
			c.Containers()
		})
	}
	wg.Wait()
	equal(t, len(c.Containers()), 8)
}
