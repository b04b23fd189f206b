package render

import (
	"fmt"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/diag"
)

// A job waits for what it names, and the services in its before wait for it. It also waits
// for the dependencies of its from service, and for the services that it refers to, where
// that makes no cycle: a migration needs the database as its service does.

// An order has, for each service or job, those that wait for it.
type order map[string][]string

// way returns the names from first to last by which last waits for first, or nil.
func (o order) way(first, last string) []string {
	cameFrom := map[string]string{first: ""}
	for queue := []string{first}; len(queue) > 0; queue = queue[1:] {
		if queue[0] == last {
			var way []string
			for name := last; name != ""; name = cameFrom[name] {
				way = append(way, name)
			}
			slices.Reverse(way)
			return way
		}
		for _, next := range o[queue[0]] {
			if _, seen := cameFrom[next]; !seen {
				cameFrom[next], queue = queue[0], append(queue, next)
			}
		}
	}
	return nil
}

// add has later wait for earlier, unless that closes a cycle, which it then returns.
func (o order) add(earlier, later string) (cycle []string) {
	if way := o.way(later, earlier); way != nil {
		return append(way, later)
	}
	o[earlier] = append(o[earlier], later)
	return nil
}

// orderJobs checks what each job names, and adds what it waits for without saying so.
func (r *renderer) orderJobs() {
	if len(r.jobs) == 0 {
		return
	}
	o := order{}
	for _, s := range r.ordered {
		for _, name := range s.DependsOn {
			o[name] = append(o[name], s.Name)
		}
	}
	for _, j := range r.orderedJobs {
		j.DependsOn = r.orderBy(o, j, "depends_on", j.DependsOn)
		j.rest.After = r.orderBy(o, j, "after", j.rest.After)
	}
	for _, j := range r.orderedJobs {
		j.rest.Before = r.orderBy(o, j, "before", j.rest.Before)
	}
	for _, j := range r.orderedJobs {
		if j.from != nil && !j.node.Has("depends_on") {
			r.inheritDependencies(o, j)
		}
	}
	for _, j := range r.orderedJobs {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(append(j.reaches, j.rest.VolumeFrom)))) {
			if name == "" {
				continue
			}
			if cycle := o.add(name, j.Name); cycle == nil {
				j.rest.Calls = append(j.rest.Calls, name)
			}
		}
	}
}

// orderBy enters the names in one key of a job, and returns those that count.
func (r *renderer) orderBy(o order, j *job, key string, names []string) (valid []string) {
	for i, name := range names {
		at := j.node.ItemAt(i, key)
		fits := r.spend(at, len(r.ordered)+len(r.jobs), 1)
		if !fits || slices.Contains(valid, name) || key != "depends_on" && r.isLeftOut(name) {
			continue
		}
		if known := r.checkOrdered(name, key, at); !known {
			continue
		}
		earlier, later := name, j.Name
		if key == "before" {
			earlier, later = later, earlier
		}
		if cycle := o.add(earlier, later); cycle != nil {
			r.errorf(at, "%s forms a cycle: %s", key, strings.Join(cycle, " before ")).
				Fix("A job cannot come before what it waits for. Remove one of these.")
			continue
		}
		valid = append(valid, name)
	}
	return valid
}

// checkOrdered reports whether a key of a job may have the name, and complains if not.
func (r *renderer) checkOrdered(name, key string, at diag.Pos) bool {
	other := r.jobs[name]
	switch _, no := r.serviceNamed(name); {
	case no == nil:
		return true
	case other == nil && r.jobsLeftOut[name]:
		r.errorf(at, "%s %q names a job that this environment leaves out", key, name).Fix("Include it, or override %s in the overlay.", key)
	case other == nil:
		r.refuse(at, fmt.Sprintf("%s %q", key, name), no)
	case key != "depends_on":
		r.errorf(at, "%s takes services, and %s is a job", key, name).Fix("To order two jobs, give the later one depends_on.")
	case len(other.written.Before)+len(other.written.After) == 0:
		r.errorf(at, "no apply runs %s, so nothing can wait for it", name).Fix("Give it before or after.")
	default:
		return true
	}
	return false
}

// inheritDependencies passes over a dependency that itself waits for the job, and takes that one's instead.
func (r *renderer) inheritDependencies(o order, j *job) {
	seen := map[string]bool{}
	for queue := slices.Clone(j.from.DependsOn); len(queue) > 0; queue = queue[1:] {
		s := r.services[queue[0]]
		if s == nil || seen[s.Name] {
			continue
		}
		seen[s.Name] = true
		if cycle := o.add(s.Name, j.Name); cycle != nil {
			queue = append(queue, s.DependsOn...)
		} else {
			j.DependsOn = append(j.DependsOn, s.Name)
		}
	}
}
