package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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
	// Seal is a digest of all the rest, by which an edit shows. The first plans had none.
	Seal string `json:"seal,omitempty"`
}

// SealOf returns the Seal that the JSON of a saved plan ought to have. It depends
// neither on the layout nor on which keys this orca knows.
func SealOf(data []byte) string {
	var document map[string]any
	_ = json.Unmarshal(data, &document) // what is no JSON is no plan either
	delete(document, "seal")
	canonical, _ := json.Marshal(document)
	return fmt.Sprintf("%x", sha256.Sum256(canonical))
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
		case was.Forecast && now.Forecast && Foresaw(was, now):
		case was.Found != now.Found || !sameEffect(was, now) || !sameFields(was, now):
			causes = append(causes, fmt.Sprintf("%s has changed", now.Address))
		}
	}
	for address := range saved {
		causes = append(causes, fmt.Sprintf("%s has changed, and no longer needs to %s", address, saved[address].Action))
	}
	slices.Sort(causes)
	return causes
}

func sameEffect(a, b resource.Change) bool {
	return a.Action == b.Action && a.Restarts == b.Restarts && a.DataLoss == b.DataLoss
}

// sameFields compares the values of two changes. Where one of them knows less than the
// other, which its reason then says, they must agree in those that both show.
func sameFields(was, now resource.Change) bool {
	if !now.FieldsVary || was.Reason == "" && now.Reason == "" {
		return slices.EqualFunc(was.Fields, now.Fields, sameField)
	}
	return !slices.ContainsFunc(now.Fields, func(f resource.Field) bool {
		return slices.ContainsFunc(was.Fields, func(shown resource.Field) bool {
			sameStart := sameField(resource.Field{Name: shown.Name, Old: shown.Old}, resource.Field{Name: f.Name, Old: f.Old})
			return sameStart && shown.New != nil && f.New != nil && *shown.New != *f.New
		})
	})
}

func sameField(a, b resource.Field) bool {
	equal := func(a, b *string) bool { return a == nil && b == nil || a != nil && b != nil && *a == *b }
	return a.Name == b.Name && equal(a.Old, b.Old) && equal(a.New, b.New)
}

// Foresaw reports whether a change of a later round does no more than one that was
// shown. A value that was shown as a reference may have been filled in since.
func Foresaw(shown, now resource.Change) bool {
	doesMore := shown.Action != now.Action || now.Restarts && !shown.Restarts || now.DataLoss != "" && now.DataLoss != shown.DataLoss
	return !doesMore && !slices.ContainsFunc(now.Fields, func(f resource.Field) bool {
		return !slices.ContainsFunc(shown.Fields, func(was resource.Field) bool {
			return sameField(was, f) || was.Name == f.Name && was.New != nil && f.New != nil && strings.Contains(*was.New, "${")
		})
	})
}
