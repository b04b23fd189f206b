package hosts

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// Download is what every URL gives.
const Download = "a stand-in for the controller's binary\n"

// Commands returns those that have been run since it was last called.
func (h *Host) Commands() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	commands := h.commands
	h.commands = nil
	return commands
}

// Fail makes the commands that start so fail, or with "" none.
func (h *Host) Fail(prefix string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failing = prefix
}

// Active reports whether a unit runs.
func (h *Host) Active(unit string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.active[unit]
}

// Run imitates a command.
func (h *Host) Run(words ...string) (string, error) {
	line, last := strings.Join(words, " "), strings.Join(words[max(len(words)-1, 0):], "")
	is := func(prefix string) bool { return strings.HasPrefix(line, prefix) }
	h.mu.Lock()
	defer h.mu.Unlock()
	switch h.commands = append(h.commands, line); {
	case h.failing != "" && is(h.failing):
		return "", errors.New("injected failure")
	case is("cloud-init status"), is("systemctl daemon-reload"), is("systemctl reload docker"):
	case is("printenv SSH_CONNECTION"):
		return "198.51.100.7 50000 192.0.2.1 22\n", nil
	case is("sha256sum"):
		data, _ := h.Read(last)
		return fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(data)), last), nil
	case is("curl"):
		h.Write(words[slices.Index(words, "-o")+1], Download)
	case is("systemctl"):
		return "", h.systemctl(words[1], last)
	case is("nft -f"):
		h.table, _ = h.Read(last)
	case is("nft --stateless list") && h.table != "":
		return h.table, nil
	case is("nft") && (strings.Contains(line, "delete table") || is("nft flush")):
		h.table = ""
	case is("docker"):
		return docker(h.network.world.Containers(h.Name), words)
	default:
		return "", errors.New("no such command, file or table")
	}
	return "", nil
}

func (h *Host) systemctl(verb, unit string) error {
	if _, exists := h.Read("/etc/systemd/system/" + unit); !exists || verb == "is-active" && !h.active[unit] {
		return fmt.Errorf("unit %s is not there, or not active", unit)
	}
	switch verb {
	case "restart":
		h.active[unit] = true
		h.network.world.Restarted(h, unit)
	case "stop":
		h.active[unit] = false
	}
	return nil
}

// docker uses names for ids.
func docker(containers []controller.Container, words []string) (string, error) {
	type object = map[string]any
	last := words[len(words)-1]
	var out strings.Builder
	described := []object{}
	for _, c := range containers {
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

// Checksum returns the SHA-256 of Download.
func Checksum() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(Download))) }
