package test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pkg/sftp"

	"yourplatform.com/orca/internal/sandbox"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

// These cases say what the controller's v0.3.0 does. TestSimulatedControllerAPI
// runs them against the simulator, and TestLiveControllerAPI against the real one,
// which is why the simulator may be believed.
//
// In a case, "~" stands for a prefix that makes a name its own. Images go by their
// tags: 1, 2 and 3 work, crash exits at once, and missing cannot be pulled.

const (
	apiMaster = "edge"
	apiAgent  = "data"
	apiHome   = "/var/lib/orca-controller"

	// Keys of a service.
	onAgent    = `"placement":{"node":"data"}`
	onMaster   = `"placement":{"node":"edge"}`
	noReplicas = `"replicas":0`
	withVolume = `"volume":{"path":"/d"}`
	withPort   = `"port":8080,"readiness":{"path":"/","initial_delay_secs":0}`
)

type apiCase struct {
	name string
	run  func(a *apiRun)
}

// apiLanes returns lists of cases that can run side by side on one cluster. Only
// the first writes secrets, since writes in parallel lose keys.
func apiLanes() [][]apiCase {
	return [][]apiCase{slices.Concat(requestCases(), domainCases()), deployCases(), slices.Concat(failureCases(), pauseCases())}
}

func requestCases() []apiCase {
	return []apiCase{
		{"tokens and routes", func(a *apiRun) {
			a.equal(a.call("GET /health", "", 200, "Authorization", ""), `{"status":"ok"}`)
			for _, authorization := range []string{"", "Bearer wrong", "bearer " + a.token} {
				a.call("GET /status", "", 401, "Authorization", authorization)
			}
			a.call("GET /whoami", "", 404)
			a.call("GET /services/~a", "", 405)
			a.call("POST /secrets/usage", "", 405)
			a.equal(a.call("POST /services/~a/remove", "", 404), "")
		}},
		{"an unknown service is a 500", func(a *apiRun) {
			for _, route := range []string{
				"DELETE /services/~a", "POST /services/~a/start", "POST /services/~a/redeploy", "POST /services/~a/scale",
			} {
				a.contains(a.call(route, `{"replicas":1}`, 500), "service '~a' not found")
			}
			a.call("GET /services/~a/logs", "", 404)
		}},
		{"a body of the wrong shape is refused whole", func(a *apiRun) {
			for _, key := range []string{
				`"env":null`, `"cmd":null`, `"replicas":null`, `"internal":null`,
				`"replicas":"2"`, `"replicas":2.0`, `"replicas":-1`, `"port":65536`, `"port":"80"`, `"env":{"A":1}`, `"env":{"A":null}`,
				`"pull_policy":"if-not-present"`, `"volume":{}`, `"mounts":[{}]`, `"resources":{"gpu":{}}`,
			} {
				a.deploy(422, a.service("~fine", "1"), a.service("~a", "1", key))
			}
			for _, enum := range []string{`"runtime":null`, `"pull_policy":null`, `"deploy":{"strategy":1}`} {
				a.deploy(400, a.service("~fine", "1"), a.service("~a", "1", enum))
			}
			a.call("POST /deploy", `{"services":null}`, 422)
			a.call("POST /deploy", `{"services":[{"Name":"~a"}]}`, 422)
			a.call("POST /deploy", `{"services":[`, 400)
			a.call("POST /deploy", `{"services":[]}`, 415, "Content-Type", "text/plain")
			a.shows("~fine", "absent")
			a.deploy(200, a.service("~a", "1", noReplicas, `"Port":"x","user":1,"domain":null,"volume":{"path":"/d","mode":1}`))
		}},
		{"validation", func(a *apiRun) {
			for _, invalid := range []string{
				`"domain":"a.test","domains":["b.test"]`, `"restart_policy":"never"`,
				`"resources":{"memory":"256m"}`, `"resources":{"memory":"2GiB"}`,
				`"resources":{"memory":"2 Gi"}`, `"resources":{"memory":""}`,
			} {
				a.contains(a.deploy(400, a.service("~fine", "1"), a.service("~a", "1", invalid)), `"errors":["service '~a': `)
			}
			a.shows("~fine", "absent")
		}},
		{"replies to a deploy", func(a *apiRun) {
			a.equal(a.deploy(200), `{"deployed":[],"errors":[]}`)
			a.contains(a.deploy(206, a.service("~a", "1", noReplicas), `{"name":"~b"}`), `{"deployed":["~a"],"errors":["~b: `)
			a.contains(a.deploy(500, `{"name":"~b"}`), `"deployed":[]`)
			a.shows("~b", "absent")
		}},
		{"the order within a request", func(a *apiRun) {
			needs := func(name, other string) string { return a.service(name, "1", noReplicas, `"depends_on":["`+other+`"]`) }
			a.contains(a.deploy(206,
				needs("~stray", "elsewhere"), needs("~loop", "~loop"), needs("~web", "~api"), needs("~api", "~db"),
				a.service("~db", "missing"), a.service("~free", "1", noReplicas),
			), `"deployed":["~free","~api","~web","~stray","~loop"]`)
		}},
		{"a status entry", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", noReplicas, onMaster, `"project":"~p","resources":{"memory":"768Mi"}`))
			a.contains(a.call("GET /status?project=~p", "", 200), `"services":[{"name":"~a","image":"`+a.image+`1","runtime":"container",`+
				`"desired_replicas":0,"running_replicas":0,"status":"running","domain":null,"domains":[],"project":"~p","node":"edge",`+
				`"memory_limit_bytes":805306368}]`)
			shown := map[string]uint64{"4096": 4096, "2Ki": 2048, "1Gi": 1 << 30, "300M": 3e8, "2.5Gi": 0, "9K": 0, "1Ti": 0}
			for memory, want := range shown {
				a.deploy(200, a.service("~"+memory, "1", noReplicas, `"resources":{"memory":" `+memory+` "}`))
				a.equal(a.status("~"+memory).Memory, want)
			}
		}},
		{"cluster info", func(a *apiRun) {
			info := a.info()
			a.equal(info.Version+" "+info.ACMEEmail, "0.3.0 ops@api.test")
			a.equal(a.node(apiMaster).Address+" "+a.node(apiMaster).Labels["role"], "edge:6880 master")
			a.equal(a.node(apiAgent).Address, "data:6881")
			a.heartbeat()
		}},
		{"secrets", func(a *apiRun) {
			a.setSecret("~A", "global")
			a.setSecret("~p.~A", "${secrets.~B}")
			a.setSecret("~B", "b")
			a.contains(a.call("GET /secrets", "", 200), `"~p.~A"`)
			a.deploy(200, a.service("~a", "1", `"project":"~p","env":{"X":"$${secrets.~A} ${secrets.~B} ${HOME} ${secrets.~B"}`))
			a.contains(a.env(apiMaster, "~a"), "X=$${secrets.~B} b ${HOME} ${secrets.~B\n")

			a.equal(a.deploy(500, a.service("~a", "2", `"env":{"X":"${secrets.~Z}"}`)), `{"deployed":[],"errors":["~a: service ~a"]}`)
			a.shows("~a", "1 running 1/1")

			a.call("DELETE /secrets/~B", "", 200)
			a.call("DELETE /secrets/~B", "", 404)
			a.contains(a.call("DELETE /services/~a", "", 500), "unknown secret(s) referenced: ~B")
			a.setSecret("~B", "b")
		}},
		{"a new secret value changes nothing", func(a *apiRun) {
			service := a.service("~a", "1", `"pull_policy":"always","env":{"P":"${secrets.~P}"}`)
			a.setSecret("~P", "old")
			a.deploy(200, service)
			a.setSecret("~P", "new")
			a.deploy(200, service)
			a.contains(a.env(apiMaster, "~a"), "P=old")
			a.call("POST /services/~a/redeploy", "", 200)
			a.contains(a.env(apiMaster, "~a"), "P=new")
		}},
	}
}

