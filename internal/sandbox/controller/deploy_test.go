package controller_test

import (
	"context"
	"testing"
	"testing/synctest"

	"yourplatform.com/orca/internal/sandbox/controller"
)

func TestBusyServiceIsInNeitherList(t *testing.T) {
	c := newCluster(t, "")
	c.Busy("a", 1)
	equal(t, c.deploy(200, service("a", "a:1")), `{"deployed":[],"errors":[]}`)
	c.runs()
	c.deployStarts("a", service("a", "a:1"))
}

func TestVersion032SavesOnlyATimeoutAmongFailures(t *testing.T) {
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

func TestVersion032StopsAnAgentsServiceAtNoReplicas(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", onAgent, `"replicas":3`))
	c.shows("a", "a:1 degraded")
	c.runs("orca-a a:1 data")
	c.deploy(200, service("a", "a:1", onAgent, `"replicas":0`))
	c.shows("a", "a:1 running")
	c.runs()
}

func TestVersion032PausesOnEitherKindOfNode(t *testing.T) {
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

func TestMovingFromAnAgentThatIsAway(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", onAgent))
	c.Disconnect("data")
	c.deploy(200, service("a", "a:1", onMaster))
	c.runs("orca-a a:1 data", "orca-a a:1 edge")
	c.Leave("data")
	contains(t, c.deploy(500, service("a", "a:1", onAgent)), "matches no registered node")
}

func TestCPUIsComparedAsANumber(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", `"resources":{"cpu":1}`))
	c.deployStarts("", service("a", "a:1", `"resources":{"cpu":1.0}`))
	c.deployStarts("a", service("a", "a:1", `"resources":{"cpu":2}`))
}

func TestAmbiguousPin(t *testing.T) {
	c := cluster{controller.New(controller.Config{Token: "root", Agents: []string{"data", "data"}}), t}
	contains(t, c.deploy(500, service("a", "a:1", onAgent)), "matches multiple nodes")
}

func TestFailingContainersAgeWhenLookedAt(t *testing.T) {
	c := newCluster(t, "0.3.0")
	c.Break("later:1", controller.ExitsLater)
	c.Break("loop:1", controller.CrashLoops)
	c.deploy(200, service("later", "later:1"), service("loop", "loop:1"))
	c.shows("later", "later:1 running")
	c.shows("later", "later:1 running")
	c.shows("later", "later:1 stopped")
	loop, _ := c.Docker("edge").Inspect("orca-loop")
	equal(t, loop.Restarts, 4)
}

func TestEveryThirdStatusHasAHeartbeat(t *testing.T) {
	c := newCluster(t, "0.3.0")
	c.setSecret("P", "hunter2")
	c.Break("a:1", controller.Exits)
	c.deploy(200, service("a", "a:1", onAgent, `"env":{"P":"${secrets.P}"}`))
	c.shows("a", "a:1 running")
	c.shows("a", "a:1 running")
	contains(t, c.status("a").Failure.Message, "P=hunter2")
}

func TestHeartbeatInSwap(t *testing.T) {
	c := newCluster(t, "0.3.0")
	c.HeartbeatInSwap(true)
	c.deploy(200, service("a", "a:1", onAgent))
	c.shows("a", "a:1 running")
	c.shows("a", "a:1 running")
	c.deploy(200, service("a", "a:2", onAgent))
	c.shows("a", "a:2 running")
	c.shows("a", "a:2 stopped")
	c.call("GET /cluster/info", "", 200)
	c.shows("a", "a:2 running")
}

func TestSlowCrashLoopHoldsDeploysUntilItIsStopped(t *testing.T) {
	for node, pin := range map[string]string{"edge": onMaster, "data": onAgent} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster(t, "0.3.0")
			c.Break("a:1", controller.CrashLoops)
			c.SlowCrashLoops(true)
			go c.deploy(200, service("a", "a:1", pin))
			synctest.Wait()
			go c.deploy(200, service("b", "b:1"))
			synctest.Wait()
			c.shows("b", "absent")
			equal(t, c.Docker(node).Stop("orca-a"), true)
			synctest.Wait()
			c.shows("b", "b:1 running")
		})
	}
}

func TestABoundPortIsRefused(t *testing.T) {
	c := newCluster(t, "")
	c.deploy(200, service("a", "a:1", `"extra_ports":["10.0.1.1:81:80"]`), service("b", "b:1", onAgent, `"extra_ports":["81:80"]`))
	c.deploy(200, service("a", "a:2", `"extra_ports":["10.0.1.1:81:80"]`))
	c.deploy(200, service("c", "c:1", `"extra_ports":["81:80/udp","10.0.1.2:81:80"]`))
	contains(t, c.deploy(500, service("d", "d:1", `"port":80,"host_port":81`)), "port is already allocated")
	contains(t, c.deploy(500, service("e", "e:1", onAgent, `"extra_ports":["10.0.1.2:81:80"]`)), "port is already allocated")
}
