package guest

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

//go:embed tend.sh
var tendFunctions string

// A Task is something to do to a volume on a server that runs.
type Task string

// Each is a function of mount.sh or tend.sh, and does nothing if it has been done.
const (
	InspectVolume Task = "inspect_volume"
	MountVolume   Task = "mount_volume"
	GrowVolume    Task = "grow_volume"
	UnmountVolume Task = "unmount_volume"
)

// Command returns the words that carry the task out. It needs no file on the server.
func (t Task) Command(m Mount) []string {
	return []string{"sh", "-c", mountFunctions + tendFunctions + `"$0" "$@"`, string(t), m.Volume, m.Path}
}

// Folder is what lies at a mount's path.
type Folder string

// Only a vacant folder can be mounted over.
const (
	Vacant   Folder = "vacant"   // nothing, or empty folders
	Occupied Folder = "occupied" // files
	Mounted  Folder = "mounted"  // the volume
	Taken    Folder = "taken"    // another file system
)

// A State is what InspectVolume finds.
type State struct {
	Folder Folder
	// MiB is the size of the volume's file system, or 0 unless that is one of the ext family.
	MiB int
	// At is where the volume is mounted, or "". It is escaped as in /etc/fstab.
	At string
}

// ParseState reads what InspectVolume prints.
func ParseState(text string) (State, error) {
	if lines := strings.Split(text, "\n"); len(lines) >= 3 {
		size, err := strconv.Atoi(lines[1])
		if folder := Folder(lines[0]); err == nil && slices.Contains([]Folder{Vacant, Occupied, Mounted, Taken}, folder) {
			return State{folder, size, lines[2]}, nil
		}
	}
	return State{}, fmt.Errorf("%q is not the state of a volume", text)
}

// Below reports whether the file system is known to be smaller than a volume of that size.
func (s State) Below(gb int) bool { return s.MiB > 0 && gb<<10-s.MiB >= 512 }