func deployCases() []apiCase {
	return []apiCase{
		{"what replaces a container", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", onAgent))
			// Each step differs from the one before.
			for _, step := range []struct{ keys, starts string }{
				{`"env":{},"mounts":[],"resources":null`, ""},
				{`"liveness":{"path":"/"},"project":"p","depends_on":["z"],"pull_policy":"always"`, ""},
				{`"resources":{}`, "~a"},
				{`"resources":{"memory":"1Gi"}`, "~a"},
				{`"resources":{"memory":"1024Mi"}`, "~a"},
				{`"cmd":["x","y"],"domain":"~a.data.api.test"`, "~a"},
				{`"cmd":["x","y"],"domains":["~a.data.api.test"]`, ""},
				{`"cmd":["y","x"],"domains":["~a.data.api.test"]`, "~a"},
			} {
				a.t.Log(step.keys)
				a.starts(step.starts, func() { a.deploy(200, a.service("~a", "1", onAgent, step.keys)) })
			}
		}},
		{"scaling keeps containers, and a replacement swaps volumes", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", withVolume))
			a.deploy(200, a.service("~a", "2", withVolume, `"replicas":2`))
			a.shows("~a", "2 running 2/2")
			a.runs("edge ~a 1 orca-~a-data", "edge ~a-1 2 orca-~a-1-data")
			a.deploy(200, a.service("~a", "3", withVolume, `"replicas":2`))
			a.runs("edge ~a-0 3 orca-~a-0-data", "edge ~a-1 3 orca-~a-1-data")
			a.equal(a.containers(apiMaster)[0].Config.Labels["orca.service"], "~a-0")
			a.deploy(200, a.service("~a", "1", withVolume))
			a.runs("edge ~a-0 3 orca-~a-0-data")
			a.deploy(200, a.service("~a", "2", withVolume))
			a.runs("edge ~a 2 orca-~a-data")
		}},
		{"an agent runs one container whatever the replicas", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", onAgent, `"replicas":3`), a.service("~b", "1", onAgent, noReplicas))
			a.shows("~a", "1 degraded 1/3")
			a.shows("~b", "1 running 1/0")
			a.runs("data ~a 1", "data ~b 1")
		}},
		{"a canary", func(a *apiRun) {
			canary := func(tag string, keys ...string) string {
				return a.service("~a", tag, append(keys, withVolume, `"deploy":{"strategy":"canary"}`)...)
			}
			a.deploy(200, canary("1"))
			a.call("POST /services/~a/promote", "", 500)
			a.deploy(200, canary("2"))
			a.shows("~a", "2 running 2/1")
			a.runs("edge ~a 1 orca-~a-data", "edge ~a-canary-0 2 orca-~a-canary-0-data")
			a.call("POST /services/~a/promote", "", 200)
			a.runs("edge ~a-canary-0 2 orca-~a-canary-0-data")

			a.t.Log("the next canary has the name of the promoted one, and so destroys it unasked")
			a.deploy(200, canary("3"))
			a.runs("edge ~a-canary-0 3 orca-~a-canary-0-data")
			a.shows("~a", "3 running 1/1")

			a.t.Log("without replicas there is no canary")
			a.deploy(200, canary("3", noReplicas), canary("1", noReplicas))
			a.runs()
		}},
		{"a second deploy removes the stable container beside a canary", func(a *apiRun) {
			for _, tag := range []string{"1", "2", "3"} {
				a.deploy(200, a.service("~a", tag, `"deploy":{"strategy":"canary"}`))
			}
			a.shows("~a", "3 running 1/1")
			a.runs("edge ~a-canary-0 2")
		}},
		{"moves", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1"))
			a.starts("", func() { a.deploy(200, a.service("~a", "1", onMaster)) })
			a.deploy(200, a.service("~a", "1", onAgent))
			a.runs("data ~a 1")
			a.deploy(200, a.service("~a", "1", noReplicas))
			a.comesToRun()
			a.shows("~a", "1 running 0/0")
		}},
		{"dependents restart", func(a *apiRun) {
			api := a.service("~api", "1", onAgent, `"depends_on":["~db"]`)
			a.deploy(200, a.service("~db", "1"), api, a.service("~web", "1", `"depends_on":["~api"]`),
				a.service("~idle", "1", `"depends_on":["~db"]`))
			a.call("DELETE /services/~idle", "", 200)
			a.heartbeat()
			a.starts("", func() { a.deploy(200, a.service("~db", "1"), api) })
			a.starts("~api ~db ~web", func() { a.deploy(200, a.service("~db", "1", onAgent), api) })
		}},
		{"a deploy replaces any container of its name", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", `"replicas":2`), a.service("~a-1", "2"))
			a.runs("edge ~a-0 1", "edge ~a-1 2")
		}},
		{"logs", func(a *apiRun) {
			a.simulate(func(c *controller.Controller) { c.SetLogs(a.own("~a"), "version 1 is up\n") })
			a.deploy(200, a.service("~a", "1", onAgent), a.service("~b", "1", noReplicas))
			a.eventually("version 1 is up", func() string {
				log := a.call("GET /services/~a/logs?follow=true", "", 200)
				return log[max(strings.Index(log, "version"), 0):]
			})
			a.command(apiAgent, "docker", "rm", "--force", "orca-~a")
			a.contains(a.call("GET /services/~a/logs", "", 200), "No such container")
			a.call("GET /services/~b/logs", "", 503)
		}},
	}
}

