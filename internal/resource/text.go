package resource

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Text is a string that may have holes: values that rendering cannot know,
// because they are secret or because the cloud has yet to hand them out.
//
// A hole is kept as its reference between two NUL bytes. No tree can hold a
// NUL, so text that merely looks like a reference is never taken for one,
// however often it is passed on.
type Text string

const holeMark = "\x00"

// A Hole is either a secret or the public address of a VM.
type Hole struct {
	Secret   string // the secret's name
	URL      bool   // the secret is to be percent-encoded
	PublicIP string // the VM's name
}

// String returns the reference as a tree spells it.
func (h Hole) String() string { return "${" + h.reference() + "}" }

// Text returns a Text that is only this hole.
func (h Hole) Text() Text { return Text(holeMark + h.reference() + holeMark) }

func (h Hole) reference() string {
	switch {
	case h.PublicIP != "":
		return "vm." + h.PublicIP + ".public_ip"
	case h.URL:
		return "secrets." + h.Secret + "|url"
	}
	return "secrets." + h.Secret
}

func parseHole(reference string) Hole {
	if vm, ok := strings.CutPrefix(reference, "vm."); ok {
		return Hole{PublicIP: strings.TrimSuffix(vm, ".public_ip")}
	}
	name, url := strings.CutSuffix(strings.TrimPrefix(reference, "secrets."), "|url")
	return Hole{Secret: name, URL: url}
}

// Fill returns the text with each hole replaced by what fill gives for it.
// To leave a hole open, fill returns string(h.Text()).
func (t Text) Fill(fill func(Hole) string) Text {
	if !t.HasHoles() {
		return t
	}
	parts := strings.Split(string(t), holeMark)
	for i := 1; i < len(parts); i += 2 {
		parts[i] = fill(parseHole(parts[i]))
	}
	return Text(strings.Join(parts, ""))
}

// HasHoles reports whether anything is left to fill.
func (t Text) HasHoles() bool { return strings.Contains(string(t), holeMark) }

// Holes returns the holes in the order they appear.
func (t Text) Holes() []Hole {
	var holes []Hole
	t.Fill(func(h Hole) string {
		holes = append(holes, h)
		return ""
	})
	return holes
}

// String returns the text as people read it, with each hole as its reference.
func (t Text) String() string { return string(t.Fill(Hole.String)) }

// Strings returns each text as people read it.
func Strings(texts []Text) []string {
	all := make([]string, len(texts))
	for i, t := range texts {
		all[i] = t.String()
	}
	return all
}

var secretName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}$`)

// CheckSecretName returns the rule that a secret's name breaks, if any.
func CheckSecretName(name string) error {
	if !secretName.MatchString(name) {
		return errors.New("a name has letters, digits, _, - and . only")
	}
	if strings.HasPrefix(name, "ORCA_RECEIPT") || strings.HasPrefix(name, "ORCA_SALT") {
		return errors.New("names that start with ORCA_RECEIPT or ORCA_SALT are orca's own")
	}
	return nil
}

// SecretNames returns the secrets that the texts refer to, sorted.
func SecretNames(texts ...Text) []string {
	var names []string
	for _, t := range texts {
		for _, h := range t.Holes() {
			if h.Secret != "" {
				names = append(names, h.Secret)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
