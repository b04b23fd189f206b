// Package fill puts values into the holes of texts. It is the one place where a
// secret's value becomes part of a text.
package fill

import (
	"fmt"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// Secrets looks up the values that have been fetched. It does no I/O.
type Secrets interface {
	Lookup(name string) (secret.Value, bool)
}

// Value returns a secret in the form that a hole asks for, and whether it is known.
func Value(secrets Secrets, h resource.Hole) (secret.Value, bool) {
	value, known := secrets.Lookup(h.Secret)
	if h.URL {
		value = value.URLEncoded()
	}
	return value, known
}

// Text fills in each secret, as escape gives it, and names those that are not known.
// Any other hole is spelt out.
func Text(t resource.Text, secrets Secrets, escape func(string) string) (filled secret.Value, unknown []string) {
	text := t.Fill(func(h resource.Hole) string {
		if h.Secret == "" {
			return h.String()
		}
		value, known := Value(secrets, h)
		if !known {
			unknown = append(unknown, h.Secret)
		}
		return escape(value.Reveal())
	})
	return secret.New(string(text)), unknown
}

// IPs fills in the public addresses that are known, and returns the addresses of
// the changes that will bring the others. A change that uses the text Lacks those,
// and calls IPs again when it is applied.
func IPs(t resource.Text, facts *resource.Facts) (filled resource.Text, missing []resource.Address) {
	filled = t.Fill(func(h resource.Hole) string {
		if h.PublicIP == "" {
			return string(h.Text())
		}
		if ip := facts.PublicIP(h.PublicIP); ip != "" {
			return ip
		}
		missing = append(missing, resource.KindIP.Address(h.PublicIP))
		return string(h.Text())
	})
	return filled, missing
}

// Spec returns a copy of a spec, with its own Env and Cmd, in which with has replaced each hole.
func Spec(s resource.Spec, with func(resource.Hole) string) resource.Spec {
	env, cmd := make(map[string]resource.Text, len(s.Env)), make([]resource.Text, len(s.Cmd))
	for name, value := range s.Env {
		env[name] = value.Fill(with)
	}
	for i, word := range s.Cmd {
		cmd[i] = word.Fill(with)
	}
	s.Env, s.Cmd = env, cmd
	return s
}

// AsIs is the escape for a text that has no syntax.
func AsIs(s string) string { return s }

// EscapeTOML returns s as it is written between the double quotes of a TOML string.
func EscapeTOML(s string) string {
	var out strings.Builder
	for _, c := range s {
		switch {
		case c == '"' || c == '\\':
			out.WriteString(`\` + string(c))
		case c < ' ' || c == 0x7f:
			fmt.Fprintf(&out, `\u%04X`, c)
		default:
			out.WriteRune(c)
		}
	}
	return out.String()
}
