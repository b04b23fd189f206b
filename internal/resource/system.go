package resource

import (
	"slices"
	"strings"
)

// A System is an outside system, as data. The order in which systems are read, and
// the rounds in which they change, follow from what each says it lives on.
type System struct {
	// Name is what messages call it.
	Name  string
	Kinds []Kind

	// Machines marks the system whose resources are the VMs and their parts.
	Machines bool
	// Users marks the one whose resources use the others'. While it has not been
	// read, nothing is known to be unused.
	Users bool

	// Over names the system on whose VMs it lives. That changes first, in rounds of its own.
	Over string
	// On lists the resources of other systems without which it is not there, and VM
	// names the machine that it runs on.
	On []Address
	VM string
	// After names more systems that have to be read before it can be.
	After []string
	// Vital has a failed read stop the run although it lives on something of ours,
	// as long as that is up. For a system that lives on nothing, it always does.
	Vital bool
}

// Pattern returns the value of --only or --exclude that names all of the system.
func (s System) Pattern() string {
	var kinds []string
	for _, k := range s.Kinds {
		kinds = append(kinds, string(k))
	}
	return strings.Join(kinds, ",")
}

// Systems lists systems from the bottom up: each after all that it lives on.
type Systems []System

// Of returns the system that has resources of a kind, or the zero System.
func (all Systems) Of(k Kind) System {
	if i := slices.IndexFunc(all, func(s System) bool { return slices.Contains(s.Kinds, k) }); i >= 0 {
		return all[i]
	}
	return System{}
}

// Kinds returns the kinds of all the systems.
func (all Systems) Kinds() (kinds []Kind) {
	for _, s := range all {
		kinds = append(kinds, s.Kinds...)
	}
	return kinds
}

// State is how a run has found a system, or something that a system lives on.
type State int

// What nothing is known of is taken to be up.
const (
	Up         State = iota // and so it has been read
	Down                    // it is there and does not run, which an apply may mend
	Absent                  // it does not exist, or is to be built anew
	Unreadable              // it ought to answer, and has failed to
	Unasked                 // the run does not concern it
)

func (s State) String() string {
	return [...]string{"up", "down", "absent", "unreadable", "unasked"}[s]
}
