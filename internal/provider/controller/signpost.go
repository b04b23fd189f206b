package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/standin"
	"yourplatform.com/orca/internal/transport"
)

// The controller's proxy sends a request to 127.0.0.1, at the number under which a service's
// port is published, whatever address that is published on. A signpost is a service that has
// the number on 127.0.0.2, while the stand-in has it on 127.0.0.1. So the signpost only makes the
// route. It carries no request, and ending it cuts off none: that is the one way to take a route
// from a container before that stops.
//
// Of the routes that match a path, the longest counts, and /* is longer than none. So the
// stand-in gets all requests of a service that has no routes. With routes the two share them,
// and the proxy tries the other if one fails.

// signpostPrefix starts no name of a tree.
const signpostPrefix = "_cover."

// socat returns a container that passes on what it gets on a port.
func socat(name string, how *resource.Cover, front *resource.Spec, port resource.Port, to string) resource.Spec {
	return resource.Spec{
		Name: name, Image: how.Image, Port: port, Network: front.Network, Placement: &resource.Placement{Node: front.Node()},
		Cmd: []resource.Text{
			resource.Text(fmt.Sprintf("TCP-LISTEN:%d,fork,reuseaddr,backlog=4096", port)), resource.Text("TCP:" + to),
		},
		RestartPolicy: "unless-stopped", PullPolicy: "ifnotpresent",
	}
}

// signpostFor returns the signpost to a stand-in. Callers that find it by the service's names are passed on.
func (c *cover) signpostFor(s *resource.Spec, front *resource.Spec, domains []string) resource.Spec {
	post := socat(signpostPrefix+c.name, c.how, front, s.Port, fmt.Sprintf("%s:%d", standin.Container(c.name), s.Port))
	post.ExtraPorts = []string{fmt.Sprintf("127.0.0.2:%d:%d", c.how.Port, s.Port)}
	post.Domains, post.Routes, post.StripPrefix = domains, front.Routes, front.StripPrefix
	post.TLSCert, post.TLSKey = front.TLSCert, front.TLSKey
	if len(post.Routes) == 0 {
		post.Routes = []string{"/*"}
	}
	if c.how.Named {
		post.Aliases = s.Aliases
	}
	if path := cmp.Or(s.Readiness, &resource.Probe{Path: s.Health}); path.Path != "" && cmp.Or(path.Port, s.Port) == s.Port {
		post.Readiness = &resource.Probe{Path: path.Path, InitialDelaySecs: new(0)}
	}
	return post
}

// raise returns once the proxy has a signpost's routes.
func (c *cover) raise(ctx context.Context, post resource.Spec, progress func(string)) error {
	ctx = transport.WithTimeout(ctx, c.run.Env.Controller.Timeout)
	c.deploying.Lock()
	defer c.deploying.Unlock()
	now, err := c.client.roster(ctx)
	if err != nil {
		return err
	} else if now.signposts[c.name].isPaused() { // its tombstone has kept the mark
		if err := c.client.start(ctx, post.Name); err != nil {
			return err
		}
	}
	c.raised = true
	err = c.deployWhenFree(ctx, post, progress)
	c.routed = err == nil
	return err
}

// lower takes a signpost away, whatever has become of it.
func (c *cover) lower(ctx context.Context, progress func(string)) (wasOnAgent bool, err error) {
	ctx, name := transport.WithTimeout(ctx, c.run.Env.Controller.Timeout), signpostPrefix+c.name
	now, err := c.client.roster(ctx)
	if err != nil {
		return false, err
	}
	vms := c.vmsWith(name)
	if status := now.signposts[c.name]; status != nil && status.Image != tombstoneImage {
		wasOnAgent, vms = !c.cluster.onMaster(status.Node), append(vms, c.witnessOf(status.Node))
		// Only a pause drops the master's routes. On an agent it could start a container.
		if !wasOnAgent {
			err = c.client.stop(ctx, name)
		}
		if err == nil {
			err = c.forget(ctx, name, progress)
		}
	}
	for _, vm := range slices.Compact(vms) {
		if vm != "" && err == nil {
			var left []resource.Container
			left, err = c.cfg.Hosts.Containers(ctx, vm, containerPrefix+name)
			err = cmp.Or(err, c.removeContainers(ctx, only(left, func(k resource.Container) bool {
				return k.Name == containerPrefix+name
			})))
		}
	}
	c.raised, c.routed = err != nil, false
	return wasOnAgent || len(c.vmsWith(name)) > 0, err
}

// forget has the controller drop a record, as far as its version can.
func (c *cover) forget(ctx context.Context, name string, progress func(string)) error {
	c.deploying.Lock()
	defer c.deploying.Unlock()
	if c.cluster.atLeast(removeVersion) {
		return c.client.remove(ctx, name)
	}
	return c.deployWhenFree(ctx, stub(name, tombstoneImage), progress)
}

// vmsWith returns those that had a container of that name when they were asked.
func (p *Provider) vmsWith(name string) (vms []string) {
	for _, k := range p.containers[name] {
		vms = append(vms, k.VM)
	}
	return vms
}

// hasSignpost reports whether requests may have gone to a service's stand-in when the controller was read.
func (p *Provider) hasSignpost(service string) bool {
	status := p.signposts[service]
	return status != nil && status.Image != tombstoneImage || len(p.containers[signpostPrefix+service]) > 0
}
