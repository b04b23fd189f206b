package openstack

import "yourplatform.com/orca/internal/resource"

// Servers returns the state of each server of ours that Read found.
func (p *Provider) Servers() []resource.VMStatus {
	var all []resource.VMStatus
	for _, a := range p.found.servers.addresses() {
		s := p.found.servers.ours[a]
		status := resource.VMStatus{Name: a.Name(), State: s.Status, Flavor: s.Flavor.Name, Memory: resource.Memory(s.Flavor.RAM) * resource.MiB}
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
