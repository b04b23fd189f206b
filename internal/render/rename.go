package render

import (
	"cmp"
	"slices"
)

func (r *renderer) readFormerName(s *service) {
	if !s.node.Has("renamed_from") {
		return
	}
	valid := r.checkName(s.node.At("renamed_from"), "a service", s.in.RenamedFrom)
	if valid {
		s.RenamedFrom = s.in.RenamedFrom
	}
}

// settleFormerNames makes each renamed_from an alias, if nothing else in the environment has a right to that name.
func (r *renderer) settleFormerNames() {
	heirs := map[string]*service{}
	for _, s := range r.ordered {
		old, at := s.RenamedFrom, s.node.At("renamed_from")
		switch holder, heir := cmp.Or(r.services[old], r.jobContainer(old)), heirs[old]; {
		case old == "":
		case holder == s:
			r.errorf(at, "%s cannot be renamed from itself", old).Fix("Give name the new name, and leave the old one here.")
		case holder != nil:
			r.errorf(at, "there is still a service or job %q (%s)", old, holder.node.At("name")).
				Fix("%s would take its data and its name. Remove that one, or renamed_from once the rename has been applied.", s.Name)
		case heir != nil:
			r.errorf(at, "%s and %s (%s) are both renamed from %q", s.Name, heir.Name, heir.node.At("renamed_from"), old).
				Fix("Only one can take its data. Remove renamed_from from the other.")
		default:
			heirs[old] = s
			if !slices.Contains(s.Aliases, old) {
				s.Aliases = append(s.Aliases, old)
			}
		}
	}
}
