package sandbox

import (
	"fmt"
	"strings"
	"sync"
)

// failures are the jobs and VMs that have been told to fail, by name.
type failures struct {
	mu   sync.Mutex
	jobs map[string]bool
	vms  map[string]death
}

// A death is that of one server. Another that takes its place is alive.
type death struct {
	server   string
	hadAgent bool
}

// FailJob says whether the runs of a job fail from now on.
func (c *Controller) FailJob(name string, fails bool) {
	c.failures.mu.Lock()
	defer c.failures.mu.Unlock()
	c.failures.jobs[name] = fails
	if c.laptop != nil {
		c.laptop.failJob(name, fails)
	}
}

// JobFails reports what FailJob has last said of a job.
func (c *Controller) JobFails(name string) bool {
	c.failures.mu.Lock()
	defer c.failures.mu.Unlock()
	return c.failures.jobs[name]
}

// FailVM makes a VM's server stop answering, and its agent or controller with it.
// The cloud still shows it as active. It fails if there is no such server.
func (c *Controller) FailVM(name string) error {
	if err := c.checkVM(name); err != nil {
		return err
	}
	if c.isDead(name) {
		return nil
	}
	d := death{server: c.serverOf(name), hadAgent: c.HasAgent(name)}
	if d.server == "" {
		return fmt.Errorf("%s has no server yet: apply first", name)
	}
	c.failures.mu.Lock()
	c.failures.vms[name] = d
	c.failures.mu.Unlock()
	if d.hadAgent {
		c.Leave(name)
	}
	if c.site != nil {
		c.site.network.HangUp(name)
	}
	return nil
}

// MendVM undoes FailVM: the server is back, with all that it ran.
func (c *Controller) MendVM(name string) error {
	if err := c.checkVM(name); err != nil {
		return err
	}
	c.failures.mu.Lock()
	d, failed := c.failures.vms[name]
	delete(c.failures.vms, name)
	c.failures.mu.Unlock()
	if !failed {
		return fmt.Errorf("%s has not been told to fail, so there is nothing to mend", name)
	}
	// The agent of a server that has been replaced is for orca to install, if any is.
	if d.hadAgent && (d.server == c.serverOf(name) || !c.env.Load().Installs()) {
		c.Join(name)
	}
	return nil
}

func (c *Controller) isDead(vm string) bool {
	c.failures.mu.Lock()
	d, failed := c.failures.vms[vm]
	c.failures.mu.Unlock()
	return failed && d.server == c.serverOf(vm)
}

// serverOf returns the ID of a VM's server, or "" if it has none. Without a cloud that is its name.
func (c *Controller) serverOf(vm string) string {
	env := c.env.Load()
	if env.Cloud == nil {
		return vm
	}
	for _, server := range c.box.Servers() {
		if server.Name == env.Cluster+"-"+vm {
			return server.ID
		}
	}
	return ""
}

func (c *Controller) checkVM(name string) error {
	env := c.env.Load()
	if env.VM(name) != nil {
		return nil
	}
	if len(env.VMs) == 0 {
		return fmt.Errorf("%s has no VMs: start the sandbox for an environment that has", env.Name)
	}
	var names []string
	for _, vm := range env.VMs {
		names = append(names, vm.Name)
	}
	return fmt.Errorf("%s has no VM %q: choose from %s", env.Name, name, strings.Join(names, ", "))
}
