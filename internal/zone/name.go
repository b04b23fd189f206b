// Package zone reads and writes DNS zone files, and gives each name and each
// record the one spelling under which it is compared and sent to PowerDNS.
// It does no I/O.
package zone

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
)

const (
	maxLabel = 63
	maxName  = 253
)

var (
	international = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false))
	badInLabel    = regexp.MustCompile(`[^a-z0-9_/-]`)
	hostname      = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)+$`)
	localPart     = regexp.MustCompile(`^((?:[A-Za-z0-9_+-]|\\\.)+)\.(.+)$`)
)

// Name returns a domain name in lower-case ASCII without the final dot. It
// takes any case, a final dot, internationalised labels, underscores and a
// leading "*.", and fails for a name under which PowerDNS stores no record.
func Name(s string) (string, error) {
	name := s
	if strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII }) {
		var err error
		name, err = international.ToASCII(s)
		if err != nil {
			return "", fmt.Errorf("%q is not a domain name: %w", s, err)
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	if err := checkName(name); err != nil {
		return "", fmt.Errorf("%q is not a domain name: %w", s, err)
	}
	return name, nil
}

func checkName(name string) error {
	if len(name) > maxName {
		return fmt.Errorf("it is longer than %d characters", maxName)
	}
	for label := range strings.SplitSeq(strings.TrimPrefix(name, "*."), ".") {
		switch bad := badInLabel.FindString(label); {
		case label == "":
			return errors.New("it has an empty label")
		case len(label) > maxLabel:
			return fmt.Errorf("it has a label of more than %d characters", maxLabel)
		case bad == "*":
			return errors.New(`"*" can only be the whole first label`)
		case bad != "":
			return fmt.Errorf("it contains %q", bad)
		}
	}
	return nil
}

// Contains reports whether name is the zone's apex or lies below it. Both are
// in the form that Name returns.
func Contains(zone, name string) bool { return name == zone || strings.HasSuffix(name, "."+zone) }

// A scope gives relative names their meaning. In the zero scope every name is absolute.
type scope struct {
	zone   string
	origin string // the latest $ORIGIN, which is empty for the root
}

// name returns the absolute form of a name in a zone file, as Name spells it.
func (s scope) name(w word) (string, *fault) {
	if w.text == "@" && s.origin != "" {
		return s.origin, nil
	}
	if w.text == "@" && s.zone != "" {
		return "", w.faultf("after $ORIGIN . an @ means the root, and not the zone").fix("Write %s. instead.", s.zone)
	}
	if w.hasHoles() {
		return "", misplacedHole(w)
	}
	relative := !strings.HasSuffix(w.text, ".") && s.origin != ""
	full := w.text
	if relative {
		full += "." + s.origin
	}
	name, err := Name(full)
	if err != nil {
		return "", w.faultf("%v", err).fix("Use letters, digits, hyphens and underscores, with one dot between labels.")
	}
	if typed := strings.TrimSuffix(name, "."+s.origin); relative && Contains(s.zone, typed) {
		return "", w.faultf("%s has no final dot, so it means %s", w.text, name).fix("Write %q.", w.text+".")
	}
	return name, nil
}

// target returns a name that a record points to, with its final dot.
func (s scope) target(w word) (string, *fault) {
	if w.text == "." {
		return ".", nil
	}
	name, f := s.name(w)
	return name + ".", f
}

// host is target for MX, NS and SRV, where PowerDNS insists on a host name.
func (s scope) host(w word) (string, *fault) {
	name, f := s.target(w)
	if f == nil && name != "." && !hostname.MatchString(name) {
		f = w.faultf("%s is not a host name", name).fix("Point to a name of letters, digits and inner hyphens only.")
	}
	return name, f
}

// mailbox is target for a mail address, whose first label may hold "+" and "\.".
func (s scope) mailbox(w word) (string, *fault) {
	if user, domain, ok := strings.Cut(w.text, "@"); ok && user != "" {
		return "", w.faultf("a mail address in a zone has no @").
			fix(`Write %s.%s. with the final dot.`, strings.ReplaceAll(user, ".", `\.`), strings.TrimSuffix(domain, "."))
	}
	m := localPart.FindStringSubmatch(w.text)
	if m == nil || !strings.ContainsAny(m[1], `+\`) || len(m[1]) > maxLabel {
		return s.target(w)
	}
	w.text = m[2]
	domain, f := s.name(w)
	return strings.ToLower(m[1]) + "." + domain + ".", f
}