func failureCases() []apiCase {
	return []apiCase{
		{"a failed deploy to an agent looks applied", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", onAgent))
			for _, name := range []string{"~a", "~first"} {
				a.contains(a.deploy(500, a.service(name, "missing", onAgent)), "deploy failed on agent")
				a.deploy(200, a.service(name, "missing", onAgent))
			}
			a.heartbeat()
			a.shows("~a", "missing running 1/1")
			a.shows("~first", "missing running 1/1")
			a.runs("data ~a 1")

			a.t.Log("a restart stops the container before it pulls")
			a.call("POST /services/~a/redeploy", "", 500)
			a.runs()
		}},
		{"a failed deploy on the master is undone", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1"))
			a.deploy(500, a.service("~a", "missing"), a.service("~first", "missing"))
			a.shows("~a", "1 running 1/1")
			a.shows("~first", "missing stopped 0/1")
			a.equal(a.status("~first").Failure.Reason, "ImagePullError")
		}},
		{"a container that cannot start", func(a *apiRun) {
			const portOfSSH = `"extra_ports":["22:80"]`
			a.deploy(200, a.service("~m", "1"), a.service("~a", "1", onAgent))
			a.simulate(func(c *controller.Controller) { c.Break(a.image+"2", controller.CannotStart) })
			a.deploy(500, a.service("~m", "2", portOfSSH), a.service("~a", "2", onAgent, portOfSSH))
			a.runs("data ~a 2 created", "edge ~m 1")
			a.shows("~m", "1 running 1/1")
			a.comesToShow("~a", "2 stopped 0/1")
		}},
		{"a container that exits counts as deployed", func(a *apiRun) {
			a.deploy(200, a.service("~m", "crash"), a.service("~a", "crash", onAgent))
			a.comesToShow("~m", "crash stopped 0/1")
			a.equal(a.status("~m").Failure.Reason, "")
			a.comesToShow("~a", "crash stopped 0/1")
			a.equal(a.status("~a").Failure.Reason, "Error")
			a.contains(a.status("~a").Failure.Message, "cannot start")
			a.equal(a.containers(apiAgent)[0].State.ExitCode, 1)
		}},
		{"a crash loop counts as running", func(a *apiRun) {
			a.simulate(func(c *controller.Controller) { c.Break(a.image+"crash", controller.CrashLoops) })
			a.deploy(200, a.service("~m", "crash", `"restart_policy":"always"`))
			a.eventually("true", func() string { return fmt.Sprint(a.containers(apiMaster)[0].RestartCount >= 3) })
			a.shows("~m", "crash running 1/1")
		}},
		{"the master notices Docker at once, and an agent by a heartbeat", func(a *apiRun) {
			a.deploy(200, a.service("~m", "1"), a.service("~a", "1", onAgent))
			a.command(apiAgent, "docker", "stop", "--time", "1", "orca-~a")
			a.equal(a.containers(apiAgent)[0].State.Status, "exited")
			a.comesToShow("~a", "1 stopped 0/1")
			a.sometimes("the watchdog does not come between", func() bool {
				a.deploy(200, a.service("~m", "1"))
				a.command(apiMaster, "docker", "rm", "--force", "orca-~m", "orca-~never")
				return a.status("~m").Status == "stopped"
			})
		}},
	}
}

