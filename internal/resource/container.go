package resource

import (
	"errors"
	"strconv"
	"time"
)

// A Container is one that Docker has on a VM, whatever the controller believes.
type Container struct {
	ID, Name, VM, Image string
	// State is Docker's word: running, restarting, exited and so on.
	State     string
	Restarts  int
	ExitCode  int
	OOMKilled bool
	// Started is its last start. Ended is its last end, which may lie before that, or zero.
	Started, Ended time.Time
	ImageID        string
	MemoryLimit    Memory // 0 for none
	// Managed says that it carries the controller's label.
	Managed bool
	Domains []string
	// Volumes has the names of its volumes, and Sources the path on the VM of all that it mounts.
	Volumes, Sources []string
	IP               string
	// Writable has the paths on the VM that it binds and may write to.
	Writable []string
	// Bindings are the ports of the VM that it holds while it runs.
	Bindings []Binding
	// Env has a Digest of each variable's value, which may be a secret. It is never shown or stored.
	Env map[string]string
}

// Runs reports whether the container is up at this moment.
func (c Container) Runs() bool { return c.State == "running" }

// ErrNoDocker matches the error of a VM that answers, while its Docker does not.
var ErrNoDocker = errors.New("its Docker does not answer")

// A LogPart says what is wanted of a log.
type LogPart struct {
	// Tail is how many of the last lines, or AllLines.
	Tail int
	// Since, if set, leaves out what is older.
	Since time.Time
	// Follow goes on with the lines that are yet to come.
	Follow bool
}

// Command returns the one that prints this part of a container's log.
func (part LogPart) Command(container string) []string {
	words := []string{"docker", "logs"}
	if part.Tail != AllLines {
		words = append(words, "--tail", strconv.Itoa(part.Tail))
	}
	if !part.Since.IsZero() {
		words = append(words, "--since", strconv.FormatInt(part.Since.Unix(), 10))
	}
	if part.Follow {
		words = append(words, "--follow")
	}
	return append(words, container)
}

// AllLines is the Tail that leaves nothing out.
const AllLines = -1
