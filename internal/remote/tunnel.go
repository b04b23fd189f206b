package remote

import (
	"context"
	"fmt"
	"net"
	"net/netip"

	"yourplatform.com/orca/internal/resource"
)

// way returns the VM from which an address is dialled: the one that has it, or
// for another private one the jump VM. It returns "" for any other.
func (p *Pool) way(address string) (via, target string) {
	host, port, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	if ip.IsPrivate() {
		via = p.run.Env.SSH.Jump
	}
	for _, vm := range p.run.Place().VMs {
		if vm.PrivateIP == ip && !ip.IsLoopback() || vm.Name == host {
			via, address = vm.Name, net.JoinHostPort(vm.PrivateIP.String(), port)
		}
	}
	return via, address
}

// Tunnels reports whether an address is reached over SSH.
func (p *Pool) Tunnels(address string) bool {
	via, _ := p.way(address)
	return via != ""
}

// Tunnel connects to such an address.
func (p *Pool) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	via, address := p.way(address)
	for _, vm := range []string{via, p.run.Env.SSH.Jump} {
		if state := p.run.Facts.VMState(vm); state != resource.Up && !p.run.Facts.Started(vm) {
			return nil, fmt.Errorf("%s is %s", vm, state)
		}
	}
	conn, err := p.Conn(ctx, via)
	if err != nil {
		return nil, err
	}
	tunnel, err := conn.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("from %s: %w", via, err)
	}
	return tunnel, nil
}
