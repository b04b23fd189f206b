package infisical

import (
	"cmp"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	hiddenValue = "<hidden-by-infisical>"
	maxDepth    = 10
)

var reference = regexp.MustCompile(`\$\{[A-Za-z0-9_.-]+\}`)

// list leaves it to the client to decide which of several values wins.
func (s *Server) list(r *http.Request, _ []byte) (object, *refusal) {
	scope, refused := s.authenticate(r)
	if refused != nil {
		return nil, refused
	}
	query := r.URL.Query()
	for _, flag := range []string{"expandSecretReferences", "include_imports", "recursive"} {
		if query.Has(flag) && query.Get(flag) != "true" && query.Get(flag) != "false" {
			return nil, invalid(flag + " must be true or false")
		}
	}
	// The project's slug is the same as its id.
	project, p := cmp.Or(query.Get("workspaceId"), query.Get("workspaceSlug")), at(query.Get("environment"), query.Get("secretPath"))
	if scope != nil {
		project, p = s.config.Project, *scope
	}
	if refused := s.find(project, p); refused != nil {
		return nil, refused
	}

	own, refused := s.ownSecrets(p, query.Get("expandSecretReferences") == "true")
	if refused != nil {
		return nil, refused
	}
	reply := object{"secrets": own}
	if query.Get("include_imports") == "true" {
		imports := []object{}
		for _, from := range s.folders[p].imports {
			imports = append(imports, object{
				"environment": from.environment, "secretPath": from.path,
				"folderId": from.environment + from.path, "secrets": s.importedSecrets(from),
			})
		}
		reply["imports"] = imports
	}
	return reply, nil
}

func (s *Server) ownSecrets(p place, expand bool) ([]object, *refusal) {
	f, list := s.folders[p], []object{}
	for _, kind := range []string{"shared", "personal"} {
		secrets := f.shared
		if kind == "personal" {
			secrets = f.personal
		}
		for _, name := range slices.Sorted(maps.Keys(secrets)) {
			listed, readable := secrets[name], true
			if expand {
				listed.value, readable = s.expand(listed.value, p, []address{{p, name}})
			}
			if f.denied[name] || !readable {
				return nil, denied()
			}
			list = append(list, s.describe(p, kind, name, listed))
		}
	}
	return list, nil
}

// importedSecrets are always expanded, within the folder that they come from.
// What may not be read is left out, or left unexpanded.
func (s *Server) importedSecrets(from place) []object {
	f, list := s.folders[from], []object{}
	for _, name := range slices.Sorted(maps.Keys(f.shared)) {
		if f.denied[name] {
			continue
		}
		listed := f.shared[name]
		if value, readable := s.expand(listed.value, from, []address{{from, name}}); readable {
			listed.value = value
		}
		entry := s.describe(from, "shared", name, listed)
		entry["workspace"] = ""
		delete(entry, "secretPath")
		delete(entry, "tags")
		list = append(list, entry)
	}
	return list
}

func (s *Server) describe(p place, kind, name string, listed secret) object {
	id, hidden := path.Join(kind, p.environment, p.path, name), s.folders[p].hidden[name]
	if hidden {
		listed.value = hiddenValue
	}
	return object{
		"id": id, "_id": id, "workspace": s.config.Project, "environment": p.environment, "secretPath": p.path,
		"version": listed.version, "type": kind, "secretKey": name, "secretValue": listed.value,
		"secretValueHidden": hidden, "secretComment": "", "secretMetadata": []object{}, "tags": []object{},
	}
}

// An address is where a secret is.
type address struct {
	place
	name string
}

// expand fills in the references of a value that was reached by way of trail.
// One that leads nowhere, in a circle or too deep stays as it is.
func (s *Server) expand(value string, in place, trail []address) (expanded string, readable bool) {
	readable = true
	expanded = reference.ReplaceAllStringFunc(value, func(ref string) string {
		parts := strings.Split(ref[len("${"):len(ref)-len("}")], ".")
		last := len(parts) - 1
		target := address{in, parts[last]}
		if last > 0 {
			target.place = at(parts[0], path.Join(parts[1:last]...))
		}
		f := s.folders[target.place]
		if f == nil || f.shared[target.name].version == 0 || len(trail) > maxDepth || slices.Contains(trail, target) {
			return ref
		}
		inner, ok := s.expand(f.shared[target.name].value, target.place, append(trail, target))
		readable = readable && ok && !f.denied[target.name]
		if f.hidden[target.name] {
			return hiddenValue
		}
		return inner
	})
	return expanded, readable
}
