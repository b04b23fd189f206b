package resource

import (
	"slices"
	"sync"
)

// Facts is what one provider learns and another needs. The zero value knows
// nothing. It is safe for concurrent use.
type Facts struct {
	mu        sync.Mutex
	publicIPs map[string]string
	states    map[string]VMState
	servers   map[string]Server
	userData  map[string]string
	unborn    []string
	started   []string
	keepers   []string
	leftovers []Leftover
	surveyed  bool
}

// SetPublicIP records a VM's floating IP, when it is read or created.
func (f *Facts) SetPublicIP(vm, ip string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.publicIPs == nil {
		f.publicIPs = map[string]string{}
	}
	f.publicIPs[vm] = ip
}

// PublicIP returns a VM's floating IP, or "" if it has none yet.
func (f *Facts) PublicIP(vm string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.publicIPs[vm]
}

// FillIPs fills in the public addresses that are known, and returns the
// addresses of the changes that will bring the others. A change that uses the
// text Needs those, and calls FillIPs again when it is applied.
func (f *Facts) FillIPs(t Text) (filled Text, missing []Address) {
	filled = t.Fill(func(h Hole) string {
		if h.PublicIP != "" {
			if ip := f.PublicIP(h.PublicIP); ip != "" {
				return ip
			}
			missing = append(missing, KindIP.Address(h.PublicIP))
		}
		return string(h.Text())
	})
	return filled, missing
}

// VMState is how the cloud has a desired VM.
type VMState int

// A VM of which the cloud knows nothing is taken to be up.
const (
	Up     VMState = iota
	Down           // it is stopped, or not at its address
	Unborn         // it does not exist, or is to be replaced
)

// SetState records a VM's state, when the cloud is read.
func (f *Facts) SetState(vm string, state VMState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.states == nil {
		f.states = map[string]VMState{}
	}
	f.states[vm] = state
	if state == Unborn {
		f.unborn = append(f.unborn, vm)
	}
}

// State returns a VM's state.
func (f *Facts) State(vm string) VMState {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.states[vm]
}

// IsNew reports whether a VM's server is one that this run builds, or has built.
func (f *Facts) IsNew(vm string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.unborn, vm)
}

// A Server is what the cloud knows of a VM, and its host cannot tell.
type Server struct {
	// Built says that orca has made it, and not merely imported it.
	Built bool
	// Volumes has the IDs of the VM's volumes by name, also of those that have left the tree.
	Volumes map[string]string
	// ProjectVolumes has the ID of every volume, whoever's it is.
	ProjectVolumes []string
}

// SetServer records a VM's server, when the cloud is read.
func (f *Facts) SetServer(vm string, s Server) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.servers == nil {
		f.servers = map[string]Server{}
	}
	f.servers[vm] = s
}

// Server returns what SetServer has recorded, or the zero value.
func (f *Facts) Server(vm string) Server {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.servers[vm]
}

// SetUserData records what a server was built with. The cloud shows that only to an admin, but the host has it.
func (f *Facts) SetUserData(vm, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.userData == nil {
		f.userData = map[string]string{}
	}
	f.userData[vm] = text
}

// UserData returns what SetUserData has recorded, or "".
func (f *Facts) UserData(vm string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.userData[vm]
}

// SetKeepsDisks records that a VM which is to be built anew gets the mounted
// volumes of its present server.
func (f *Facts) SetKeepsDisks(vm string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.keepers = append(f.keepers, vm)
}

// KeepsDisks reports what SetKeepsDisks has recorded.
func (f *Facts) KeepsDisks(vm string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.keepers, vm)
}

// SetStarted records that an earlier round of this run has started a VM.
func (f *Facts) SetStarted(vm string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = append(f.started, vm)
}

// Started reports whether a VM may still be booting, and is worth waiting for.
func (f *Facts) Started(vm string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.started, vm)
}

// A Leftover is a service that stays on the controller although the tree does
// not ask for it: it is held, or it is not being pruned. It keeps its records
// and firewall rules.
type Leftover struct {
	Name    string
	VM      string
	Domains []string
	HasData bool
}

// SetLeftovers records the services that stay, once the controller is read.
func (f *Facts) SetLeftovers(leftovers []Leftover) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leftovers, f.surveyed = leftovers, true
}

// Leftovers returns the services that are known to stay.
func (f *Facts) Leftovers() []Leftover {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.leftovers
}

// AnyLeftover reports whether some service that stays satisfies match. In a
// run that does not read the controller that cannot be ruled out, so it is true.
func (f *Facts) AnyLeftover(match func(Leftover) bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.surveyed || slices.ContainsFunc(f.leftovers, match)
}
