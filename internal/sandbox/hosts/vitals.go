package hosts

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// Fill sets how full the file system at a mount point is. Each has 20 GiB, and is 10% full at first.
func (h *Host) Fill(mount string, percent int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inside.full == nil {
		h.inside.full = map[string]int{}
	}
	h.inside.full[mount] = percent
}

func (h *Host) df(path string) string {
	mounts := slices.Collect(maps.Values(h.mounted))
	if h.server.UserData == "" { // as the tree has it
		mounts = h.Mounts
	}
	if !slices.Contains(mounts, path) {
		path = "/"
	}
	const size = 20 << 20
	percent := cmp.Or(h.inside.full[path], 10)
	used := size * percent / 100
	return "Filesystem 1024-blocks Used Available Capacity Mounted on\n" +
		fmt.Sprintf("/dev/vda1 %d %d %d %d%% %s\n", size, used, size-used, percent, path)
}

// describeState forgets how a container has ended once it runs again, as Docker does.
func describeState(c controller.Container) object {
	finished := c.LastCrash.At
	if finished.IsZero() && (c.State == controller.Exited || c.State == controller.Restarting) {
		finished = c.StartedAt
	}
	return object{
		"Status": c.State, "ExitCode": c.ExitCode, "OOMKilled": c.LastCrash.OutOfMemory && c.State != controller.Running,
		"StartedAt": c.StartedAt, "FinishedAt": finished,
	}
}

func imageID(image string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(image))) }

// dockerVitals imitates stats, events and image inspect, each for one container or image, in JSON.
func dockerVitals(daemon controller.Docker, words []string) (string, error) {
	line, out := strings.Join(words, " "), new(strings.Builder)
	enc := json.NewEncoder(out)
	for _, c := range daemon.List() {
		var answers []object
		switch {
		case words[0] == "image" && strings.Contains(line, imageID(c.Image)):
			repository, _, _ := strings.Cut(c.Image, ":")
			err := enc.Encode([]object{{"RepoDigests": []string{repository + "@" + imageID("manifest of "+c.Image)}}})
			return out.String(), err
		case words[0] == "image" || !strings.Contains(line, c.ID):
			continue
		case words[0] == "stats":
			answers = append(answers, object{"MemUsage": fmt.Sprintf("16.25MiB / %dMiB", c.MemoryLimit>>20), "CPUPerc": "1.50%"})
		case !c.LastCrash.At.IsZero():
			if c.LastCrash.OutOfMemory {
				answers = append(answers, object{"Action": "oom"})
			}
			attributes := object{"exitCode": strconv.Itoa(c.LastCrash.ExitCode)}
			answers = append(answers, object{"Action": "die", "Actor": object{"Attributes": attributes}}, object{"Action": "start"})
		}
		for _, answer := range answers {
			_ = enc.Encode(answer) // into memory
		}
		return out.String(), nil
	}
	return "", noSuchContainer(words[len(words)-1])
}

// linesSince takes a line to have been written at the time that is its first word, or else just now.
func linesSince(log string, since time.Time) string {
	var kept strings.Builder
	for line := range strings.Lines(log) {
		word, _, _ := strings.Cut(line, " ")
		written, err := time.Parse(time.RFC3339, word)
		if err != nil {
			written = time.Now()
		}
		if !written.Before(since) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
