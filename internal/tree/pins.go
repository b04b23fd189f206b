package tree

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/fill"
)

const pinsVersion = 1

// Pins is overlays/<env>/images.toml.
type Pins struct {
	FormatVersion int            `toml:"format_version" doc:"1."`
	Images        map[string]Pin `toml:"images" doc:"The pins, by service or job."`
}

// A Pin is the image that a service runs, whatever its manifest and the overlay say.
type Pin struct {
	Image string `toml:"image" required:"true" doc:"The image, with its digest."`
	From  string `toml:"from" doc:"The image that the tree named when the pin was made."`
}

// PinsFile returns the name of an environment's pins.
func PinsFile(env string) string { return path.Join("overlays", env, "images.toml") }

// Pins reads an environment's pins. The node is that of their table.
func (t *Tree) Pins(env string, problems *diag.List) (map[string]Pin, *Node) {
	pins := Pins{Images: map[string]Pin{}}
	if !t.Has(PinsFile(env)) {
		return pins.Images, nil
	}
	n := t.parseFile(PinsFile(env), problems)
	if n == nil {
		return pins.Images, nil
	}
	Decode(&Decoder{Problems: problems, Expand: func(text string, _ diag.Pos) (string, bool) { return text, true }}, n, "", &pins)
	if pins.FormatVersion > pinsVersion {
		problems.Errorf(n.At("format_version"), "these pins have format %d", pins.FormatVersion).Fix("They take a newer orca.")
	}
	return pins.Images, n.Get("images")
}

// WritePins replaces an environment's pins. Each has one line, in order, so that
// git shows one line for each change.
func (t *Tree) WritePins(env string, pins map[string]Pin) error {
	var out strings.Builder
	out.WriteString("# Written by orca pin, promote and rollback. To unpin a service, delete its line.\n")
	fmt.Fprintf(&out, "format_version = %d\n\n[images]\n", pinsVersion)
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		image, from := fill.EscapeTOML(pins[name].Image), fill.EscapeTOML(pins[name].From)
		fmt.Fprintf(&out, "%s = { image = \"%s\", from = \"%s\" }\n", Dotted([]string{name}), image, from)
	}
	return t.WriteFile(PinsFile(env), []byte(out.String()))
}
