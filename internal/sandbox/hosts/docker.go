package hosts

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// docker uses names for ids.
func (h *Host) docker(words []string) (string, error) {
	type object = map[string]any
	last := words[len(words)-1]
	var out strings.Builder
	described := []object{}
	for _, c := range h.network.world.Containers(h.Name) {
		switch {
		case words[1] == "ps":
			if ok, _ := regexp.MatchString(strings.TrimPrefix(last, "name="), c.Name); ok {
				fmt.Fprintln(&out, c.Name)
			}
		case words[1] == "logs" && c.Name == last:
			for _, name := range slices.Sorted(maps.Keys(c.Env)) {
				fmt.Fprintf(&out, "starting with %s=%s\n", name, c.Env[name])
			}
		case slices.Contains(words, c.Name):
			var mounts []object
			for _, m := range c.Mounts {
				source, _, _ := strings.Cut(m, ":")
				mounts = append(mounts, object{"Source": source})
			}
			described = append(described, object{
				"Name": "/" + c.Name, "RestartCount": c.Restarts, "State": object{"Status": c.State}, "Mounts": mounts,
				"NetworkSettings": object{"Networks": object{c.Network: object{"IPAddress": ContainerIP}}},
			})
		}
	}
	if words[1] == "inspect" {
		_ = json.NewEncoder(&out).Encode(described)
	}
	return out.String(), nil
}
