package render

import (
	"maps"
	"regexp"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// A scope says where a string stands, and so what it may refer to.
type scope struct {
	vm        string   // what "self" means
	service   *service // the referring service, if it is one
	secrets   bool
	publicIPs bool
	services  bool
	// tunnelled is for our own requests, which reach a service over SSH to its VM.
	tunnelled bool
}

// A refusal is why a reference has no value. One with no summary has been
// reported elsewhere.
type refusal struct{ summary, hint string }

// expand resolves the references in text. The result has holes only if the
// scope allows secrets or public addresses.
func (r *renderer) expand(text string, at diag.Pos, in scope) (resource.Text, bool) {
	if !strings.Contains(text, "$") {
		return resource.Text(text), true
	}
	var out strings.Builder
	ok := true
	for p := range scan(text) {
		value, resolved := r.valueOf(p, at, in)
		if out.Len()+len(value) > tree.MaxFileSize {
			r.errorf(at, "the value grows past %d MiB", tree.MaxFileSize>>20).Fix("Check the variables that it refers to.")
			ok = false
			break
		}
		fits := r.spend(at, len(value), 1)
		ok = ok && resolved && fits
		if !fits {
			break
		}
		out.WriteString(string(value))
	}
	if !ok {
		r.faulty[at] = true
		return "", false
	}
	return resource.Text(out.String()), true
}

// valueOf returns the text that a piece stands for.
func (r *renderer) valueOf(p piece, at diag.Pos, in scope) (resource.Text, bool) {
	value, no := resource.Text(p.literal), (*refusal)(nil)
	switch {
	case p.fault != "":
		no = &refusal{p.fault, p.hint}
	case p.ref != "":
		value, no = r.resolve(p.ref, at, in)
		if no != nil && no.summary != "" {
			no.summary = p.raw + " " + no.summary
		}
	}
	if no != nil && no.summary != "" {
		r.errorf(at, "%s", no.summary).Fix("%s", no.hint)
	}
	return value, no == nil
}

func (r *renderer) resolve(ref string, at diag.Pos, in scope) (resource.Text, *refusal) {
	namespace, name, _ := strings.Cut(ref, ".")
	if namespace == "secrets" {
		return resolveSecret(name, in)
	}
	if r.unplaced {
		return "", &refusal{}
	}
	switch namespace {
	case "var":
		if n := r.overlay.Get("vars", name); n != nil {
			return r.valueAt(n, scope{})
		}
		hint := "Add it under [vars] in " + tree.OverlayFile(r.env.Name) + "."
		names, _ := r.choices(keysOf(r.overlay.Get("vars")))
		if near := diag.Nearest(name, names); near != "" {
			hint = "Did you mean ${var." + near + "}?"
		}
		return "", &refusal{"is not defined", hint}
	case "env":
		if n := r.overlay.Get("env", "cluster"); name == "cluster" && n != nil {
			return r.valueAt(n, scope{})
		}
		if name == "name" || name == "cluster" {
			return resource.Text(r.env.Name), nil
		}
		return "", &refusal{"does not exist",
			"There are ${env.name} and ${env.cluster}. The variables of the process are never read. " + escapeHint}
	case "vm":
		return r.resolveVM(name, at, in)
	}
	return r.resolveService(name, at, in)
}

// valueAt returns the text of a node that others refer to, which is expanded
// once, when first asked for.
func (r *renderer) valueAt(n *tree.Node, in scope) (resource.Text, *refusal) {
	v, seen := r.values[n]
	switch {
	case !seen:
		v = new(lazyValue)
		r.values[n] = v
		v.text, v.ok = r.expand(n.Text, n.Pos, in)
		v.done = true
	case !v.done:
		return "", &refusal{"depends on itself", "Give it a plain value at " + n.Pos.String() + "."}
	}
	if !v.ok {
		return "", &refusal{}
	}
	return v.text, nil
}

type lazyValue struct {
	text     resource.Text
	ok, done bool
}

func resolveSecret(name string, in scope) (resource.Text, *refusal) {
	name, filter, filtered := strings.Cut(name, "|")
	switch err := resource.CheckSecretName(name); {
	case err != nil:
		return "", &refusal{"does not name a secret", "Rename it: " + err.Error() + "."}
	case filtered && filter != "url":
		return "", &refusal{"has an unknown filter", "The only filter is |url."}
	case !in.secrets:
		return "", &refusal{"cannot be used here",
			"Secrets go in env values, file contents, credentials and cluster.toml.tmpl. " +
				"Pass it in env, and let the container read it there."}
	}
	return resource.Hole{Secret: name, URL: filtered}.Text(), nil
}

func cutLast(s string) (before, after string) {
	i := strings.LastIndexByte(s, '.')
	return s[:max(i, 0)], s[i+1:]
}

func (r *renderer) resolveVM(ref string, at diag.Pos, in scope) (resource.Text, *refusal) {
	name, attribute := cutLast(ref)
	if attribute != "private_ip" && attribute != "public_ip" {
		return "", &refusal{"does not exist", "A VM has ${vm.NAME.private_ip} and ${vm.NAME.public_ip}."}
	}
	if attribute == "public_ip" && !in.publicIPs {
		return "", &refusal{"cannot be used here",
			"It is unknown until the VM exists, so it goes only in env, cmd, file contents and templates."}
	}
	if r.env.Local {
		return "127.0.0.1", nil
	}
	if name == "self" {
		name = in.vm
		if name == "" {
			return "", &refusal{"has no VM here", "Name the VM."}
		}
	} else {
		name = r.placed(name)
	}
	vm, no := r.vmNamed(name)
	switch {
	case no != nil:
		return "", no
	case attribute == "private_ip" && !vm.node.Has("private_ip"):
		return "", &refusal{}
	case attribute == "private_ip":
		return r.valueAt(vm.node.Get("private_ip"), scope{vm: name})
	case !vm.PublicIP:
		return "", &refusal{"does not exist: " + name + " has no public address", "Set public_ip = true in " + vm.file + "."}
	}
	return r.publicIP(name, at), nil
}

func (r *renderer) publicIP(vm string, at diag.Pos) resource.Text {
	if r.env.Cloud == nil {
		r.warnf(at, "the public address of %s cannot be looked up", vm).
			Fix("It comes from OpenStack: add [cloud] to %s, or write the address out.", tree.OverlayFile(r.env.Name))
	}
	return resource.Hole{PublicIP: vm}.Text()
}

// vmNamed returns the environment's VM, for something that needs its address.
func (r *renderer) vmNamed(name string) (*vm, *refusal) {
	switch {
	case r.vms[name] != nil:
		return r.vms[name], nil
	case r.tree.Unreadable[name]:
		return nil, &refusal{}
	case r.machines[name]:
		return nil, &refusal{"needs the address of " + name + ", which has no file in vms/",
			"Describe the machine in vms/" + name + ".toml, or write the address out."}
	}
	return nil, &refusal{"names a VM that this environment does not have", r.suggest(name, maps.Keys(r.vms))}
}

var serviceAttribute = regexp.MustCompile(`^(host|port|address)(?::(\d+))?$`)

func (r *renderer) resolveService(ref string, at diag.Pos, in scope) (resource.Text, *refusal) {
	name, attribute := cutLast(ref)
	m := serviceAttribute.FindStringSubmatch(attribute)
	if m == nil {
		return "", &refusal{"does not exist", "A service has .host, .port and .address, and .address:465 for another of its ports."}
	}
	if !in.services {
		return "", &refusal{"cannot be used here",
			"The way to a service depends on who asks, so it goes only in env, cmd, file contents and cluster.toml.tmpl."}
	}
	target, no := r.serviceNamed(name)
	if no != nil {
		return "", no
	}
	port := int(target.Port)
	if m[2] != "" {
		var ok bool
		port, ok = parsePort(m[2])
		if !ok {
			return "", &refusal{"has no valid port", "Ports go from 1 to 65535."}
		}
	}
	if port == 0 && m[1] != "host" {
		if target.node.Has("port") {
			return "", &refusal{}
		}
		return "", &refusal{"needs a port, and " + name + " has none",
			"Set port in " + target.node.Pos.File + ", or name one, as in .address:8080."}
	}
	host, port, no := r.reach(target, port, at, in)
	switch {
	case no != nil:
		return "", no
	case m[1] == "host":
		return resource.Text(host), nil
	case m[1] == "port":
		return resource.Text(strconv.Itoa(port)), nil
	}
	return resource.Text(host + ":" + strconv.Itoa(port)), nil
}

func (r *renderer) serviceNamed(name string) (*service, *refusal) {
	if s := r.services[name]; s != nil {
		return s, nil
	}
	if r.tree.Unreadable[name] {
		return nil, &refusal{}
	}
	if def, ok := r.leftOut[name]; ok {
		return nil, &refusal{"names a service that this environment leaves out",
			"Include " + def.Pos.File + " in " + tree.OverlayFile(r.env.Name) + ", or override this value there."}
	}
	return nil, &refusal{"names a service that does not exist", r.suggestService(name)}
}

func (r *renderer) suggestService(name string) string {
	return r.suggest(name, maps.Keys(r.services))
}
