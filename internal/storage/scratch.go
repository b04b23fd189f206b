package storage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

// A Scratch says how to start a service on data that is not in use.
type Scratch struct {
	*resource.Service
	gate resource.Controller
	fill func(resource.Text) string
}

// NewScratch fails unless the service's secrets have been fetched. It does no I/O.
func NewScratch(s *resource.Service, secrets fill.Secrets, run *resource.Run) (*Scratch, error) {
	for _, name := range s.Secrets() {
		if _, known := secrets.Lookup(name); !known {
			return nil, resource.Hint(fmt.Errorf("secret %s is not in %s", name, run.Env.Secrets), "Add it there.")
		}
	}
	return &Scratch{s, run.Env.Controller, func(text resource.Text) string {
		text, _ = fill.IPs(text, &run.Facts) // with no network, one that is missing does not matter
		value, _ := fill.Text(text, secrets, fill.AsIs)
		return value.Reveal()
	}}, nil
}

// verbs defines dump and load, for the container in $at.
func verbs(how resource.Saving) string {
	dump, load := how.Dump, how.Load
	switch {
	case !how.Method.Dumps():
		return ""
	case how.Method != resource.ByCommand:
		dump, load = methodVerb(how.Method, "dump"), methodVerb(how.Method, "load")
	}
	return fmt.Sprintf("dump() { docker exec \"$at\" %s </dev/null; }\nload() { docker exec --interactive \"$at\" %s; }\n",
		runner.Quote(dump...), runner.Quote(load...))
}

func methodVerb(method resource.Method, verb string) []string {
	return []string{"sh", "-c", source("methods/" + string(method)), "method", verb}
}

// definitions returns what scratch.sh needs for a request.
func (s *Scratch) definitions(r Request) (string, error) {
	how := *cmp.Or(s.Saving, new(resource.Saving))
	how.Method = r.Method
	text := fmt.Sprintf("timeout=%.0f\nis_ready() { %s; }\n%s", s.gate.Timeout.Seconds(), s.readiness(r.Method), verbs(how))
	create, err := s.creation(s.Image, r.Places, `"$stage".`)
	text += "create() {\n" + create + "\n}\n"
	if r.Op == Convert && err == nil {
		create, err = s.creation(r.Image, r.Places, "")
		text += "create_former() {\n" + create + "\n}\n"
	}
	return text, err
}

// creation returns the commands that make the container. It can write to nothing that is in use: it has the
// places, whose volumes' names get a prefix, and of the service's other mounts those that are read-only.
func (s *Scratch) creation(image string, places []Place, prefix string) (string, error) {
	j := new(resource.Job)
	j.Files, j.Spec = s.Files, resource.Spec{Image: image, Cmd: s.Cmd, Env: s.Env, Resources: s.Resources, Placement: s.Placement}
	j.Mounts = slices.DeleteFunc(slices.Clone(s.Mounts), func(mount string) bool {
		isPlace := slices.ContainsFunc(places, func(p Place) bool { return p.Target == strings.Split(mount, ":")[1] })
		return isPlace || !resource.IsReadOnly(mount)
	})
	arguments := []string{"--network none"}
	for i, p := range places {
		switch {
		case p.Target == "":
		case p.Volume != "": // by name, so that Docker gives an empty one what the image has there
			arguments = append(arguments, "--volume "+prefix+runner.Quote(p.Volume+":"+p.Target))
		default:
			arguments = append(arguments, fmt.Sprintf(`--volume "$dir/place%d"%s`, i, runner.Quote(":"+p.Target)))
		}
	}
	return runner.Creation(j, s.fill, arguments...)
}

// readiness returns the best test of the container in $at, whose first process is $pid, that needs no network.
func (s *Scratch) readiness(method resource.Method) string {
	if database, _ := resource.DatabaseOf(s.Image); !method.Dumps() {
		method = database.Method
	}
	path, port := s.Health, s.Port
	if probe := cmp.Or(s.Readiness, s.Liveness); probe != nil {
		path, port = probe.Path, cmp.Or(probe.Port, s.Port)
	}
	switch {
	case method.Dumps() && method != resource.ByCommand:
		return `docker exec "$at" ` + runner.Quote(methodVerb(method, "ready")...)
	case path != "" && port != 0:
		url := fmt.Sprintf("http://127.0.0.1:%d%s", port, path)
		return `nsenter --target "$pid" --net curl --fail --silent --globoff --noproxy '*' --max-time 5 ` + runner.Quote(url)
	case port != 0:
		return fmt.Sprintf(`cat "/proc/$pid/net/tcp"* | grep -q ':%04X 0*:0000 0A '`, int(port))
	}
	return fmt.Sprintf(`sleep %.1f && [ -d "/proc/$pid" ]`, s.gate.Settle.Seconds())
}
