package controller

import (
	"errors"
	"fmt"
	"net/http"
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
			return reply{http.StatusInternalServerError, fmt.Sprintf("%s failed: %v", verb, err)}
		}
		return ok(object{"ok": verb + " " + name})
	}
}

func notFound(service string) string { return fmt.Sprintf("service '%s' not found", service) }

// stop pauses a service. It succeeds even if the agent is away.
func (c *Controller) stop(s *service) error {
	if _, err := c.resolveEnv(s.spec); err != nil {
		return err
	}
	if s.node.master || c.since(stopsOnAgents) {
		c.shrink(s, 0)
	}
	s.paused, s.instances = true, nil
	return nil
}

func (c *Controller) start(s *service) error {
	s.paused = false
	_, err := c.reconcile(s.spec, s.spec.count())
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
	return c.amend(earlier, earlier.count())
}

func promote(*service) error { return errors.New("there is no canary") }

func (c *Controller) scale(r request) reply {
	var body struct{ Replicas int }
	if refusal := r.decode(table(fields{"replicas": unsigned(32)}, "replicas"), &body); refusal != nil {
		return *refusal
	}
	answer := c.operation("scale", func(s *service) error { return c.amend(s.spec, body.Replicas) })(r)
	if answer.status == http.StatusOK {
		answer.body = object{"service": r.PathValue("name"), "replicas": body.Replicas}
	}
	return answer
}

// amend is a deploy that is not saved.
func (c *Controller) amend(to *spec, replicas int) error {
	touched, err := c.reconcile(to, replicas)
	if touched {
		c.restartDependents(to.Name)
	}
	return err
}

func (c *Controller) remove(r request) reply {
	name := r.PathValue("name")
	s := c.services[name]
	if s == nil {
		return reply{http.StatusNotFound, notFound(name)}
	}
	err := c.stop(s)
	if err == nil && !s.node.connected {
		err = errors.New("its agent did not confirm")
	}
	if err != nil && r.URL.Query().Get("force") != "true" {
		return reply{http.StatusConflict, fmt.Sprintf("service '%s' was not stopped: %v", name, err)}
	}
	delete(c.services, name)
	kept := []string{}
	if s.spec.Volume != nil {
		kept = append(kept, "volume orca-"+name+"-data")
	}
	return ok(object{"removed": name, "kept": kept})
}

func (c *Controller) stopProject(r request) reply {
	project, stopped := r.PathValue("project"), []string{}
	for _, name := range c.serviceNames() {
		if s := c.services[name]; s.spec.Project == project && c.stop(s) == nil {
			stopped = append(stopped, name)
		}
	}
	return ok(object{"ok": "stop project " + project, "stopped": stopped})
}

func (c *Controller) stopAll(request) reply {
	for _, s := range c.services {
		_ = c.stop(s) // the caller is not told
	}
	return ok(object{"ok": "stop all"})
}
