package render

import (
	"slices"
	"strings"

	"yourplatform.com/orca/internal/tree"
)

// A Graph is who runs where, who talks to whom, and what faces the internet.
// Forwarders are left out: an edge leads to the service behind one.
type Graph struct {
	// Machines maps each to its services and jobs, in order. In a local environment the one machine is "".
	Machines map[string][]string
	Held     map[string]bool
	// Jobs has the names that are those of jobs, each with when it runs.
	Jobs  map[string]string
	Edges []Edge
}

// An Edge leads from a service, or for "" from the internet, to a service.
type Edge struct {
	From, To string
	Label    string
}

// NewGraph returns the graph of a valid environment.
func NewGraph(t *tree.Tree, env string) Graph {
	r := newRenderer(t, env)
	r.render()
	g := Graph{Machines: map[string][]string{}, Held: map[string]bool{}, Jobs: map[string]string{}}
	for name := range r.vms {
		g.Machines[name] = nil
	}
	for _, rendered := range r.env.Services {
		s := r.services[rendered.Name]
		if s.behind != nil {
			continue
		}
		g.Machines[s.machine], g.Held[s.Name] = append(g.Machines[s.machine], s.Name), s.Held != ""
		public := slices.Clone(s.Hostnames())
		if f := r.domainForwarder(s); f != nil {
			public = slices.Clone(f.Hostnames())
		}
		for _, port := range s.in.PublicPorts {
			if !r.env.Local {
				public = append(public, string(port))
			}
		}
		if len(public) > 0 {
			g.Edges = append(g.Edges, Edge{To: s.Name, Label: strings.Join(public, ", ")})
		}
		for _, to := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.DependsOn, s.reaches)))) {
			if to != s.Name {
				g.Edges = append(g.Edges, Edge{From: s.Name, To: to})
			}
		}
	}
	for i := range r.env.Jobs {
		j := &r.env.Jobs[i]
		g.Machines[j.Node()], g.Held[j.Name], g.Jobs[j.Name] = append(g.Machines[j.Node()], j.Name), j.Held != "", j.Trigger()
		for _, to := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(j.DependsOn, j.After, r.jobs[j.Name].reaches)))) {
			g.Edges = append(g.Edges, Edge{From: j.Name, To: to})
		}
		for _, from := range j.Before {
			g.Edges = append(g.Edges, Edge{From: from, To: j.Name})
		}
	}
	return g
}
