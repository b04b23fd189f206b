package controller

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
)

const historyLength = 20

type deployResult struct {
	Deployed []string `json:"deployed"`
	Errors   []string `json:"errors"`
}

func (c *Controller) deploy(r request) reply {
	var body struct{ Services []*spec }
	if refusal := r.decode(table(fields{"services": listOf(serviceShape())}, "services"), &body); refusal != nil {
		return *refusal
	}
	result := deployResult{Deployed: []string{}, Errors: []string{}}
	for _, sent := range body.Services {
		if err := c.validate(sent); err != nil {
			result.Errors = append(result.Errors, fmt.Sprintf("service '%s': %v", sent.Name, err))
		}
	}
	if len(result.Errors) > 0 {
		return reply{http.StatusBadRequest, result}
	}

	wait := c.waiter(r.Context())
	if err := wait(func() bool { return !c.deploying }); err != nil {
		return reply{http.StatusInternalServerError, err.Error()}
	}
	c.deploying = true
	defer func() {
		c.deploying = false
		c.changed.Broadcast()
	}()

	var changed []string
	var save []*spec
	for _, sent := range inDependencyOrder(body.Services) {
		if c.busy[sent.Name] > 0 {
			c.busy[sent.Name]--
			continue
		}
		touched, err := c.reconcile(sent, wait)
		// A client that hangs up cancels the rest, and nothing is saved.
		if errors.Is(err, errCutOff) || r.Context().Err() != nil {
			return reply{http.StatusInternalServerError, errCutOff.Error()}
		}
		if err == nil || errors.Is(err, errTimeout) && c.since(savesTimeouts) {
			save = append(save, sent)
		}
		if err != nil {
			result.Errors = append(result.Errors, sent.Name+": "+c.noteFailure(sent.Name, err))
			continue
		}
		result.Deployed = append(result.Deployed, sent.Name)
		c.services[sent.Name].remember(sent)
		c.services[sent.Name].failure = nil
		if touched {
			changed = append(changed, sent.Name)
		}
	}
	c.restartDependents(changed...)
	for _, sent := range save {
		c.home.records[sent.Name] = sent
	}

	switch {
	case len(result.Errors) == 0:
		return ok(result)
	case len(result.Deployed) == 0:
		return reply{http.StatusInternalServerError, result}
	}
	return reply{http.StatusPartialContent, result}
}

// noteFailure keeps a deploy's error for status, and returns what the client is told.
func (c *Controller) noteFailure(name string, err error) string {
	reason, message := "DeployError", err.Error()
	switch {
	case errors.Is(err, errPull):
		reason = "ImagePullError"
	case errors.Is(err, errOffline):
		reason = "AgentUnreachable"
	case errors.Is(err, errTimeout):
		reason = "DeployTimeout"
	case errors.Is(err, errUnknownSecret) && !c.since(namesUnknownSecrets):
		message = "service " + name
	}
	if s := c.services[name]; s != nil {
		s.failure = &failure{Reason: reason, Message: message, ObservedAt: c.now()}
	}
	return message
}

func (s *service) remember(deployed *spec) {
	s.history = append(s.history, deployed)
	s.history = s.history[max(0, len(s.history)-historyLength):]
}

// inDependencyOrder puts last, as they came, the services that are in a cycle
// or depend on one outside the request.
func inDependencyOrder(waiting []*spec) []*spec {
	var ordered []*spec
	placed := map[string]bool{}
	for {
		var later []*spec
		for _, s := range waiting {
			if slices.ContainsFunc(s.DependsOn, func(name string) bool { return !placed[name] }) {
				later = append(later, s)
			} else {
				ordered, placed[s.Name] = append(ordered, s), true
			}
		}
		if len(later) == len(waiting) {
			return append(ordered, later...)
		}
		waiting = later
	}
}

// reconcile makes sent the record of its service, and reports whether that counts
// as a change for its dependents. It leaves a pause mark where it is.
func (c *Controller) reconcile(sent *spec, wait waiter) (touched bool, err error) {
	w, err := c.workload(sent)
	if err != nil {
		return false, err
	}
	target, err := c.resolvePin(sent.Placement.Node)
	if err != nil {
		return false, err
	}
	s := c.record(sent)
	if len(s.instances) > 0 && s.instances[0].node != target {
		c.retire(s, s.instances...)
		c.updateRoutes(s)
	}
	if target.master {
		return c.reconcileOnMaster(s, w, wait)
	}
	return c.reconcileOnAgent(s, target, w, wait)
}

// retire forgets instances and removes their containers. On an agent that is
// away, or that has lost track of it, the container stays.
func (c *Controller) retire(s *service, instances ...*instance) {
	for _, in := range slices.Clone(instances) {
		c.destroy(in.container)
		if !in.node.master && in.node.connected {
			c.stopOnAgent(in.node, s.spec.Name)
		}
		s.instances = slices.DeleteFunc(s.instances, func(other *instance) bool { return other == in })
	}
}

// restartDependents redeploys every running service that depends on a changed
// one, however indirectly, and is not itself among them.
func (c *Controller) restartDependents(changed ...string) {
	if !c.since(restartsDependents) {
		return
	}
	reached := slices.Clone(changed)
	for i := 0; i < len(reached); i++ {
		for _, name := range c.serviceNames() {
			s := c.services[name]
			if slices.Contains(reached, name) || !slices.Contains(s.spec.DependsOn, reached[i]) {
				continue
			}
			reached = append(reached, name)
			if !s.paused && s.running() > 0 {
				_ = c.recreate(s) // the caller is not told
			}
		}
	}
}

// recreate replaces containers whether or not anything has changed.
func (c *Controller) recreate(s *service) error {
	if n := c.pinned(s.spec); n != nil && !n.master {
		return c.recreateOnAgent(s, n)
	}
	old := s.instances
	s.instances = nil
	if _, err := c.reconcile(s.spec, noWait); err != nil {
		s.instances = append(s.instances, slices.DeleteFunc(old, func(in *instance) bool { return !in.container.up() })...)
		return err
	}
	c.retire(s, old...)
	return nil
}
