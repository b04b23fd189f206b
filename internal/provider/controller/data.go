package controller

import (
	"cmp"
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"yourplatform.com/orca/internal/resource"
)

// dataLoss says what sending would leave behind, if anything.
func (p *Provider) dataLoss(m match) string {
	volume, mounts := p.volumeLoss(m), p.mountLoss(m)
	if volume != "" && mounts != "" {
		return volume + "; " + mounts
	}
	return volume + mounts
}

func (p *Provider) volumeLoss(m match) string {
	hadData := m.receipt.data != noData
	if !m.ours {
		hadData = m.Volume != nil // of another's service we can only assume so
	}
	// The record of a deploy that did not end may name a node that was never reached.
	certain := m.status != nil && !m.receipt.pending
	volume := resource.VolumeName(m.Name)
	switch {
	case m.restarts() && !m.renames && m.Volume != nil && p.volumeSwap(m.Name) != "":
		return p.volumeSwap(m.Name)
	case !hadData || p.run.Facts.Fate(m.Name) == resource.Moved:
		return ""
	case certain && !p.cluster.sameNode(m.status.Node, m.Node()):
		return fmt.Sprintf("it moves to %s and starts there without its data: its volume %s stays behind on %s",
			nodeName(m.Node()), volume, nodeName(m.status.Node))
	case certain && (m.status.Desired > 1) != (m.Count() > 1) && (!m.ours || m.receipt.data != m.want.data):
		return fmt.Sprintf("its data stays behind, because one replica uses the volume %s and several use orca-%s-<i>-data", volume, m.Name)
	case !m.ours || m.receipt.data == m.want.data:
		return ""
	case m.Volume == nil:
		return fmt.Sprintf("it no longer has a volume, and the data in %s stays behind", volume)
	case certain:
		return fmt.Sprintf("volume.path changes, so the data in %s is no longer where it was", volume)
	}
	return fmt.Sprintf("its node, volume.path or replicas are not those with which %s was last used, so that data stays behind", volume)
}

// volumeSwap says what a service leaves behind at its next start, if it has been
// scaled and still runs on the volume from before.
func (p *Provider) volumeSwap(service string) string {
	status := p.services[service]
	if status == nil || status.Desired == 0 {
		return ""
	}
	names := containerNames(service, status.Desired)
	serving, _ := sortOut(p.containers[service], service, p.witnessOf(status.Node), status.Desired)
	for _, c := range serving {
		if used := c.Name + "-data"; slices.Contains(c.Volumes, used) && !slices.Contains(names, c.Name) {
			return fmt.Sprintf("it runs on the volume %s, and a new container starts on %s-data", used, names[0])
		}
	}
	return ""
}

// howToMove returns the commands that take a service to its new VM with its data, where orca
// has no SSH to do that. With -k, tar does not write over an older volume of that name.
func (p *Provider) howToMove(m match) []string {
	env := shellescape.Quote(p.run.Env.Name)
	tar := func(vm, flags string) string {
		target := shellescape.Quote(cmp.Or(vm, p.run.Env.Master()))
		return fmt.Sprintf("ssh %s docker run --rm -i -v %s:/v alpine tar -C /v --numeric-owner %s", target, resource.VolumeName(m.Name),
			flags)
	}
	return []string{
		fmt.Sprintf("orca stop --env %s %s", env, m.Name),
		tar(m.status.Node, "-cf - . |"),
		"  " + tar(m.Node(), "-xpkf -"),
		fmt.Sprintf("orca apply --env %s --allow-destroy %s", env, address(m.Name)),
	}
}
