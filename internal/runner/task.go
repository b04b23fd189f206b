// Package runner has a machine do work by itself, so that it goes on whatever becomes
// of orca: on a VM under systemd, and in a local environment as a detached process.
//
// A task is one shell script, in a folder of its own that only its owner can enter:
//
//	run        the script, secrets included. Its second line describes the task, in JSON
//	lock       held by a run, so that no two overlap
//	last       the last run: format, id, fingerprint, start, end, outcome, exit status
//	succeeded  each fingerprint that has
//	started    the id of the last run that has started its container
//	errors     what went wrong in that run, apart from the container's own output
//
// Since the script is one file, a timer finds the old task or the new one, never a mix.
package runner

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

//go:embed frame.sh
var frame string

const formatVersion = 1

// A Description is what a machine can tell of a task. It holds no secret.
type Description struct {
	store.Format
	Cluster string `json:"cluster"`
	// Fingerprint names the work, for a run that is to do it only once.
	Fingerprint string            `json:"fingerprint"`
	Schedule    resource.Schedule `json:"schedule,omitzero"`
	// Needs names the services without which a scheduled run is skipped.
	Needs []string      `json:"needs,omitempty"`
	Job   *resource.Job `json:"job,omitempty"`
	// Details is for a task that is no job.
	Details json.RawMessage `json:"details,omitempty"`
}

// A Task is work for one machine.
type Task struct {
	Address resource.Address
	Description
	Timeout time.Duration
	// Work is shell text. It runs in the task's folder with set -e, and may hold secrets.
	// The container in $container is ended at the timeout. Tidy follows, however Work has ended.
	Work, Tidy string
	// Definitions is shell text that both can use.
	Definitions string
}

// Container returns the name of a task's container, which is also that of its folder.
// The controller takes only names that start with orca- for its own.
func Container(a resource.Address) string { return string(a.Kind()) + "." + a.Name() }

func addressOf(folder string) resource.Address {
	return resource.Address(strings.Replace(folder, ".", "/", 1))
}

const descriptionMark = "#!/bin/sh\n# "

// script returns the file run, for a folder and the VM's Logins.
func (t Task) script(dir string, logins string) string {
	t.FormatVersion = formatVersion
	description, _ := json.Marshal(t.Description) // it holds only text and numbers
	var s strings.Builder
	fmt.Fprintf(&s, "%s%s\n", descriptionMark, description)
	fmt.Fprintf(&s, "dir=%s container=%s fingerprint=%s timeout=%.0f\n",
		Quote(dir), Quote(Container(t.Address)), Quote(t.Fingerprint), math.Ceil(t.Timeout.Seconds()))
	s.WriteString(logins + t.Definitions)
	checks := []string{"true"}
	for _, service := range t.Needs {
		checks = append(checks, "is_up "+Quote("^/?orca-"+regexp.QuoteMeta(service)+"(-[0-9]+)?$"))
	}
	fmt.Fprintf(&s, "services_are_up() { %s; }\nwork() {\n%s\n}\ntidy() {\n:\n%s\n}\n%s", strings.Join(checks, " && "), t.Work, t.Tidy,
		frame)
	return s.String()
}

// Describe reads the description in a task's script.
func Describe(script string) (Description, error) {
	line, _, _ := strings.Cut(strings.TrimPrefix(script, descriptionMark), "\n")
	return store.Decode[Description]([]byte(line), formatVersion)
}

// Quote returns words as shell text in which each stays one word.
func Quote(words ...string) string { return shellescape.QuoteCommand(words) }

// A Run is one run of a task.
type Run struct {
	ID, Fingerprint string
	resource.JobRun
}

// Line returns the run as the file last has it.
func (r Run) Line() string {
	return fmt.Sprintln(formatVersion, r.ID, r.Fingerprint, r.Started.Unix(), r.Ended.Unix(), r.Outcome, r.Status)
}

// parseRun returns nil for a line that holds no run, as one that a full disk has cut short.
func parseRun(line string) *Run {
	var r Run
	var version int
	var started, ended int64
	if _, err := fmt.Sscan(line, &version, &r.ID, &r.Fingerprint, &started, &ended, &r.Outcome, &r.Status); err != nil {
		return nil
	}
	if r.Started = time.Unix(started, 0).UTC(); r.Outcome != resource.Running {
		r.Ended = time.Unix(ended, 0).UTC()
	}
	return &r
}
