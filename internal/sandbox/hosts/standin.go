package hosts

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/kballard/go-shellquote"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/standin"
)

var envFile = regexp.MustCompile(`(?s)\nprintf %s (.*?) \| \(set -- `)

// startStandIn does the work of a stand-in's task. Of its variables it has those of one line.
func (h *Host) startStandIn(details []byte, script string) Ending {
	var s standin.StandIn
	err := json.Unmarshal(details, &s)
	k := controller.Container{
		Name: standin.Container(s.Spec.Name), Image: s.Spec.Image, Cmd: resource.Strings(s.Spec.Cmd), Mounts: s.Spec.Mounts,
	}
	k.Env = map[string]string{}
	file, _ := shellquote.Split(envFile.FindStringSubmatch(script)[1])
	for line := range strings.Lines(file[0]) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "=")
		k.Env[name] = value
	}
	if err == nil {
		err = h.network.world.Docker(h.Name).Run(k, fmt.Sprintf("%s:%d", s.At, s.Spec.Port))
	}
	if err != nil {
		return Ending{Outcome: resource.Failed, Status: 1, Trouble: err.Error()}
	}
	return Ending{Outcome: resource.Succeeded}
}
