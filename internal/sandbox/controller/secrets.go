package controller

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// A reference has no escape, and its key is all up to the next brace.
var reference = regexp.MustCompile(`\$\{secrets\.([^}]*)\}`)

var errUnknownSecret = errors.New("unknown secret(s) referenced")

// storeKey returns the key that a reference in the spec reads: the project's
// own if that is stored.
func (c *Controller) storeKey(s *spec, ref string) string {
	key := reference.FindStringSubmatch(ref)[1]
	if _, scoped := c.home.secrets[s.Project+"."+key]; scoped && s.Project != "" {
		return s.Project + "." + key
	}
	return key
}

// resolveEnv fills in secrets, which happens in env values and nowhere else.
func (c *Controller) resolveEnv(s *spec) (map[string]string, error) {
	env, unknown := map[string]string{}, map[string]bool{}
	for name, value := range s.Env {
		env[name] = reference.ReplaceAllStringFunc(value, func(ref string) string {
			key := c.storeKey(s, ref)
			if secret, stored := c.home.secrets[key]; stored {
				return secret
			}
			unknown[key] = true
			return ref
		})
	}
	if len(unknown) > 0 && c.since(refusesUnknownSecrets) {
		return nil, fmt.Errorf("service %s: %w: %s", s.Name, errUnknownSecret, strings.Join(slices.Sorted(maps.Keys(unknown)), ", "))
	}
	return env, nil
}

func (c *Controller) listSecrets(request) reply {
	return ok(object{"keys": append([]string{}, slices.Sorted(maps.Keys(c.home.secrets))...)})
}

func (c *Controller) setSecret(r request) reply {
	var body struct{ Value string }
	if refusal := r.decode(table(fields{"value": text}, "value"), &body); refusal != nil {
		return *refusal
	}
	key := r.PathValue("key")
	c.home.secrets[key] = body.Value
	return ok(object{"status": "set", "key": key})
}

// deleteSecret does not ask whether a service uses the secret.
func (c *Controller) deleteSecret(r request) reply {
	key := r.PathValue("key")
	if _, stored := c.home.secrets[key]; !stored {
		return reply{http.StatusNotFound, object{"error": "secret not found", "key": key}}
	}
	delete(c.home.secrets, key)
	return ok(object{"status": "removed", "key": key})
}

// secretUsage goes by the records, not by what containers were given.
func (c *Controller) secretUsage(request) reply {
	users := map[string][]object{}
	for key := range c.home.secrets {
		users[key] = []object{}
	}
	for _, name := range c.serviceNames() {
		s, used := c.services[name].spec, map[string]bool{}
		for _, value := range s.Env {
			for _, ref := range reference.FindAllString(value, -1) {
				used[c.storeKey(s, ref)] = true
			}
		}
		for key := range used {
			users[key] = append(users[key], object{"service_name": name, "project": orNull(s.Project)})
		}
	}
	usage := []object{}
	for _, key := range slices.Sorted(maps.Keys(users)) {
		_, stored := c.home.secrets[key]
		var scope *string
		if project, _, scoped := strings.Cut(key, "."); scoped {
			scope = &project
		}
		usage = append(usage, object{"key": key, "scope": scope, "in_store": stored, "refs": users[key]})
	}
	return ok(object{"secrets": usage})
}
