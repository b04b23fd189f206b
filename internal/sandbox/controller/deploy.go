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

	var changed []string
	var save []*spec
	for _, sent := range inDependencyOrder(body.Services) {
		if c.busy[sent.Name] > 0 {
			c.busy[sent.Name]--
			continue
		}
		touched, err := c.reconcile(sent, sent.count())
		if err == nil || errors.Is(err, errTimeout) {
			save = append(save, sent)
		}
		if err != nil {
			result.Errors = append(result.Errors, fmt.Sprintf("%s: %v", sent.Name, err))
		} else {
			result.Deployed = append(result.Deployed, sent.Name)
			c.services[sent.Name].remember(sent)
		}
		if touched {
			changed = append(changed, sent.Name)
		}
		// A client that hangs up cancels the rest, and nothing is saved.
		if r.Context().Err() != nil {
			return reply{http.StatusInternalServerError, "cancelled"}
		}
	}
	c.restartDependents(changed...)
	for _, sent := range save {
		c.services[sent.Name].saved = sent
	}

	switch {
	case len(result.Errors) == 0:
		return ok(result)
	case len(result.Deployed) == 0:
		return reply{http.StatusInternalServerError, result}
	}
	return reply{http.StatusPartialContent, result}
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
		i := slices.IndexFunc(waiting, func(s *spec) bool {
			return !slices.ContainsFunc(s.DependsOn, func(name string) bool { return !placed[name] })
		})
		if i < 0 {
			return append(ordered, waiting...)
		}
		placed[waiting[i].Name] = true
		ordered = append(ordered, waiting[i])
		waiting = slices.Delete(waiting, i, i+1)
	}
}

// reconcile makes sent the record of its service, and reports whether it
// touched any container. It leaves a pause mark where it is.
func (c *Controller) reconcile(sent *spec, replicas int) (touched bool, err error) {
	env, err := c.resolveEnv(sent)
	if err != nil {
		return false, err
	}
	target, err := c.resolvePin(sent.Placement.Node)
	if err != nil {
		return false, err
	}
	s := c.services[sent.Name]
	if s == nil {
		s = &service{spec: sent, node: target, desired: replicas}
		c.services[sent.Name] = s
	}
	if s.node != target {
		c.shrink(s, 0)
	}

	before, same := *s, c.sameContainer(s.spec, sent)
	s.spec, s.node, s.desired = sent, target, replicas
	if !target.master {
		return c.reconcileOnAgent(s, env, same)
	}
	touched, err = c.reconcileOnMaster(s, env, same)
	if err != nil && !errors.Is(err, errTimeout) {
		s.spec, s.node, s.desired = before.spec, before.node, before.desired
	}
	return touched, err
}

func (c *Controller) reconcileOnAgent(s *service, env map[string]string, same bool) (touched bool, err error) {
	if s.desired == 0 {
		touched = s.running() > 0
		c.shrink(s, 0)
		return touched, nil
	}
	if same && s.running() > 0 {
		return false, nil
	}
	if err := c.replace(s, env); err != nil {
		// The master noted a running instance before it asked the agent, and
		// takes back neither that nor the record.
		s.instances = []*container{{Container: Container{State: Running}}}
		return false, err
	}
	return true, nil
}

func (c *Controller) reconcileOnMaster(s *service, env map[string]string, same bool) (touched bool, err error) {
	// Where the count differs, the containers that stay keep their old spec.
	switch running := s.running(); {
	case running > s.desired:
		c.shrink(s, s.desired)
	case running < s.desired:
		if err = c.pull(s); err == nil {
			c.shrink(s, running)
			c.grow(s, env)
		}
	case same || running == 0:
		return false, nil
	default:
		err = c.replace(s, env)
	}
	return err == nil, err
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
	env, err := c.resolveEnv(s.spec)
	if err != nil {
		return err
	}
	if !s.node.master {
		c.shrink(s, 0) // before the pull, so a failure leaves nothing running
	}
	return c.replace(s, env)
}
