package resource

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
)

// Facts is what one provider learns and another needs. The zero value knows
// nothing. It is safe for concurrent use.
type Facts struct {
	mu sync.Mutex
	// These hold for one survey.
	found      Found
	keepsDisks map[string]bool
	leftovers  []Leftover
	fates      map[string]Fate
	// These hold for the whole run.
	publicIPs, userData map[string]string
	servers             map[string]Server
	started, new        map[string]bool
}

// Found is what the providers have told a survey, beyond their diffs.
type Found struct {
	States map[Address]State
	// Missed has the VMs that could not be looked into.
	Missed map[string]Gap
	// Withheld has the addresses that cannot be compared, each with the name of the
	// system or VM that would have to be read for that.
	Withheld map[Address]string
}

// A Gap is why something has not been read. Why is set if it was tried.
type Gap struct {
	State State
	Why   error
}

func set[K comparable, V any](f *Facts, m *map[K]V, key K, value V) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

func get[K comparable, V any](f *Facts, m *map[K]V, key K) V {
	f.mu.Lock()
	defer f.mu.Unlock()
	return (*m)[key]
}

// Forget drops what the last survey has found.
func (f *Facts) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.found, f.keepsDisks, f.leftovers, f.fates = Found{}, nil, nil, nil
}

// Found returns a copy of what this survey has found.
func (f *Facts) Found() Found {
	f.mu.Lock()
	defer f.mu.Unlock()
	return Found{maps.Clone(f.found.States), maps.Clone(f.found.Missed), maps.Clone(f.found.Withheld)}
}

// SetState records the state of a resource that a system may live on.
func (f *Facts) SetState(a Address, s State) { set(f, &f.found.States, a, s) }

// State returns what SetState has recorded.
func (f *Facts) State(a Address) State { return get(f, &f.found.States, a) }

// VMState returns how the cloud has a VM.
func (f *Facts) VMState(vm string) State { return f.State(KindVM.Address(vm)) }

// Miss records that a VM could not be looked into.
func (f *Facts) Miss(vm string, why Gap) { set(f, &f.found.Missed, vm, why) }

// Missed returns what Miss has recorded, or the zero Gap.
func (f *Facts) Missed(vm string) Gap { return get(f, &f.found.Missed, vm) }

// Withhold records that an address cannot be compared until a system or VM has been read.
func (f *Facts) Withhold(a Address, until string) { set(f, &f.found.Withheld, a, until) }

// Withheld reports what Withhold has recorded.
func (f *Facts) Withheld(a Address) bool { return get(f, &f.found.Withheld, a) != "" }

// WithholdWith withholds an address for as long as another is.
func (f *Facts) WithholdWith(a, other Address) {
	if until := get(f, &f.found.Withheld, other); until != "" {
		f.Withhold(a, until)
	}
}

// SetPublicIP records a VM's floating IP, when it is read or created.
func (f *Facts) SetPublicIP(vm, ip string) { set(f, &f.publicIPs, vm, ip) }

// PublicIP returns a VM's floating IP, or "" if it has none yet.
func (f *Facts) PublicIP(vm string) string { return get(f, &f.publicIPs, vm) }

// HasPublicIP reports whether an address is that of one of our VMs.
func (f *Facts) HasPublicIP(ip string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(f.publicIPs)), ip)
}

// SetKeepsDisks records that a VM which is to be built anew gets the mounted
// volumes of its present server.
func (f *Facts) SetKeepsDisks(vm string) { set(f, &f.keepsDisks, vm, true) }

// KeepsDisks reports what SetKeepsDisks has recorded.
func (f *Facts) KeepsDisks(vm string) bool { return get(f, &f.keepsDisks, vm) }

// SetStarted records that this run has started a VM.
func (f *Facts) SetStarted(vm string) { set(f, &f.started, vm, true) }

// Started reports whether a VM may still be booting, and is worth waiting for.
func (f *Facts) Started(vm string) bool { return get(f, &f.started, vm) }

// SetNew records that a VM's server is one that this run builds.
func (f *Facts) SetNew(vm string) { set(f, &f.new, vm, true) }

// IsNew reports what SetNew has recorded.
func (f *Facts) IsNew(vm string) bool { return get(f, &f.new, vm) }

// A Server is what the cloud knows of a VM, and its host cannot tell.
type Server struct {
	// Built says that orca has made it, and not merely imported it.
	Built bool
	// Formerly is the private address at which it runs, if the tree has another.
	Formerly netip.Addr
	// Volumes has the IDs of the VM's volumes by name, also of those that have left the tree.
	Volumes map[string]string
	// ProjectVolumes has the ID of every volume, whoever's it is.
	ProjectVolumes []string
}

// SetServer records a VM's server, when the cloud is read.
func (f *Facts) SetServer(vm string, s Server) { set(f, &f.servers, vm, s) }

// Server returns what SetServer has recorded, or the zero value.
func (f *Facts) Server(vm string) Server { return get(f, &f.servers, vm) }

// SetUserData records what a server was built with. The cloud shows that only to an admin, but the host has it.
func (f *Facts) SetUserData(vm, text string) { set(f, &f.userData, vm, text) }

// UserData returns what SetUserData has recorded, or "".
func (f *Facts) UserData(vm string) string { return get(f, &f.userData, vm) }

// A Leftover is a service that stays on the controller although it may not be as
// the tree has it: it is held, left out of the run, or not being pruned.
type Leftover struct {
	Name, VM string
	HasData  bool
}

// SetLeftovers records the services that stay, once the controller is read.
func (f *Facts) SetLeftovers(leftovers []Leftover) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leftovers = append([]Leftover{}, leftovers...) // not nil, since it is known
}

// Leftovers returns the services that stay.
func (f *Facts) Leftovers() []Leftover {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clip(f.leftovers)
}

// MayStay reports whether a service is a Leftover, or the controller has not been read.
func (f *Facts) MayStay(service string) bool {
	leftovers := f.Leftovers()
	return leftovers == nil || slices.ContainsFunc(leftovers, func(l Leftover) bool { return l.Name == service })
}

// A Fate is what the change data/NAME does for a service, which has to wait for it.
type Fate int

// The fates.
const (
	Untouched Fate = iota
	Restored       // it gets a snapshot
	Moved          // its own data goes along, so that its change loses none
)

// SetFate records that a service's data changes.
func (f *Facts) SetFate(service string, fate Fate) { set(f, &f.fates, service, fate) }

// Fate returns what SetFate has recorded.
func (f *Facts) Fate(service string) Fate { return get(f, &f.fates, service) }

// Fated returns the services whose data changes, sorted.
func (f *Facts) Fated() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.fates))
}
