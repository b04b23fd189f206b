package openstack

import (
	"context"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"

	"yourplatform.com/orca/internal/resource"
)

// Servers returns the state of each server of ours that Read found.
func (p *Provider) Servers() []resource.VMStatus {
	var all []resource.VMStatus
	for _, a := range p.found.servers.addresses() {
		s := p.found.servers.ours[a]
		memory := resource.Memory(s.Flavor.RAM) * resource.MiB
		status := resource.VMStatus{Name: a.Name(), State: s.Status, Flavor: s.Flavor.Name, Memory: memory}
		if s.Status == "ERROR" {
			status.Fault = discreet(s.Fault.Message)
		}
		if port := p.found.port(a.Name()); port != nil {
			status.PrivateIP = port.addresses()
		}
		if ip := p.found.ip(a.Name()); ip != nil {
			status.PublicIP = ip.Address
		}
		all = append(all, status)
	}
	return all
}

// Console returns the console log of a VM's server, as Read found it.
func (p *Provider) Console(ctx context.Context, vm string) (string, error) {
	s := p.found.server(vm)
	if s == nil {
		return "", nil
	}
	text, err := servers.ShowConsoleOutput(ctx, p.api.nova, s.ID, servers.ShowConsoleOutputOpts{}).Extract()
	return text, explain(err)
}

// WasRead reports whether Read has succeeded.
func (p *Provider) WasRead() bool { return p.found != nil }