func pauseCases() []apiCase {
	return []apiCase{
		{"a deploy leaves the pause mark", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1"))
			a.call("DELETE /services/~a", "", 200)
			a.shows("~a", "1 paused 0/0")
			a.runs()
			a.deploy(200, a.service("~a", "1"))
			a.shows("~a", "1 paused 1/1")
			a.starts("", func() { a.call("POST /services/~a/start", "", 200) })
			a.shows("~a", "1 running 1/1")
		}},
		{"a pause on an agent leaves a container, or starts one", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", onAgent))
			a.starts("", func() { a.call("DELETE /services/~a", "", 200) })
			a.shows("~a", "1 paused 1/0")
			a.command(apiAgent, "docker", "rm", "--force", "orca-~a")
			a.comesToShow("~a", "1 paused 0/0")
			a.runs()
			a.starts("~a", func() { a.call("DELETE /services/~a", "", 200) })

			a.t.Log("while the agent still tracks the container, a move removes it")
			a.deploy(200, a.service("~a", "1", noReplicas))
			a.comesToRun()
		}},
		{"start does nothing while a removed container is believed to run", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", onAgent))
			a.sometimes("no heartbeat comes between", func() bool {
				a.call("DELETE /services/~a", "", 200)
				a.heartbeat()
				a.command(apiAgent, "docker", "rm", "--force", "orca-~a")
				a.call("POST /services/~a/start", "", 200)
				return len(a.containers(apiAgent)) == 0
			})
			a.comesToShow("~a", "1 stopped 0/1")
			a.starts("~a", func() { a.call("POST /services/~a/start", "", 200) })
		}},
	}
}

func domainCases() []apiCase {
	return []apiCase{
		{"a domain that leaves a service stays routed until a pause", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", withPort, `"domain":"~old.edge.api.test"`))
			a.deploy(200, a.service("~a", "1", withPort, `"domain":"~new.edge.api.test"`))
			a.serves("~old.edge.api.test", "certified routed")
			a.serves("~new.edge.api.test", "certified routed")
			a.call("DELETE /services/~a", "", 200)
			a.serves("~old.edge.api.test", "certified")
			a.serves("~new.edge.api.test", "certified")
		}},
		{"an agent's domains follow its containers", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", onAgent, withPort, `"domain":"~a.data.api.test"`))
			a.equal(a.containers(apiAgent)[0].Config.Labels["orca.domains"], "~a.data.api.test")
			a.comesToServe(apiAgent, "~a.data.api.test", "certified routed")
			a.serves("~a.data.api.test", "fallback")
		}},
		{"a domain without a record gets no certificate", func(a *apiRun) {
			a.deploy(200, a.service("~a", "1", withPort, `"domain":"~a.nowhere.api.test"`))
			a.serves("~a.nowhere.api.test", "fallback routed")
		}},
		{"tls_cert never replaces a loaded certificate", func(a *apiRun) {
			service := a.service("~a", "1", noReplicas, `"domain":"~a.edge.api.test","tls_cert":"/etc/~.pem","tls_key":"/etc/~.pem"`)
			a.deploy(200, service)
			a.serves("~a.edge.api.test", "fallback")
			for _, name := range []string{"first.test", "second.test"} {
				a.writeFile(apiMaster, a.own("/etc/~.pem"), a.selfSigned(name))
				a.deploy(200, service)
				a.serves("~a.edge.api.test", "first.test")
			}
		}},
	}
}

