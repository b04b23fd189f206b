package render

import (
	"iter"
	"maps"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/tree"
)

// A few lines can stand for a great deal: variables that double, defaults under
// every service, ports times addresses. So all that multiplies is counted against
// one limit, before it is made.
const (
	maxSize   = 128 << 20
	valueCost = 128     // a value, beside its text
	thingCost = 1 << 10 // a firewall rule or a replica
)

// spend counts n things of a size, and reports whether the environment is still within its limit.
func (r *renderer) spend(at diag.Pos, n, size int) bool {
	if r.tooLarge() {
		return false
	}
	r.size += min(n, maxSize+1) * size
	if r.tooLarge() {
		r.problems.Errorf(at, "here the environment grows past %d MiB", maxSize>>20).
			Fix("Look for what multiplies: a large variable, default or source that is used many times, " +
				"replicas, or a rule's ports times its addresses.")
	}
	return !r.tooLarge()
}

// tooLarge reports whether rendering has been cut short. Nothing found after that is reported.
func (r *renderer) tooLarge() bool { return r.size > maxSize }

// sizeOf returns what a merged definition counts for.
func sizeOf(n *tree.Node) int {
	size := valueCost + len(n.Text)
	for _, item := range n.Items {
		size += sizeOf(item)
	}
	for key, field := range n.Fields {
		size += len(key) + sizeOf(field)
	}
	return size
}

// maxSuggestions bounds the searches for a name that was meant, each of which reads all names.
const maxSuggestions = 50

// choices returns the names to search for a suggestion, or false once there have been enough searches.
func (r *renderer) choices(names iter.Seq[string]) ([]string, bool) {
	r.suggestions++
	if r.suggestions > maxSuggestions {
		return nil, false
	}
	return slices.Collect(names), true
}

func (r *renderer) suggest(word string, names iter.Seq[string]) string {
	choices, ok := r.choices(names)
	if !ok {
		return "Check the spelling."
	}
	return diag.Suggest(word, choices)
}

func keysOf(table *tree.Node) iter.Seq[string] {
	if table == nil {
		return slices.Values([]string{})
	}
	return maps.Keys(table.Fields)
}
