package plan

import (
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// A saved plan holds no orders for the providers. It holds what they were given,
// and what they found. To apply it, they are asked again about the addresses
// that were reviewed, and must find the same.

// Saved is a plan as `orca plan --out` writes it.
type Saved struct {
	Plan
	ID      string                `json:"id"`
	Commit  string                `json:"commit,omitempty"`
	Dirty   bool                  `json:"dirty,omitempty"`
	Release string                `json:"release,omitempty"`
	Options resource.Options      `json:"options"`
	Desired *resource.Environment `json:"desired"`
	// Secrets has a keyed fingerprint of each secret that the changes use.
	Secrets map[string]string `json:"secrets,omitempty"`
}

// Reviewed returns the addresses that the plan was made to change.
func (p *Plan) Reviewed() map[resource.Address]bool {
	reviewed := map[resource.Address]bool{}
	for _, c := range p.Changes {
		if c.Action != resource.Restart {
			reviewed[c.Address] = true
		}
	}
	return reviewed
}

// Secrets returns the names of the secrets that the changes use.
func (p *Plan) Secrets() []string {
	var names []string
	for _, c := range p.Changes {
		names = append(names, c.Secrets...)
		for _, a := range append(slices.Clip(c.Needs), c.Address) {
			if a.Kind() == resource.KindSecret {
				names = append(names, a.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Stale says in what a fresh plan for the same addresses differs from p.
func (p *Plan) Stale(fresh *Plan) (causes []string) {
	saved := map[resource.Address]resource.Change{}
	for _, c := range p.Changes {
		saved[c.Address] = c
	}
	for _, now := range fresh.Changes {
		was, planned := saved[now.Address]
		delete(saved, now.Address)
		switch {
		case !planned:
			causes = append(causes, fmt.Sprintf("%s would %s too, which was not reviewed", now.Address, now.Action))
		case was.Forecast && now.Forecast:
		case was.Found != now.Found || was.Action != now.Action || was.Restarts != now.Restarts || was.DataLoss != now.DataLoss || !sameFields(was, now):
			causes = append(causes, fmt.Sprintf("%s has changed", now.Address))
		}
	}
	for address := range saved {
		causes = append(causes, fmt.Sprintf("%s has changed, and no longer needs to %s", address, saved[address].Action))
	}
	slices.Sort(causes)
	return causes
}

// sameFields compares the values of two changes. What is shown of a service
// depends on the ledger at hand, so there Found has to do.
func sameFields(a, b resource.Change) bool {
	equal := func(a, b *string) bool { return a == nil && b == nil || a != nil && b != nil && *a == *b }
	return a.Address.Kind() == resource.KindService ||
		slices.EqualFunc(a.Fields, b.Fields, func(a, b resource.Field) bool { return a.Name == b.Name && equal(a.Old, b.Old) && equal(a.New, b.New) })
}