// clusterCases drain, stop or restart a node, so nothing can run beside them.
func clusterCases() []apiCase {
	return []apiCase{
		{"pins", func(a *apiRun) {
			pinned := func(pin any) string { return a.service("~a", "1", fmt.Sprintf(`"placement":{"node":"%v"}`, pin)) }
			agent := a.node(apiAgent)
			a.starts("~a", func() { a.deploy(200, pinned("data")) })
			a.starts("", func() { a.deploy(200, pinned(agent.Address), pinned(agent.PeerIP), pinned(agent.ID)) })
			a.contains(a.deploy(500, pinned("dat")), "matches no registered node")
			a.call(fmt.Sprintf("POST /cluster/nodes/%d/drain", agent.ID), "", 200)
			a.contains(a.deploy(500, pinned("data")), "matches only drained node")
			a.call(fmt.Sprintf("POST /cluster/nodes/%d/undrain", agent.ID), "", 200)
			a.runs("data ~a 1")
		}},
		{"a restart of the master loses certificates and what was not saved", func(a *apiRun) {
			plain := a.service("~plain", "1", withPort, `"domain":"~plain.edge.api.test"`)
			a.deploy(206, plain, a.service("~two", "1", `"replicas":2`), a.service("~paused", "1"), a.service("~scaled", "1"),
				a.service("~none", "1", noReplicas, `"domain":"~none.edge.api.test"`), a.service("~failed", "missing"))
			a.call("DELETE /services/~paused", "", 200)
			a.call("POST /services/~scaled/scale", `{"replicas":0}`, 200)
			a.serves("~plain.edge.api.test", "certified routed")
			issued, _ := a.visit(apiMaster, a.own("~plain.edge.api.test"))

			a.starts("~scaled ~two-0 ~two-1", a.restartMaster)
			a.shows("~plain", "1 running 1/1")
			a.shows("~paused", "1 paused 0/0")
			a.shows("~failed", "absent")
			a.serves("~plain.edge.api.test", "fallback routed")
			a.serves("~none.edge.api.test", "certified")

			a.starts("", func() { a.deploy(200, plain) })
			reloaded, _ := a.visit(apiMaster, a.own("~plain.edge.api.test"))
			a.equal(reloaded.Equal(issued), true)
		}},
		{"a client that hangs up saves nothing and restarts no dependent", func(a *apiRun) {
			a.deploy(200, a.service("~db", "1"), a.service("~web", "1", `"depends_on":["~db"]`))
			a.simulate(func(c *controller.Controller) {
				c.Break(a.image+"crash", controller.CrashLoops)
				c.SlowCrashLoops(true)
			})
			a.starts("~db", func() {
				hangUp := a.beginDeploy(a.service("~db", "crash", withPort, `"restart_policy":"always"`), a.service("~rest", "1"))
				a.eventually(a.image+"crash", func() string { return a.containers(apiMaster)[0].Config.Image })
				hangUp()
				a.deploy(200)
			})
			a.shows("~rest", "absent")
			a.restartMaster()
			a.shows("~db", "1 running 1/1")
		}},
		{"an agent that is away, and comes back", func(a *apiRun) {
			service := func(name string, keys ...string) string { return a.service(name, "1", append(keys, onAgent)...) }
			a.setSecret("~P", "old")
			a.deploy(200, service("~secret", `"env":{"P":"${secrets.~P}"}`), service("~probe"), service("~same"), service("~paused"))
			a.setSecret("~P", "new")
			a.deploy(200, service("~probe", `"liveness":{"path":"/"}`), service("~same", `"project":"p","depends_on":["z"],"backup":{}`))
			a.call("DELETE /services/~paused", "", 200)

			a.starts("~new ~probe ~secret", func() {
				a.command(apiAgent, "systemctl", "stop", "orca-agent.service")
				a.simulate(func(c *controller.Controller) { c.Disconnect(apiAgent) })
				a.comesToShow("~same", "1 stopped 0/1")
				a.contains(a.call("DELETE /services/~probe", "", 500), "not connected via WebSocket")
				a.contains(a.deploy(500, service("~new")), "not connected via WebSocket")
				a.shows("~new", "1 running 1/1")
				a.command(apiAgent, "systemctl", "restart", "orca-agent.service")
				for _, name := range []string{"~same", "~secret", "~new"} {
					a.comesToShow(name, "1 running 1/1")
				}
				a.comesToShow("~probe", "1 running 1/0")
			})

			a.t.Log("the agent has lost track of the paused container, which now survives a move")
			a.deploy(200, a.service("~paused", "2"))
			a.heartbeat()
			a.runs("data ~new 1", "data ~paused 1", "data ~probe 1", "data ~same 1", "data ~secret 1", "edge ~paused 2")
		}},
		{"a master without its records adopts an agent's containers", func(a *apiRun) {
			a.deploy(200, a.service("~m", "1"), a.service("~a", "1", onAgent))
			a.removeFile(apiMaster, apiHome+"/.orca/cluster.db")
			a.starts("", func() {
				a.restartMaster()
				a.comesToShow("~a", "1 running 1/1")
			})
			a.equal(a.status("~a").Node, fmt.Sprint(a.node(apiAgent).ID))
			a.shows("~m", "absent")
		}},
	}
}

