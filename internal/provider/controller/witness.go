package controller

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// Status counts a crash loop as running, knows of an agent only what that last
// reported, and nothing of a container that it has lost track of. So where a VM
// can be reached, its Docker is the witness of what runs there.

// rejoinTime is more than an agent takes to find a master that has restarted: it
// gives up a silent connection within a minute, and tries again every 30 s.
const rejoinTime = 2 * time.Minute

// testimony is what the VMs have said.
type testimony struct {
	containers map[string][]resource.Container // by service
	// standIns has, by service, the VMs with one, or with what is left of one.
	standIns map[string][]string
	// silent has the reason for each VM that could not say.
	silent map[string]error
	// joining has the agents that are not on the master, since one of the two has only just started.
	joining map[string]bool
}

func (p *Provider) vms() []string {
	if p.cfg.Hosts == nil {
		return nil
	}
	return p.cfg.Hosts.VMs()
}

// witnessOf returns the VM that a pin names, or "" if that cannot be asked.
func (p *Provider) witnessOf(pin string) string {
	for _, vm := range p.vms() {
		if p.cluster.sameNode(pin, vm) {
			return vm
		}
	}
	return ""
}

// hear asks each VM, and corrects the roster by what they say.
func (p *Provider) hear(ctx context.Context) {
	t := testimony{containers: map[string][]resource.Container{}, silent: map[string]error{}, joining: map[string]bool{}}
	t.standIns = map[string][]string{}
	p.covers.Clear()
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, vm := range p.vms() {
		asking.Go(func() {
			containers, err := p.cfg.Hosts.Containers(ctx, vm, containerPrefix)
			joining := err == nil && p.isJoining(ctx, vm)
			var covered []string
			if err == nil {
				covered, err = p.cfg.StandIns.On(ctx, vm)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, service := range covered {
				t.standIns[service] = append(t.standIns[service], vm)
			}
			t.joining[vm] = joining
			if err != nil {
				t.silent[vm] = err
			}
			for _, c := range containers {
				service := p.serviceOf(c)
				t.containers[service] = append(t.containers[service], c)
			}
		})
	}
	asking.Wait()
	for _, containers := range t.containers {
		slices.SortFunc(containers, func(a, b resource.Container) int { return strings.Compare(a.VM+" "+a.Name, b.VM+" "+b.Name) })
	}
	p.testimony = t
	for _, status := range p.services {
		p.correct(status)
	}
}

func (p *Provider) hasServicesOn(vm string) bool {
	for _, status := range p.services {
		if p.cluster.sameNode(status.Node, vm) {
			return true
		}
	}
	return false
}

func (p *Provider) isJoining(ctx context.Context, vm string) bool {
	if why, _ := p.cluster.unready(vm); why == "" || p.cluster.drains(vm) {
		return false
	}
	agent, agentRuns := p.cfg.Hosts.Uptime(ctx, vm)
	master, masterRuns := p.cfg.Hosts.Uptime(ctx, p.run.Env.Master())
	return agentRuns && masterRuns && min(agent, master) < rejoinTime
}

// correct has a status say what Docker has said.
func (p *Provider) correct(status *statusEntry) {
	vm := p.witnessOf(status.Node)
	if vm == "" || p.silent[vm] != nil || status.State == paused || status.Runtime == wasm {
		return
	}
	serving, _ := sortOut(p.containers[status.Name], status.Name, vm, status.Desired)
	if !p.cluster.onMaster(status.Node) && status.Desired > 0 {
		status.Running, status.State = 0, stopped
		if slices.ContainsFunc(serving, resource.Container.Runs) {
			status.Running, status.State, status.LastFailure = 1, running, nil
		}
	}
	for _, c := range serving {
		if c.State == restarting {
			status.State = restarting
		}
		if !c.Runs() {
			status.LastFailure = &failure{Failure: failureOf(c)}
		}
	}
}

func failureOf(c resource.Container) resource.Failure {
	f := resource.Failure{Reason: "Error", ExitCode: &c.ExitCode, Restarts: c.Restarts}
	if c.OOMKilled {
		f.Reason = "OOMKilled"
	} else if c.State == restarting {
		f.Reason = "CrashLoopBackOff"
	}
	return f
}

const (
	containerPrefix = "orca-"
	// asideSuffix marks the old container while the master starts its successor.
	asideSuffix = ".replaced"
)

var (
	replicaSuffix = regexp.MustCompile(`-(canary-)?\d+$`)
	canarySuffix  = regexp.MustCompile(`-canary-\d+$`)
)

// serviceOf returns the name of the service that a container is, or was, of.
func (p *Provider) serviceOf(c resource.Container) string {
	name := strings.TrimPrefix(c.Name, containerPrefix)
	for _, known := range []string{name, strings.TrimSuffix(name, asideSuffix)} {
		if p.services[known] != nil || p.run.Env.Service(known) != nil {
			return known
		}
	}
	return replicaSuffix.ReplaceAllString(strings.TrimSuffix(name, asideSuffix), "")
}

// containerNames returns those that a replacement gives.
func containerNames(service string, replicas int) (names []string) {
	if replicas == 1 {
		return []string{containerPrefix + service}
	}
	for i := range replicas {
		names = append(names, fmt.Sprintf("%s%s-%d", containerPrefix, service, i))
	}
	return names
}

func isCanary(c resource.Container, service string) bool {
	return canarySuffix.MatchString(strings.TrimPrefix(c.Name, containerPrefix+service))
}

// sortOut tells the containers that a service runs in from its strays. Scaling
// renames none, so while one of the expected names is missing, any may be in use.
func sortOut(containers []resource.Container, service, vm string, replicas int) (serving, strays []resource.Container) {
	names := containerNames(service, replicas)
	expected := func(c resource.Container) bool { return c.VM == vm && slices.Contains(names, c.Name) }
	complete := len(only(containers, expected)) == replicas
	for _, c := range containers {
		mayBeInUse := !complete && c.VM == vm && !strings.HasSuffix(c.Name, asideSuffix)
		if expected(c) || mayBeInUse {
			serving = append(serving, c)
		} else if c.Managed {
			strays = append(strays, c)
		}
	}
	return serving, strays
}

func only(containers []resource.Container, keep func(resource.Container) bool) []resource.Container {
	return slices.DeleteFunc(slices.Clone(containers), func(c resource.Container) bool { return !keep(c) })
}

// containersOn asks a VM for the containers that a service has there now.
func (p *Provider) containersOn(ctx context.Context, vm, service string) ([]resource.Container, error) {
	all, err := p.cfg.Hosts.Containers(ctx, vm, containerPrefix+service)
	return only(all, func(c resource.Container) bool { return p.serviceOf(c) == service }), err
}

// sweep removes the containers of a service but for the replicas that it is to
// have on a node. It looks there, and wherever else the service has been seen.
func (p *Provider) sweep(ctx context.Context, service, pin string, replicas int) error {
	home := p.witnessOf(pin)
	vms := map[string]bool{home: true}
	for _, c := range p.containers[service] {
		vms[c.VM] = true
	}
	for vm := range vms {
		if vm == "" || p.silent[vm] != nil && replicas == 0 { // its agent is told, by the removal
			continue
		}
		containers, err := p.containersOn(ctx, vm, service)
		if err != nil {
			return err
		}
		_, strays := sortOut(containers, service, home, replicas)
		if err := p.removeContainers(ctx, strays); err != nil {
			return err
		}
	}
	return nil
}

func (p *Provider) removeContainers(ctx context.Context, containers []resource.Container) error {
	for _, c := range containers {
		if err := p.cfg.Hosts.Remove(ctx, c); err != nil {
			return fmt.Errorf("removing %s on %s: %w", c.Name, c.VM, err)
		}
	}
	return nil
}

// strayFields shows containers that are to be removed.
func strayFields(strays []resource.Container) (fields []resource.Field) {
	for _, c := range strays {
		fields = append(fields, resource.Removed("stray container", c.Name+" on "+c.VM))
	}
	return fields
}
