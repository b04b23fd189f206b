package tree

import (
	"maps"
	"strings"

	"yourplatform.com/orca/internal/diag"
)

// Merging has one rule: tables merge key by key, and everything else, lists
// included, replaces. So an overlay can change or add a value but not take one
// away, and an empty list or string is a value like any other. Taking away is
// what unset is for. It acts on the base before the overlay's own values are
// merged in, so that unsetting a table and giving it anew replaces it whole.

// Merge returns over laid on top of base. Either may be nil.
func Merge(base, over *Node) *Node {
	switch {
	case over == nil:
		return base
	case base == nil:
		return over
	}
	merged := *over
	if base.Kind != Table || over.Kind != Table {
		merged.Over = base
		return &merged
	}
	merged.Fields = maps.Clone(base.Fields)
	for key, value := range over.Fields {
		merged.Fields[key] = Merge(base.Fields[key], value)
	}
	return &merged
}

// Patch applies an overlay's entry to base: first its unset list, then its values.
func Patch(base, entry *Node, problems *diag.List) *Node {
	if entry == nil {
		return base
	}
	at := base.Pos
	if unset := entry.Get("unset"); unset != nil {
		for _, item := range unset.Items {
			base = unsetPath(base, item, problems)
		}
	}
	// What the result lacks is reported where the thing is defined.
	patched := *Merge(base, entry.Without("unset"))
	patched.Pos = at
	return &patched
}

func unsetPath(base, item *Node, problems *diag.List) *Node {
	path, ok := parseKey(item.Text)
	if !ok {
		problems.Errorf(item.Pos, "unset takes the path of a key, not %q", item.Text).
			Fix(`Write it as TOML would, such as env.DEBUG or env."log.level".`)
		return base
	}
	for i := range path {
		if !base.Has(path[:i+1]...) {
			problems.Errorf(item.Pos, "unset %q matches nothing in what %s defines", item.Text, base.Pos).
				Fix("There is no %s. %s", strings.Join(path[:i+1], "."), diag.Suggest(path[i], base.Get(path[:i]...).Keys()))
			return base
		}
	}
	return base.Without(path...)
}

// Without returns the table less the value at the path.
func (n *Node) Without(path ...string) *Node {
	if !n.Has(path...) {
		return n
	}
	rest := *n
	rest.Fields = maps.Clone(n.Fields)
	if len(path) == 1 {
		delete(rest.Fields, path[0])
	} else {
		rest.Fields[path[0]] = n.Fields[path[0]].Without(path[1:]...)
	}
	return &rest
}
