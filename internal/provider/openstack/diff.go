package openstack

import (
	"encoding/json"
	"fmt"
	"slices"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
)

// A planner collects the result of one Diff.
type planner struct {
	*Provider
	out  resource.Diff
	uses map[resource.Address]amounts // what each change takes of the quotas
}

// Diff compares what Read found with the environment.
func (p *Provider) Diff() resource.Diff {
	d := &planner{Provider: p, uses: map[resource.Address]amounts{}}
	d.diffNetwork()
	for i := range p.run.Env.VMs {
		vm := &p.run.Env.VMs[i]
		d.diffFirewall(vm)
		d.diffPort(vm)
		d.diffIP(vm)
		for _, v := range vm.Volumes {
			d.diffVolume(vm, v)
		}
		d.diffServer(vm)
	}
	d.diffSurplus()

	d.checkReplace()
	d.checkQuota()
	d.diffDoubles()
	d.takeTurns()
	return d.out
}

// change starts the change for an address: a Create if nothing was found
// there, else an Update.
func change[T marked](a resource.Address, found *T) resource.Change {
	if found == nil {
		return resource.Change{Address: a, Action: resource.Create, VM: vmOf(a)}
	}
	return resource.Change{Address: a, Action: resource.Update, VM: vmOf(a), Found: digest(found)}
}

func digest[T any](found T) string {
	text, _ := json.Marshal(found) // it was decoded from JSON
	return resource.Digest(string(text))
}

// add records a change, unless it is an Update that has found no difference.
func (d *planner) add(c resource.Change) {
	if c.Action != resource.Update || len(c.Fields) > 0 || c.Reason != "" {
		d.out.Add(c)
	}
}

// because adds to the reasons for a change.
func because(c *resource.Change, format string, args ...any) {
	if c.Reason != "" {
		c.Reason += "; "
	}
	c.Reason += fmt.Sprintf(format, args...)
}

// interrupts records that a change takes its VM down, if that is up.
func (d *planner) interrupts(c *resource.Change) {
	if s := d.found.server(c.VM); s != nil && s.up() {
		c.Restarts, c.Disrupts = true, d.run.Env.ServicesOn(c.VM)
	}
}

// checkName blocks the creation of an object if someone has made one of that
// name by hand: it is probably the thing that the tree means.
func checkName[T marked](d *planner, a resource.Address, l listing[T], noun string) {
	twin := l.find(func(item *T) bool {
		o := (*item).base()
		return o.Name == d.name(a) && o.mark() == mark{} && !(*item).leaving()
	})
	if twin != nil {
		d.inTheWay(a, fmt.Sprintf("a %s named %q (%s) exists", noun, d.name(a), (*twin).id()))
	}
}

func (d *planner) inTheWay(a resource.Address, what string) {
	d.out.Block(a, what+", and does not carry this cluster's mark",
		fmt.Sprintf("To take it over, run `orca import --env %s %s`. Otherwise move it out of the way.", d.run.Env.Name, a))
}

func (d *planner) checkReplace() {
	for _, a := range d.run.Options.Replace {
		if a.Kind() != resource.KindVM || d.run.Env.VM(a.Name()) == nil {
			var vms []string
			for _, vm := range d.run.Env.VMs {
				vms = append(vms, string(resource.KindVM.Address(vm.Name)))
			}
			d.out.Block("", fmt.Sprintf("--replace %s names no VM of this environment", a), diag.Suggest(string(a), vms))
		}
	}
}

// takeTurns orders the changes during which a VM is down, so that one runs at a
// time. VMs that are down already are brought back first, beginning with the
// master, since no node can be back before it. Then the others go down in turn,
// the master last. Each change lists all earlier ones, so that the order
// survives --only. The turns follow a depth-first walk of the existing order,
// and so cannot contradict it.
func (d *planner) takeTurns() {
	const noTurn = 4
	rank := func(c *resource.Change) int {
		vm := d.run.Env.VM(c.VM)
		master := vm != nil && vm.Master
		revives := c.Address.Kind() == resource.KindVM && c.Action == resource.Update && !c.Restarts
		return slices.Index([]bool{revives && master, revives, c.Restarts && !master, c.Restarts, true}, true)
	}
	var queue []*resource.Change
	unvisited := map[resource.Address]*resource.Change{}
	for i := range d.out.Changes {
		c := &d.out.Changes[i]
		queue, unvisited[c.Address] = append(queue, c), c
	}
	slices.SortStableFunc(queue, func(a, b *resource.Change) int { return rank(a) - rank(b) })

	var turns []resource.Address
	var visit func(resource.Address)
	visit = func(a resource.Address) {
		c := unvisited[a]
		if c == nil {
			return
		}
		delete(unvisited, a)
		for _, before := range slices.Concat(c.Needs, c.After) {
			visit(before)
		}
		if rank(c) != noTurn {
			c.After = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.After, turns))))
			turns = append(turns, a)
		}
	}
	for _, c := range queue {
		visit(c.Address)
	}
}
