package resource

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ListenerOf is a port of a service, to one on the same VM that calls it by name.
func ListenerOf(service string, port int) Asset { return PortOf("service "+service, "tcp", port) }

var word = regexp.MustCompile(`[\w.-]+(:\d+)?`)

// Called returns the private addresses, the ports on VMs and the services that some texts name.
func (e *Environment) Called(texts []Text, isService func(name string) bool) (assets []Asset) {
	var hosts []string // VMs that are named without a port, which may then stand anywhere
	var numbers []int
	for _, text := range texts {
		for _, w := range word.FindAllString(string(text), -1) {
			host, digits, hasPort := strings.Cut(w, ":")
			port, _ := strconv.Atoi(digits)
			ip, ipErr := netip.ParseAddr(host)
			number, numberErr := strconv.ParseUint(host, 10, 16)
			switch {
			case ipErr == nil && hasPort:
				assets = append(assets, PrivateIPOf(ip))
				assets = append(assets, eitherProtocol(e.vmAt(ip), port)...)
			case ipErr == nil:
				assets, hosts = append(assets, PrivateIPOf(ip)), append(hosts, e.vmAt(ip))
			case numberErr == nil:
				numbers = append(numbers, int(number))
			case isService(host) && (hasPort || w == string(text)):
				assets = append(assets, NameOf(host), ListenerOf(host, port))
			}
		}
	}
	slices.Sort(hosts)
	slices.Sort(numbers)
	for _, vm := range slices.Compact(hosts) {
		for _, port := range slices.Compact(slices.Clone(numbers)) {
			assets = append(assets, eitherProtocol(vm, port)...)
		}
	}
	return assets
}

func eitherProtocol(vm string, port int) []Asset {
	if vm == "" {
		return nil
	}
	return []Asset{PortOf(vm, "tcp", port), PortOf(vm, "udp", port)}
}

func (e *Environment) vmAt(ip netip.Addr) string {
	if i := slices.IndexFunc(e.VMs, func(vm VM) bool { return vm.PrivateIP == ip }); i >= 0 {
		return e.VMs[i].Name
	}
	return ""
}
