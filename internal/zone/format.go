package zone

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// Format returns a zone file: the SOA and the apex NS first, then each name
// with those below it. Holes appear as references and nothing else looks like
// one, so the file is a template that gives the same sets.
func Format(z resource.Zone) string {
	sets := slices.SortedFunc(slices.Values(z.Sets), func(a, b resource.RecordSet) int {
		return cmp.Or(slices.Compare(path(a.Name), path(b.Name)), cmp.Compare(rank(a.Type), rank(b.Type)), cmp.Compare(a.Type, b.Type))
	})
	// Columns are padded to fixed widths, so that a new record changes one line.
	var b strings.Builder
	fmt.Fprintf(&b, "$ORIGIN %s.\n", z.Name)
	for _, set := range sets {
		for _, record := range slices.Sorted(slices.Values(set.Records)) {
			fmt.Fprintf(&b, "%-24s %6d IN %-5s %s%s\n", relative(z.Name, set.Name), set.TTL, set.Type, literal(record), remark(set.Origin))
		}
	}
	return b.String()
}

func path(name string) []string {
	labels := strings.Split(name, ".")
	slices.Reverse(labels)
	return labels
}

func rank(typ string) int { return -slices.Index([]string{"NS", "SOA"}, typ) }

func relative(zone, name string) string {
	short, below := strings.CutSuffix(name, "."+zone)
	switch {
	case name == zone:
		return "@"
	case !below || Contains(zone, short): // the short form would look like a forgotten dot
		return name + "."
	}
	return short
}

// opening matches a dollar sign that would start a reference, or escape that of a hole.
var opening = regexp.MustCompile(`\$([{<\x00])`)

func literal(record resource.Text) string {
	return resource.Text(opening.ReplaceAllString(string(record), `\036$1`)).String()
}

func remark(o resource.Origin) string {
	switch {
	case o.For == "":
		return ""
	case o.Held:
		return " ; for service " + o.For + ", which is held"
	}
	return " ; for service " + o.For
}
