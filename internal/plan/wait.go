package plan

import (
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/resource"
)

// Two rules take a change out of a plan, and leave a notice in its place.
//
// What is unknown stays. A change that takes something away is made only if all
// that could use it has been read, and no user stays as it is. A user stays if
// the run has no change for it: it is kept, held, left out or withheld, or its
// own change has to wait.
//
// What is unreadable blocks only what needs it: the changes on a VM that does not
// answer, those that need what is withheld or lies in an unreadable system, and
// whatever comes after one of those.

// holdBack removes the changes that have to wait, and returns their addresses.
func (p *Plan) holdBack(claims []resource.Claim) map[resource.Address]bool {
	h := holder{Plan: p, made: map[resource.Address]bool{}, waiting: map[resource.Address]bool{}, stuck: map[resource.Address]bool{}}
	for _, c := range p.Changes {
		h.made[c.Address] = c.Action != resource.Restart // after which it still uses what it did
	}
	h.users = map[resource.Asset][]resource.Address{}
	for _, claim := range claims {
		for _, asset := range claim.Uses {
			h.users[asset] = append(h.users[asset], claim.By)
		}
	}
	// A change that waits makes its resource a user that stays, so this repeats until nothing is added.
	for before := -1; before != len(h.waiting); {
		before = len(h.waiting)
		for _, c := range p.Changes {
			if !h.waiting[c.Address] && c.Action != resource.Restart {
				h.consider(c)
			}
		}
	}
	p.Changes = slices.DeleteFunc(p.Changes, func(c resource.Change) bool { return h.waiting[c.Address] })
	p.dropUncausedRestarts()
	for i, c := range p.Changes {
		p.Changes[i].Forecast = c.Forecast || p.follows(c, resource.Down) != ""
	}
	slices.SortFunc(p.Left, resource.Address.Compare)
	return h.waiting
}

type holder struct {
	*Plan
	users         map[resource.Asset][]resource.Address
	made, waiting map[resource.Address]bool
	// stuck has those of waiting that had more to do than to take something away.
	stuck map[resource.Address]bool
}

func (h *holder) consider(c resource.Change) {
	why, stuck := h.unreadableFor(c), true
	if why == "" {
		why, stuck = h.takesFrom(c), c.Action != resource.Delete && !c.OnlyTakes
	}
	if why == "" {
		return
	}
	h.waiting[c.Address], h.made[c.Address] = true, false
	if stuck {
		h.stuck[c.Address], h.Left = true, append(h.Left, c.Address)
		h.Noticef(c.Address, "its change waits, since %s%s", why, c.WayOut)
	} else {
		h.Noticef(c.Address, "it stays as it is, since %s%s", why, c.WayOut)
	}
}

// unreadableFor says what a change needs and cannot have, or returns "".
func (h *holder) unreadableFor(c resource.Change) string {
	if h.survey.Missed[c.VM].State == resource.Unreadable && !h.isMachine(c.Address) {
		return c.VM + " does not answer"
	}
	if system := h.follows(c, resource.Unreadable); system != "" {
		return system + " could not be read"
	}
	for _, a := range c.Needs {
		if until := h.survey.Withheld[a]; until != "" && !c.Forecast {
			return fmt.Sprintf("it needs %s, for which %s has to be read", a, until)
		} else if h.waiting[a] {
			return fmt.Sprintf("it needs the change of %s", a)
		}
	}
	if i := slices.IndexFunc(c.After, func(a resource.Address) bool { return h.stuck[a] }); i >= 0 {
		return fmt.Sprintf("it comes after that of %s", c.After[i])
	}
	return ""
}

// follows returns the name of a system in that state whose changes would come before c, or "".
func (p *Plan) follows(c resource.Change, state resource.State) string {
	for _, a := range c.After {
		if system := p.systemOf(a); system.State == state {
			return system.Name
		}
	}
	return ""
}

// takesFrom says who may still use what a change takes away, or returns "".
func (h *holder) takesFrom(c resource.Change) string {
	if len(c.Takes) == 0 || h.options.Teardown {
		return ""
	}
	for _, f := range h.survey.Systems {
		// A system that is down may need this very change, unless that only removes something.
		mayMend := (f.State == resource.Down || f.State == resource.Absent) && c.Action != resource.Delete
		if f.Users && f.State != resource.Up && !mayMend {
			return fmt.Sprintf("a service may still need it, and this run has not read %s", f.Name)
		}
	}
	for _, asset := range c.Takes {
		for _, user := range h.users[asset] {
			if user != c.Address && !h.made[user] {
				return fmt.Sprintf("%s, which this run leaves as it is, may still need it", user)
			}
		}
	}
	for _, a := range c.Disrupts {
		if until := h.survey.Withheld[a]; c.Action == resource.Replace && h.stateOf(until) == resource.Unreadable {
			return fmt.Sprintf("%s could not be sent again without %s", a, until)
		}
	}
	return ""
}

// stateOf returns the state of a system or a VM.
func (p *Plan) stateOf(name string) resource.State {
	for _, f := range p.survey.Systems {
		if f.Name == name {
			return f.State
		}
	}
	return p.survey.Missed[name].State
}

// dropUncausedRestarts removes the restarts of which no cause is left.
func (p *Plan) dropUncausedRestarts() {
	caused := map[resource.Address]bool{}
	for _, c := range p.Changes {
		for _, a := range c.Disrupts {
			caused[a] = caused[a] || !p.isMachine(c.Address)
		}
	}
	p.Changes = slices.DeleteFunc(p.Changes, func(c resource.Change) bool { return c.Action == resource.Restart && !caused[c.Address] })
}
