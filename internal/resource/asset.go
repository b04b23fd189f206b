package resource

import (
	"fmt"
	"net/netip"
)

// An Asset is something that a service lives by, and that a change can take away.
// Providers name the two ends, in Change.Takes and Diff.Claims, without knowing
// of each other.
type Asset string

// WiringOf is all that has been derived for a service as it runs now.
func WiringOf(service string) Asset { return Asset("wiring " + service) }

// NameOf is a service, to one that calls it by name or depends on it.
func NameOf(service string) Asset { return Asset("name " + service) }

// ServerOf is the running server of a VM.
func ServerOf(vm string) Asset { return Asset("server " + vm) }

// RecordOf is the record that leads to a domain.
func RecordOf(domain string) Asset { return Asset("record " + domain) }

// PortOf is a port of a VM: published there, and open.
func PortOf(vm, protocol string, port int) Asset {
	return Asset(fmt.Sprint("port ", vm, " ", protocol, " ", port))
}

// PrivateIPOf is a private address.
func PrivateIPOf(ip netip.Addr) Asset { return Asset("ip " + ip.String()) }

// FileOf is a file on a VM.
func FileOf(vm, path string) Asset { return Asset("file " + vm + path) }

// A Claim is what a resource uses for as long as it stays as it is. One that
// already matches the tree needs none, since the tree has all that it uses.
type Claim struct {
	By   Address
	Uses []Asset
}
