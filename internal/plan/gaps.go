package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/resource"
)

// A gap is a system or a VM that the run concerns, and has not read.
type gap struct {
	resource.Gap
	name string
	isVM bool
}

func (p *Plan) gaps() (all []gap) {
	for _, f := range p.survey.Systems {
		// A system that owns nothing is missed only for what it withholds.
		needed := len(f.Kinds) > 0 || f.State == resource.Unreadable || len(p.withheldFor(f.Name)) > 0
		if f.State != resource.Up && f.State != resource.Unasked && needed && !p.options.Teardown {
			all = append(all, gap{Gap: f.Gap, name: f.Name})
		}
	}
	for _, vm := range slices.Sorted(maps.Keys(p.survey.Missed)) {
		all = append(all, gap{p.survey.Missed[vm], vm, true})
	}
	return all
}

// withheldFor returns the selected addresses that cannot be compared until a system or VM is read.
func (p *Plan) withheldFor(name string) (addresses []resource.Address) {
	for a, until := range p.survey.Withheld {
		if until == name && p.options.Selects(a) {
			addresses = append(addresses, a)
		}
	}
	slices.SortFunc(addresses, resource.Address.Compare)
	return addresses
}

// Unforeseeable names the systems and VMs whose changes the plan cannot show. All
// that is on a VM which is yet to be built can be foreseen.
func (p *Plan) Unforeseeable() (names []string) {
	for _, g := range p.gaps() {
		if !g.isVM || g.State != resource.Absent {
			names = append(names, g.name)
		}
	}
	return names
}

// Reveals reports whether more may be readable after a round of the plan.
func (p *Plan) Reveals(round *Plan) bool {
	changesMachines := slices.ContainsFunc(round.Changes, func(c resource.Change) bool { return p.isMachine(c.Address) })
	return len(round.Changes) > 0 && slices.ContainsFunc(p.gaps(), func(g gap) bool { return !g.isVM || changesMachines })
}

// Shortfall returns why the environment would not match the tree even after this
// plan: what could not be read, what is down with nothing to bring it up, and what is left.
func (p *Plan) Shortfall() error {
	var errs *multierror.Error
	var down []string
	left := slices.Clone(p.Left)
	for _, g := range p.gaps() {
		if g.State == resource.Unreadable {
			errs, left = multierror.Append(errs, g.Why), append(left, p.withheldFor(g.name)...)
		} else {
			down = append(down, g.name)
		}
	}
	if errs == nil && len(down) > 0 && len(p.NextRound().Changes) == 0 {
		errs = multierror.Append(errs, resource.Hint(fmt.Errorf("this run needs %s, which is not up", strings.Join(down, " and ")),
			"Nothing that it selects would change that. Run it without --only and --exclude."))
	}
	if len(left) > 0 {
		errs = multierror.Append(errs, fmt.Errorf("this run leaves %s", some(left)))
	}
	return errs.ErrorOrNil()
}

// some lists addresses for a sentence, and counts those that would make it long.
func some(addresses []resource.Address) string {
	const most = 8
	var names []string
	for _, a := range addresses[:min(len(addresses), most)] {
		names = append(names, string(a))
	}
	if more := len(addresses) - most; more > 0 {
		return fmt.Sprintf("%s and %d more as they are", strings.Join(names, ", "), more)
	} else if len(names) == 1 {
		return names[0] + " as it is"
	}
	return strings.Join(names, ", ") + " as they are"
}
