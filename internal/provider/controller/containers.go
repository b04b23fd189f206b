package controller

import (
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// ContainerName returns that of a service with one replica. Those of several begin with it.
func ContainerName(service string) string { return containerPrefix + service }

// ContainersOf returns those that serve a service, among the containers of one machine.
// It goes by their names, so it needs neither the controller nor the service's manifest.
func ContainersOf(env *resource.Environment, service string, all []resource.Container) []resource.Container {
	single := only(all, func(c resource.Container) bool { return c.Managed && c.Name == ContainerName(service) })
	if s := env.Service(service); len(single) > 0 && (s == nil || s.Count() <= 1) {
		return single
	}
	return slices.Concat(single, only(all, func(c resource.Container) bool {
		name := strings.TrimPrefix(c.Name, containerPrefix)
		isReplica := name != service && replicaSuffix.ReplaceAllString(name, "") == service
		return c.Managed && isReplica && env.Service(name) == nil
	}))
}
