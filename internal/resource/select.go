package resource

import (
	"path"
	"slices"
	"strings"
)

// Selects reports whether --only and --exclude leave the address in the run.
func (o Options) Selects(a Address) bool {
	return !o.Excludes(a) && (len(o.Only) == 0 || slices.ContainsFunc(o.Only, a.Matches))
}

// Excludes reports whether --exclude names the address.
func (o Options) Excludes(a Address) bool { return slices.ContainsFunc(o.Exclude, a.Matches) }

// MaySelect reports whether the run could select some address of the kind.
func (o Options) MaySelect(k Kind) bool {
	whole := func(pattern string) bool {
		kind, name, _ := strings.Cut(pattern, "/")
		return Address(k).Matches(kind) && (name == "" || name == "*")
	}
	some := func(pattern string) bool {
		kind, _, _ := strings.Cut(pattern, "/")
		return Address(k).Matches(kind)
	}
	return !slices.ContainsFunc(o.Exclude, whole) && (len(o.Only) == 0 || slices.ContainsFunc(o.Only, some))
}

// Matches reports whether a glob matches the address, or the address up to one
// of its slashes: "dns" and "dns/*.example.com" both match dns/www.example.com/A.
func (a Address) Matches(pattern string) bool {
	pattern = strings.TrimSuffix(pattern, "/")
	for s := string(a); ; s = s[:strings.LastIndexByte(s, '/')] {
		if ok, _ := path.Match(pattern, s); ok {
			return true
		}
		if !strings.Contains(s, "/") {
			return false
		}
	}
}
