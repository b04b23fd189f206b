package hosts

import (
	"fmt"
	"slices"
	"strings"
)

// withoutScript returns the words of a command that sh runs, from its name on. It reports whether that is a guest.Task.
func withoutScript(words []string) (rest []string, isTask bool) {
	switch {
	case len(words) > 4 && words[0] == "sh" && (words[3] == "images" || words[3] == "pull"):
		return words[3:], false
	case len(words) == 6 && words[0] == "sh":
		return words[3:], true
	}
	return words, false
}

// imageCommand returns the imitation of a command that lists, pulls or removes images, or nil.
func (h *Host) imageCommand(words []string) func() (string, error) {
	daemon := h.network.world.Docker(h.Name)
	switch line := strings.Join(words, " "); {
	case strings.HasPrefix(line, "images "):
		return func() (ids string, _ error) {
			for _, image := range words[1:] {
				if slices.Contains(daemon.Images(), image) {
					ids += imageID(image) + "\n"
				} else {
					ids += "\n-\n" // as Docker prints an empty line
				}
			}
			return ids, nil
		}
	case strings.HasPrefix(line, "pull "):
		return func() (string, error) {
			if err := daemon.Pull(words[1]); err != nil {
				return "", fmt.Errorf("Error response from daemon: manifest for %s not found", words[1])
			}
			return "0123456789ab: Pulling fs layer\n0123456789ab: Download complete\n0123456789ab: Pull complete\n", nil
		}
	case strings.HasPrefix(line, "docker image rm "):
		return func() (string, error) { return "", daemon.RemoveImage(words[3]) }
	}
	return nil
}
