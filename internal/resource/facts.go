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
	running   map[string]bool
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

// SetRunning records whether a desired VM was up and on its network when the
// cloud was read.
func (f *Facts) SetRunning(vm string, running bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.running == nil {
		f.running = map[string]bool{}
	}
	f.running[vm] = running
}

// Down reports whether the cloud was read and the VM was missing or not up.
func (f *Facts) Down(vm string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	running, known := f.running[vm]
	return known && !running
}

// A Leftover is a service that stays on the controller although the tree does
// not ask for it: it is held, or it is not being pruned. It keeps its records
// and firewall rules.
type Leftover struct {
	Name    string
	VM      string
	Domains []string
}

// SetLeftovers records the services that stay, once the controller is read.
func (f *Facts) SetLeftovers(leftovers []Leftover) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.leftovers, f.surveyed = leftovers, true
}

// AnyLeftover reports whether some service that stays satisfies match. In a
// run that does not read the controller that cannot be ruled out, so it is true.
func (f *Facts) AnyLeftover(match func(Leftover) bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.surveyed || slices.ContainsFunc(f.leftovers, match)
}
