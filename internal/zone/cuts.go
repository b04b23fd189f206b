package zone

import (
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// Cuts are the places where a zone stops answering: delegations and DNAMEs.
type Cuts struct {
	at      map[string]resource.RecordSet
	servers map[string]bool // the names in NS records, whose addresses are glue
}

// CutsOf returns the cuts of a zone.
func CutsOf(z resource.Zone) Cuts {
	c := Cuts{map[string]resource.RecordSet{}, map[string]bool{}}
	for _, set := range z.Sets {
		if set.Type == "DNAME" || set.Type == "NS" && set.Name != z.Name {
			c.at[set.Name] = set
		}
		if set.Type == "NS" {
			for _, server := range set.Records {
				c.servers[strings.TrimSuffix(string(server), ".")] = true
			}
		}
	}
	return c
}

func (c Cuts) isGlue(set resource.RecordSet) bool {
	return c.servers[set.Name] && (set.Type == "A" || set.Type == "AAAA")
}

// Delegates reports whether a set is part of a delegation, and so belongs in the zone above its name.
func (c Cuts) Delegates(set resource.RecordSet) bool {
	return set.Type == "NS" || set.Type == "DS" || c.isGlue(set)
}

// Hiding returns the NS or DNAME set because of which a set is never served.
func (c Cuts) Hiding(set resource.RecordSet) (resource.RecordSet, bool) {
	glue := c.isGlue(set)
	for name := set.Name; name != ""; _, name, _ = strings.Cut(name, ".") {
		cut, found := c.at[name]
		beside := name == set.Name && (cut.Type == "DNAME" || set.Type == "NS" || set.Type == "DS")
		if found && !beside && (!glue || cut.Type == "DNAME") {
			return cut, true
		}
	}
	return resource.RecordSet{}, false
}