// TestSimulatedControllerAPI gives each case a sandbox with hosts, on which orca
// has installed the controller.
func TestSimulatedControllerAPI(t *testing.T) {
	t.Parallel()
	for _, c := range append(slices.Concat(apiLanes()...), clusterCases()...) {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			w := emptyWorld(t)
			w.write("overlays/prod/overlay.toml", fmt.Sprintf(`[env]
cluster = "api"
[ssh]
[dns.zone."api.test"]
template = "dns/zone"
[controller]
version = "v0.3.0"
sha256 = %q
`, hosts.Checksum()))
			w.write("manifests/.keep", "")
			w.write("cluster.toml.tmpl", "[cluster]\nname = \"api\"\nacme_email = \"ops@api.test\"\n")
			w.write("dns/zone", "@ SOA ns1 ops 1 3600 900 1209600 1\n@ NS ns1\n*.edge A 192.0.2.10\n*.data A 192.0.2.20\n")
			w.write("vms/edge.toml", "[vm]\nflavor = \"f\"\nimage = \"i\"\nprivate_ip = \"10.0.1.10\"\nrole = \"master\"\n")
			w.write("vms/data.toml", "[vm]\nflavor = \"f\"\nimage = \"i\"\nprivate_ip = \"10.0.1.20\"\n")
			w.use("prod")
			w.must("apply", "--yes", "--accept-new-host-keys")
			w.controller.Break("app:missing", controller.PullFails)
			w.controller.Break("app:crash", controller.Exits)
			c.run(&apiRun{
				t: t, apiCluster: simulatedCluster{w}, prefix: "t-", image: "app:",
				url: w.controller.URL, token: sandbox.ControllerToken, client: http.DefaultClient,
			})
		})
	}
}

// An apiCluster is all that the cases need besides the API.
type apiCluster interface {
	// command runs one on a node, as root, and fails the test if it fails.
	command(node string, words ...string) string
	writeFile(node, path, text string)
	removeFile(node, path string)
	// visit asks a node for a domain over HTTPS. The certificate is nil if nothing answers.
	visit(node, domain string) (cert *x509.Certificate, routed bool)
	// simulate tells the simulator what a real cluster finds out by itself.
	simulate(func(*controller.Controller))
	// patience says how to wait for what takes a while.
	patience() (tries int, pause time.Duration)
}

type simulatedCluster struct{ *world }

func (s simulatedCluster) command(node string, words ...string) string {
	s.t.Helper()
	out, err := s.controller.Host(node).Run(words...)
	s.check(err)
	return out
}

func (s simulatedCluster) writeFile(node, path, text string) {
	s.controller.Host(node).Write(path, text)
}

func (s simulatedCluster) removeFile(node, path string) {
	s.t.Helper()
	s.check(s.controller.Host(node).Filecmd(sftp.NewRequest("Remove", path)))
}

func (s simulatedCluster) visit(node, domain string) (*x509.Certificate, bool) {
	return s.controller.Certificate(node, domain), s.controller.Routed(node, domain)
}

func (s simulatedCluster) simulate(tell func(*controller.Controller)) { tell(s.controller.Controller) }

func (simulatedCluster) patience() (tries int, pause time.Duration) { return 5000, time.Millisecond }

// An apiRun is one case on one cluster.
type apiRun struct {
	apiCluster
	t          *testing.T
	prefix     string
	image      string // lacks its tag
	url, token string
	client     *http.Client
}

func (a *apiRun) own(text string) string    { return strings.ReplaceAll(text, "~", a.prefix) }
func (a *apiRun) disown(text string) string { return strings.ReplaceAll(text, a.prefix, "~") }

func (a *apiRun) equal(got, want any) {
	a.t.Helper()
	if got != want {
		a.t.Errorf("got %#v, want %#v", got, want)
	}
}

func (a *apiRun) contains(got, want string) {
	a.t.Helper()
	if !strings.Contains(got, want) {
		a.t.Errorf("got %q, want %q in it", got, want)
	}
}

