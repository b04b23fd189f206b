package controller_test

import (
	"context"
	"testing"

	"yourplatform.com/orca/internal/sandbox/controller"
)

func TestDeployReplies(t *testing.T) {
	c := newCluster(t, "")
	equal(t, c.deploy(200), `{"deployed":[],"errors":[]}`)
	equal(t, c.deploy(206, service("a", "a:1"), `{"name":"b"}`), `{"deployed":["a"],"errors":["b: service 'b' has no image, module or build"]}`)
	contains(t, c.deploy(500, `{"name":"b"}`), `"deployed":[]`)
	for _, invalid := range []string{
		`"domain":"a.test","domains":["b.test"]`, `"restart_policy":"never"`,
		`"resources":{"memory":"256m"}`, `"resources":{"memory":"2GiB"}`, `"resources":{"memory":"2 Gi"}`, `"resources":{"memory":""}`,
	} {
		contains(t, c.deploy(400, service("a", "a:2"), service("b", "b:1", invalid)), `"errors":["service 'b': `)
	}
	c.runs("orca-a a:1 edge")
}

func TestBusyServiceIsInNeitherList(t *testing.T) {
	c := newCluster(t, "")
	c.Busy("a", 1)
	equal(t, c.deploy(200, service("a", "a:1")), `{"deployed":[],"errors":[]}`)
	c.runs()
	c.deployStarts("a", service("a", "a:1"))
}

func TestWhatReplacesAContainer(t *testing.T) {
	for _, pin := range []string{onMaster, onAgent} {
		for _, test := range []struct{ before, after, starts string }{
			{`"port":80`, `"port":81`, "a"},
			{`"port":null`, `"port":0`, "a"},
			{`"cmd":["x","y"]`, `"cmd":["y","x"]`, "a"},
			{`"resources":{"memory":"1Gi"}`, `"resources":{"memory":"1024Mi"}`, "a"},
			{`"resources":null`, `"resources":{}`, "a"},
			{`"env":{}`, `"env":{"A":""}`, "a"},
			{`"resources":{"cpu":1}`, `"resources":{"cpu":1.0}`, ""},
			{`"env":{}`, `"mounts":[]`, ""},
			{`"domain":"a.test"`, `"domains":["a.test"]`, ""},
			{`"liveness":{"path":"/"}`, `"liveness":{"path":"/up"}`, ""},
			{`"project":"p"`, `"depends_on":["z"]`, ""},
		} {
			t.Run(test.after, func(t *testing.T) {
				c := newCluster(t, "")
				c.deploy(200, service("a", "a:1", pin, test.before))
				c.deployStarts(test.starts, service("a", "a:1", pin, test.after))
			})
		}
	}
}

func TestNewSecretValueChangesNothing(t *testing.T) {
	c := newCluster(t, "")
	a := service("a", "a:latest", `"pull_policy":"always","env":{"P":"${secrets.P}"}`)
	c.setSecret("P", "old")
	c.deploy(200, a)
	c.setSecret("P", "new")
	c.deployStarts("", a)
	equal(t, c.Containers()[0].Env["P"], "old")
	c.call("POST /services/a/redeploy", "", 200)
	equal(t, c.Containers()[0].Env["P"], "new")
}

func TestFailedAgentDeployLooksApplied(t *testing.T) {
	c := newCluster(t, "")
	c.Break("a:2", controller.PullFails)
	c.deploy(200, service("a", "a:1", onAgent))
	for _, name := range []string{"a", "first"} {
		contains(t, c.deploy(500, service(name, "a:2", onAgent)), "deploy failed on agent")
		c.shows(name, "a:2 running")
	}
	c.Mend("a:2")
	c.deployStarts("", service("a", "a:2", onAgent), service("first", "a:2", onAgent))
	c.runs("orca-a a:1 data")
	c.deployStarts("a", service("a", "a:2", onAgent, `"env":{"ATTEMPT":"2"}`))
	c.runs("orca-a a:2 data")
}

func TestFailedMasterDeployIsUndone(t *testing.T) {
	c := newCluster(t, "")
	c.Break("a:2", controller.PullFails)
	c.deploy(200, service("a", "a:1"))
	c.deploy(500, service("a", "a:2"), service("first", "a:2"))
	c.shows("a", "a:1 running")
	c.shows("first", "a:2 stopped")
	equal(t, c.status("first").Failure.Reason, "ImagePullError")
	c.Mend("a:2")
	c.deployStarts("a first", service("a", "a:2"), service("first", "a:2"))
}

func TestOnlyATimeoutIsSavedAmongFailures(t *testing.T) {
	c := newCluster(t, "")
	c.Break("a:1", controller.TimesOut)
	c.Break("b:1", controller.PullFails)
	contains(t, c.deploy(500, service("a", "a:1", onAgent), service("b", "b:1", onAgent)), "did not complete within")
	c.RestartMaster()
	c.shows("a", "a:1 stopped")
	c.shows("b", "absent")
}

