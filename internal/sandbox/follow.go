package sandbox

import (
	"slices"
	"sync"

	"yourplatform.com/orca/internal/resource"
)

// The sandbox looks at the tree when the answer could depend on it: before it hands
// out secrets, lists nodes or lets anyone reach a host. A watcher could come too late
// for a script that edits the tree and applies it at once.

type follower struct {
	mu      sync.Mutex
	changed func() *resource.Environment
}

// Follow has the sandbox keep up with an environment whose controller has been started.
// The function returns it if it has changed, or else nil, and is called once at a time.
func (s *Sandbox) Follow(changed func() *resource.Environment) {
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	s.follower.changed = changed
}

func (s *Sandbox) catchUp() {
	s.follower.mu.Lock()
	defer s.follower.mu.Unlock()
	if s.follower.changed == nil {
		return
	}
	env := s.follower.changed()
	if env == nil {
		return
	}
	s.mu.Lock()
	c := s.controllers[env.Cluster]
	s.mu.Unlock()
	if c != nil {
		c.update(env)
	}
}

// update gives the hosts, nodes and secrets that an environment has gained. It takes
// none away: a VM that has left the tree runs until an apply removes it.
func (c *Controller) update(env *resource.Environment) {
	old := c.env.Load()
	for _, vm := range old.VMs {
		if env.VM(vm.Name) == nil {
			vm.Master = vm.Master && env.Master() == ""
			env.VMs = append(env.VMs, vm)
		}
	}
	c.env.Store(env)
	for _, node := range gained(readyAgents(old), readyAgents(env)) {
		c.Join(node)
	}
	if env.Secrets.File != "" || env.Secrets.Service != "" { // these are the operator's to fill
		return
	}
	for _, name := range gained(keptInInfisical(old), keptInInfisical(env)) {
		c.box.Infisical.SetIfMissing(env.Secrets.Environment, env.Secrets.Path, name, inventedValue())
	}
}

func gained(before, after []string) []string {
	return slices.DeleteFunc(after, func(name string) bool { return slices.Contains(before, name) })
}