func (a *apiRun) eventually(want string, get func() string) {
	a.t.Helper()
	var got string
	tries, pause := a.patience()
	for range tries {
		got = get()
		if got == want {
			return
		}
		time.Sleep(pause)
	}
	a.t.Fatalf("still got %q, want %q", got, want)
}

// sometimes is for what shows only if the real controller's timers keep out of it.
func (a *apiRun) sometimes(when string, seen func() bool) {
	a.t.Helper()
	for range 5 {
		if seen() {
			return
		}
	}
	a.t.Fatalf("never saw what should happen when %s", when)
}

// send makes a request. The route is "METHOD /path", and the header a name and a value.
func (a *apiRun) send(ctx context.Context, route, body string, header ...string) (status int, answer string, err error) {
	method, path, _ := strings.Cut(a.own(route), " ")
	req, err := http.NewRequestWithContext(ctx, method, a.url+"/api/v1"+path, strings.NewReader(a.own(body)))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Authorization", "Bearer "+a.token)
	req.Header.Set("Content-Type", "application/json")
	if header != nil {
		req.Header.Set(header[0], header[1])
	}
	resp, err := a.client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, a.disown(strings.TrimSpace(string(data))), err
}

func (a *apiRun) call(route, body string, want int, header ...string) string {
	a.t.Helper()
	status, answer, err := a.send(a.t.Context(), route, body, header...)
	if err != nil || status != want {
		a.t.Fatalf("%s %s: got %d %s (error: %v), want %d", route, body, status, answer, err, want)
	}
	return answer
}

func (a *apiRun) decode(text string, into any) {
	a.t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		a.t.Fatalf("%v: %s", err, text)
	}
}

func (a *apiRun) service(name, tag string, keys ...string) string {
	return "{" + strings.Join(append(keys, fmt.Sprintf(`"name":%q,"image":%q`, name, a.image+tag)), ",") + "}"
}

func deployOf(services []string) string { return `{"services":[` + strings.Join(services, ",") + `]}` }

func (a *apiRun) deploy(want int, services ...string) string {
	a.t.Helper()
	return a.call("POST /deploy", deployOf(services), want)
}

// beginDeploy sends a deploy that is to be still unanswered when the client hangs up.
func (a *apiRun) beginDeploy(services ...string) (hangUp func()) {
	ctx, cancel := context.WithCancel(a.t.Context())
	answered := make(chan bool, 1)
	go func() {
		_, _, err := a.send(ctx, "POST /deploy", deployOf(services))
		answered <- err == nil
	}()
	return func() {
		a.t.Helper()
		cancel()
		if <-answered {
			a.t.Fatal("the deploy was answered before the client hung up")
		}
	}
}

func (a *apiRun) setSecret(key, value string) {
	a.t.Helper()
	a.call("POST /secrets/"+key, fmt.Sprintf(`{"value":%q}`, value), 200)
}

type apiService struct {
	Name, Image, Status, Node string
	Running                   int                              `json:"running_replicas"`
	Desired                   int                              `json:"desired_replicas"`
	Memory                    uint64                           `json:"memory_limit_bytes"`
	Failure                   struct{ Reason, Message string } `json:"last_failure"`
}

func (a *apiRun) services() []apiService {
	a.t.Helper()
	var reply struct{ Services []apiService }
	a.decode(a.call("GET /status", "", 200), &reply)
	return slices.DeleteFunc(reply.Services, func(s apiService) bool { return !strings.HasPrefix(s.Name, "~") })
}

func (a *apiRun) status(name string) apiService {
	a.t.Helper()
	for _, s := range a.services() {
		if s.Name == name {
			return s
		}
	}
	return apiService{}
}

// shown returns "TAG STATUS RUNNING/DESIRED", or "absent".
func (a *apiRun) shown(name string) string {
	a.t.Helper()
	s := a.status(name)
	if s.Name == "" {
		return "absent"
	}
	return fmt.Sprintf("%s %s %d/%d", strings.TrimPrefix(s.Image, a.image), s.Status, s.Running, s.Desired)
}

func (a *apiRun) shows(name, want string) {
	a.t.Helper()
	a.equal(a.shown(name), want)
}

func (a *apiRun) comesToShow(name, want string) {
	a.t.Helper()
	a.eventually(want, func() string { return a.shown(name) })
}

type apiNode struct {
	ID        uint64 `json:"node_id"`
	Address   string
	PeerIP    string `json:"peer_ip"`
	Labels    map[string]string
	Heartbeat time.Time `json:"last_heartbeat"`
}

type apiInfo struct {
	Version   string
	ACMEEmail string `json:"acme_email"`
	Nodes     []apiNode
}

func (a *apiRun) info() (info apiInfo) {
	a.t.Helper()
	a.decode(a.call("GET /cluster/info", "", 200), &info)
	return info
}

