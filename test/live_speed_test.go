//go:build live

package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// TestBenchDeploy measures applies beside the bare calls of the controller's API. `make bench ARGS=deploy` runs it.
func TestBenchDeploy(t *testing.T) {
	l := newSitesLab(t, "speed", 101)
	l.replace(liveOverlay, "settle = \"1s\"\n", "")
	dozen := func(tag string) {
		for i := range 12 {
			l.service("edge", fmt.Sprint("web", i), tag, `health = "/"`, fmt.Sprintf(`domain = "web%d.%s"`, i, l.zone))
		}
	}
	dozen("1")
	l.apply()
	var plans []time.Duration
	for range 5 {
		plans = append(plans, timed(func() { l.expect(l.orca("plan", "--detailed-exitcode"), 0) }))
	}
	slices.Sort(plans)
	t.Logf("| No-change plan, 3 VMs over SSH, 17 services | %.2f s |", plans[2].Seconds())

	measure := func(work string, sites []string, do func()) {
		ld := l.startLoad(sites...)
		took := timed(do)
		ld.stop()
		total, failed, _ := ld.take("1", "2", "3")
		t.Logf("| %s | %.1f s | %d of %d requests failed |", work, took.Seconds(), failed, total)
	}
	apply := func() { l.expect(l.orca("apply", "--yes"), 0) }
	l.serves("web0/", "1")
	dozen("2")
	measure("Twelve updates on the master, by orca", []string{"web0"}, apply)
	for tag, probe := range map[string]string{"3": `,"readiness":{"path":"/","initial_delay_secs":0}`, "1": ""} {
		l.on("edge", "docker pull -q "+l.image+tag)
		measure("Twelve updates on the master, by bare calls"+probe, []string{"web0"}, func() {
			for i := range 12 {
				l.deployBare(fmt.Sprint("web", i), "edge", tag, probe)
			}
		})
	}
	for i := range 12 { // back as orca has sent them
		l.deployBare(fmt.Sprint("web", i), "edge", "2", `,"readiness":{"path":"/","initial_delay_secs":0}`)
	}
	l.apply()
	for name := range liveSites() {
		l.serves(name+"/", "1")
	}
	l.release("2")
	measure("Three updates at once, blue-green", []string{"home", "blog", "shop"}, apply)
	l.release("3")
	for name, vm := range liveSites() {
		l.replace("manifests/"+vm+"/"+name+".toml", blueGreen, "")
	}
	measure("The same, rolling", []string{"home", "blog", "shop"}, apply)
	l.destroy()
}

func timed(do func()) time.Duration {
	start := time.Now()
	do()
	return time.Since(start)
}

// deployBare sends a service with curl, on the master.
func (l *lab) deployBare(name, vm, tag, more string) {
	body := fmt.Sprintf(`{"services":[{"name":%q,"image":%q,"placement":{"node":%q},"network":%[3]q,"aliases":[%[1]q],"port":8080,`+
		`"resources":{"memory":"64Mi"},"restart_policy":"unless-stopped","health":"/","domain":"%[1]s.%[4]s"%[5]s}]}`,
		name, l.image+tag, vm, l.zone, more)
	answer := l.on("edge",
		fmt.Sprintf("curl -s -H 'Authorization: Bearer %s' --json '%s' http://%s:6880/api/v1/deploy", liveToken, body, l.ip(10)))
	if !strings.Contains(answer, `"errors":[]`) {
		l.test.Fatal(answer)
	}
}
