package controller

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// What a service writes to a bind mount is data, as that in its volume is. A receipt
// does not tell of mounts, so the witnesses are the ledger, the VM and last the tree.

// writable returns the sources of the mounts that are not read-only.
func writable(mounts []string) (sources []string) {
	for _, mount := range mounts {
		if source, _, _ := strings.Cut(mount, ":"); !resource.IsReadOnly(mount) {
			sources = append(sources, path.Clean(source))
		}
	}
	return sources
}

// mountedData returns where a service has kept data outside its volume, and on which node.
func (p *Provider) mountedData(name string) (node string, sources []string) {
	status, last, containers := p.services[name], p.lastSent(name), p.containers[name]
	if status != nil {
		containers = only(containers, func(c resource.Container) bool { return p.cluster.sameNode(status.Node, c.VM) })
	}
	switch s := p.run.Env.Service(name); {
	case last != nil:
		node, sources = last.Node(), writable(last.Mounts)
	case len(containers) > 0:
		node, sources = containers[0].VM, slices.Clone(containers[0].Writable)
	case status != nil && s != nil:
		sources = writable(s.Mounts)
	}
	if status != nil {
		node = status.Node
	}
	slices.Sort(sources)
	return node, slices.DeleteFunc(slices.Compact(sources), func(source string) bool { return !p.run.Env.HoldsData(node, source) })
}

// mountLoss says which mounted data sending would leave behind, if any.
func (p *Provider) mountLoss(m match) string {
	if !m.sends() {
		return ""
	}
	node, sources := p.mountedData(m.Name)
	if len(sources) > 0 && !p.cluster.sameNode(node, m.Node()) && p.run.Facts.Fate(m.Name) != resource.Moved {
		return fmt.Sprintf("it moves to %s and starts there without its data: what is in %s stays behind on %s",
			nodeName(m.Node()), list(sources), nodeName(node))
	}
	for _, mount := range m.Mounts {
		kept, _, _ := strings.Cut(mount, ":")
		sources = slices.DeleteFunc(sources, func(source string) bool { return resource.IsWithin(source, path.Clean(kept)) })
	}
	if len(sources) == 0 {
		return ""
	}
	return fmt.Sprintf("it no longer mounts %s, and the data there stays behind", list(sources))
}