// node returns the zero value for one that is not listed.
func (a *apiRun) node(hostname string) apiNode {
	a.t.Helper()
	for _, n := range a.info().Nodes {
		if strings.HasPrefix(n.Address, hostname+":") {
			return n
		}
	}
	return apiNode{}
}

// heartbeat waits for the agent's next.
func (a *apiRun) heartbeat() {
	a.t.Helper()
	last := a.node(apiAgent).Heartbeat
	a.eventually("true", func() string { return fmt.Sprint(a.node(apiAgent).Heartbeat.After(last)) })
}

// restartMaster returns once the agent is back.
func (a *apiRun) restartMaster() {
	a.t.Helper()
	a.command(apiMaster, "systemctl", "restart", "orca.service")
	a.awaitAgent()
}

// awaitAgent takes it that the master may not answer yet.
func (a *apiRun) awaitAgent() {
	a.t.Helper()
	a.eventually("true", func() string {
		_, info, _ := a.send(a.t.Context(), "GET /cluster/info", "")
		return fmt.Sprint(strings.Contains(info, apiAgent+":6881"))
	})
}

func (a *apiRun) command(node string, words ...string) string {
	a.t.Helper()
	for i := range words {
		words[i] = a.own(words[i])
	}
	return a.disown(a.apiCluster.command(node, words...))
}

type apiContainer struct {
	ID, Name     string
	RestartCount int
	State        struct {
		Status   string
		ExitCode int
	}
	Config struct {
		Image  string
		Env    []string
		Labels map[string]string
	}
	Mounts []struct{ Name string }
}

// containers returns those of the case on a node, by name, which lacks its "/orca-".
func (a *apiRun) containers(node string) (all []apiContainer) {
	a.t.Helper()
	ids := strings.Fields(a.command(node, "docker", "ps", "--all", "--quiet", "--filter", "name=orca-~"))
	if len(ids) > 0 {
		a.decode(a.command(node, append([]string{"docker", "inspect"}, ids...)...), &all)
	}
	for i := range all {
		all[i].Name = strings.TrimPrefix(all[i].Name, "/orca-")
	}
	slices.SortFunc(all, func(a, b apiContainer) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// env returns a container's variables, each on a line.
func (a *apiRun) env(node, name string) string {
	a.t.Helper()
	var described []apiContainer
	a.decode(a.command(node, "docker", "inspect", "orca-"+name), &described)
	return strings.Join(described[0].Config.Env, "\n") + "\n"
}

// running returns a line for each container: "NODE NAME TAG", any volume, and its
// state unless that is running.
func (a *apiRun) running() string {
	a.t.Helper()
	var lines []string
	for _, node := range []string{apiAgent, apiMaster} {
		for _, c := range a.containers(node) {
			words := []string{node, c.Name, strings.TrimPrefix(c.Config.Image, a.image)}
			for _, m := range c.Mounts {
				words = append(words, m.Name)
			}
			lines = append(lines, strings.TrimSuffix(strings.Join(append(words, c.State.Status), " "), " running"))
		}
	}
	return strings.Join(lines, "\n")
}

func (a *apiRun) runs(want ...string) {
	a.t.Helper()
	a.equal(a.running(), strings.Join(want, "\n"))
}

func (a *apiRun) comesToRun(want ...string) {
	a.t.Helper()
	a.eventually(strings.Join(want, "\n"), a.running)
}

// starts checks the names of the containers that are made while do runs.
func (a *apiRun) starts(want string, do func()) {
	a.t.Helper()
	before := append(a.containers(apiMaster), a.containers(apiAgent)...)
	do()
	var names []string
	for _, c := range append(a.containers(apiMaster), a.containers(apiAgent)...) {
		if !slices.ContainsFunc(before, func(old apiContainer) bool { return old.ID == c.ID }) {
			names = append(names, c.Name)
		}
	}
	slices.Sort(names)
	a.equal(strings.Join(names, " "), want)
}

// served returns "certified", "fallback" or else the name in a domain's
// certificate, and then "routed" if it is.
func (a *apiRun) served(node, domain string) string {
	cert, routed := a.visit(node, a.own(domain))
	if cert == nil {
		return "nothing answers"
	}
	name := strings.NewReplacer(a.own(domain), "certified", controller.FallbackName, "fallback").Replace(strings.Join(cert.DNSNames, ","))
	if routed {
		return name + " routed"
	}
	return name
}

func (a *apiRun) serves(domain, want string) {
	a.t.Helper()
	a.equal(a.served(apiMaster, domain), want)
}

func (a *apiRun) comesToServe(node, domain, want string) {
	a.t.Helper()
	a.eventually(want, func() string { return a.served(node, domain) })
}

// selfSigned returns a certificate and its key, in PEM.
func (a *apiRun) selfSigned(name string) string {
	a.t.Helper()
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().AddDate(1, 0, 0)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		a.t.Fatal(err)
	}
	private, _ := x509.MarshalPKCS8PrivateKey(key)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
}
