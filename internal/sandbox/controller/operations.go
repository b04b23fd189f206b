package controller

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// operation serves a route that acts on one service. Every failure is a 500,
// an unknown name too.
func (c *Controller) operation(verb string, do func(*service) error) func(request) reply {
	return func(r request) reply {
		name := r.PathValue("name")
		err := errors.New(notFound(name))
		if s := c.services[name]; s != nil {
			err = do(s)
		}
		if err != nil {
			return reply{http.StatusInternalServerError, fmt.Sprintf("%s %s failed: %v", verb, name, err)}
		}
		return ok(object{"ok": verb + " " + name})
	}
}

func notFound(service string) string { return fmt.Sprintf("service '%s' not found", service) }

// stop pauses a service.
func (c *Controller) stop(s *service) error {
	halt := c.scaleToZero
	if c.since(stopsOnAgents) {
		halt = c.removeContainers
	}
	if err := halt(s); err != nil {
		return err
	}
	s.paused, c.home.paused[s.spec.Name] = true, true
	c.dropRoutes(s)
	return nil
}

// scaleToZero is a deploy like any other. So on an agent it leaves a container
// that is believed to run, starts one that is not, and fails if the agent is away.
func (c *Controller) scaleToZero(s *service) error {
	whole := s.spec
	if _, err := c.reconcile(whole.scaled(0), noWait); err != nil {
		return err
	}
	s.spec = whole
	return nil
}

// removeContainers succeeds even if the agent is away.
func (c *Controller) removeContainers(s *service) error {
	if _, err := c.resolveEnv(s.spec); err != nil {
		return err
	}
	c.retire(s, s.instances...)
	for _, k := range c.containersOn(c.pinned(s.spec)) {
		if k.Service == s.spec.Name && k.node.connected {
			c.destroy(k)
		}
	}
	return nil
}

func (c *Controller) start(s *service) error {
	s.paused = false
	delete(c.home.paused, s.spec.Name)
	_, err := c.reconcile(s.spec, noWait)
	return err
}

func (c *Controller) redeploy(s *service) error {
	if err := c.recreate(s); err != nil {
		return err
	}
	c.restartDependents(s.spec.Name)
	return nil
}

// rollback takes the second newest entry, which a deploy that changed nothing
// makes the same as the newest.
func (c *Controller) rollback(s *service) error {
	if len(s.history) < 2 {
		return errors.New("there is no earlier deploy")
	}
	earlier := s.history[len(s.history)-2]
	c.retire(s, s.instances...)
	if _, err := c.reconcile(earlier, noWait); err != nil {
		return err
	}
	s.remember(earlier)
	c.restartDependents(earlier.Name)
	return nil
}

// promote removes the stable containers. The canaries keep their names and volumes.
func (c *Controller) promote(s *service) error {
	stable := slices.DeleteFunc(slices.Clone(s.instances), func(in *instance) bool { return in.canary })
	if len(stable) == len(s.instances) {
		return errors.New("no canary instances")
	}
	c.retire(s, stable...)
	for _, in := range s.instances {
		in.canary = false
	}
	c.updateRoutes(s)
	return nil
}

func (c *Controller) scale(r request) reply {
	var body struct{ Replicas int }
	if refusal := r.decode(table(fields{"replicas": unsigned(32)}, "replicas"), &body); refusal != nil {
		return *refusal
	}
	answer := c.operation("scale", func(s *service) error {
		touched, err := c.reconcile(s.spec.scaled(body.Replicas), noWait)
		if touched && c.since(scaleRestartsOthers) {
			c.restartDependents(s.spec.Name)
		}
		return err
	})(r)
	if answer.status == http.StatusOK {
		answer.body = object{"service": r.PathValue("name"), "replicas": body.Replicas}
	}
	return answer
}

func (c *Controller) remove(r request) reply {
	name := r.PathValue("name")
	s := c.services[name]
	if s == nil {
		return reply{http.StatusNotFound, notFound(name)}
	}
	err := c.stop(s)
	if n := c.pinned(s.spec); err == nil && (n == nil || !n.connected) {
		err = errors.New("its agent did not confirm")
	}
	if err != nil && r.URL.Query().Get("force") != "true" {
		return reply{http.StatusConflict, fmt.Sprintf("service '%s' was not stopped: %v", name, err)}
	}
	delete(c.services, name)
	delete(c.home.records, name)
	delete(c.home.paused, name)
	kept := []string{}
	if s.spec.Volume != nil {
		kept = append(kept, "volume orca-"+name+"-data")
	}
	return ok(object{"removed": name, "kept": kept})
}

func (c *Controller) stopProject(r request) reply {
	project, stopped := r.PathValue("project"), []string{}
	for _, name := range c.serviceNames() {
		if s := c.services[name]; s.spec.Project == project {
			_ = c.stop(s) // the caller is not told
			stopped = append(stopped, name)
		}
	}
	return ok(object{"ok": "stopped project " + project, "stopped": stopped})
}

func (c *Controller) stopAll(request) reply {
	for _, s := range c.services {
		_ = c.stop(s) // the caller is not told
	}
	return ok(object{"ok": "stop all"})
}