func TestHangingUpCancelsTheRest(t *testing.T) {
	c := newCluster(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	c.send(newRequest("POST /deploy", deployBody(service("a", "a:1"), service("b", "b:1"))).WithContext(ctx), 500)
	c.runs("orca-a a:1 edge")
	c.RestartMaster()
	c.shows("a", "absent")
}

func TestReplicasWithAnotherChangeLeavesOldContainers(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1"))
	c.deploy(200, service("a", "a:2", `"replicas":2`))
	c.deployStarts("", service("a", "a:2", `"replicas":2`))
	c.shows("a", "a:2 running")
	c.runs("orca-a a:1 edge", "orca-a-1 a:2 edge")
	c.deploy(200, service("a", "a:3", `"replicas":2,"volume":{"path":"/d"}`))
	c.runs("orca-a-0 a:3 edge", "orca-a-1 a:3 edge")
	equal(t, c.Containers()[0].Volume, "orca-a-0-data")
	c.deploy(200, service("a", "a:4"))
	c.runs("orca-a-0 a:3 edge")
}

func TestAgentRunsOneContainerOrNone(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", onAgent, `"replicas":3`))
	c.shows("a", "a:1 degraded")
	c.runs("orca-a a:1 data")
	c.deploy(200, service("a", "a:1", onAgent, `"replicas":0`))
	c.shows("a", "a:1 running")
	c.runs()
}

func TestDeployLeavesThePauseMark(t *testing.T) {
	for _, pin := range []string{onMaster, onAgent} {
		c := newCluster(t, "")
		c.deploy(200, service("a", "a:1", pin))
		c.call("DELETE /services/a", "", 200)
		c.runs()
		c.deployStarts("a", service("a", "a:1", pin))
		c.shows("a", "a:1 paused")
		equal(t, c.starts(func() { c.call("POST /services/a/start", "", 200) }), "")
		c.shows("a", "a:1 running")
	}
}

func TestReconnectReplacesWhatDiffers(t *testing.T) {
	c := newCluster(t, "")
	c.setSecret("P", "old")
	c.deploy(200, service("rotated", "a:1", onAgent, `"env":{"P":"${secrets.P}"}`), service("noted", "a:1", onAgent), service("same", "a:1", onAgent))
	c.setSecret("P", "new")
	c.deployStarts("", service("noted", "a:1", onAgent, `"pull_policy":"never"`), service("same", "a:1", onAgent, `"project":"p"`))
	c.Disconnect("data")
	c.shows("same", "a:1 stopped")
	equal(t, len(c.Containers()), 3)
	equal(t, c.starts(func() { c.Join("data") }), "noted rotated")
	c.shows("same", "a:1 running")
}

func TestOrderWithinARequest(t *testing.T) {
	c := newCluster(t, "")
	c.Break("db:1", controller.PullFails)
	contains(t, c.deploy(206,
		service("stray", "a:1", `"depends_on":["elsewhere"]`), service("loop", "a:1", `"depends_on":["loop"]`),
		service("web", "a:1", `"depends_on":["api"]`), service("api", "a:1", `"depends_on":["db"]`), service("db", "db:1"),
	), `"deployed":["api","web","stray","loop"]`)
}

func TestDependentsRestart(t *testing.T) {
	c := newCluster(t, "")
	api := service("api", "api:1", onAgent, `"depends_on":["db"]`)
	c.deploy(200, service("db", "db:1"), api, service("web", "a:1", `"depends_on":["api"]`),
		service("idle", "a:1", `"depends_on":["db"]`), service("other", "a:1"))
	c.call("DELETE /services/idle", "", 200)
	c.deployStarts("", service("db", "db:1"))
	c.deployStarts("api db web", service("db", "db:2"), api)

	c.Break("api:1", controller.PullFails)
	c.deployStarts("db web", service("db", "db:3"))
	c.shows("api", "api:1 running")
}

func TestMoves(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1"))
	c.deployStarts("", service("a", "a:1", onMaster))
	c.deploy(200, service("a", "a:1", onAgent))
	c.runs("orca-a a:1 data")
	c.Disconnect("data")
	c.deploy(200, service("a", "a:1", onMaster))
	c.runs("orca-a a:1 data", "orca-a a:1 edge")
}

func TestPins(t *testing.T) {
	c := newCluster(t, "")
	pinned := func(pin string) string { return service("a", "a:1", `"placement":{"node":"`+pin+`"}`) }
	c.deploy(200, pinned("data"))
	for _, pin := range []string{"data:6881", "192.0.2.1", "1790000000001"} {
		c.deployStarts("", pinned(pin))
	}
	contains(t, c.deploy(500, pinned("dat")), "matches no registered node")
	c.Drain("data")
	contains(t, c.deploy(500, pinned("data")), "matches only drained node")
	c.call("POST /cluster/nodes/1790000000001/undrain", "", 200)
	c.Disconnect("data")
	contains(t, c.deploy(500, pinned("data")), "not connected via WebSocket")
	c.Leave("data")
	contains(t, c.deploy(500, pinned("data")), "matches no registered node")
	c.runs("orca-a a:1 data")

	c.Controller = controller.New(controller.Config{Token: "root", Agents: []string{"twin", "twin"}})
	contains(t, c.deploy(500, pinned("twin")), "matches multiple nodes")
}

func TestFailingContainersCountAsDeployed(t *testing.T) {
	for _, pin := range []string{onMaster, onAgent} {
		c := newCluster(t, "")
		c.setSecret("P", "hunter2")
		c.Break("now:1", controller.Exits)
		c.Break("later:1", controller.ExitsLater)
		c.Break("loop:1", controller.CrashLoops)
		now := service("now", "now:1", pin, `"env":{"P":"${secrets.P}"}`)
		c.deploy(200, now, service("later", "later:1", pin), service("loop", "loop:1", pin))
		c.shows("later", "later:1 running")
		c.shows("later", "later:1 running")
		c.shows("later", "later:1 stopped")
		if failure := c.status("now").Failure; pin == onAgent {
			contains(t, failure.Message, "P=hunter2")
		} else {
			equal(t, failure, nil)
		}
		equal(t, c.status("loop"), entry{Name: "loop", Image: "loop:1", Status: "running"})
		equal(t, c.Containers()[1].Restarts, 5)

		c.Mend("now:1")
		c.deployStarts("now", now)
		c.shows("now", "now:1 running")
		equal(t, len(c.Containers()), 3)
	}
}
