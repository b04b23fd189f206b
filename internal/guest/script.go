package guest

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
)

// ScriptPath is where a server has the script that mounts its volumes.
const ScriptPath = "/usr/local/sbin/orca-mount-volumes"

//go:embed mount.sh
var mountFunctions string

// firstFunctions is the SHA-256 of those that the first release wrote.
const firstFunctions = "0cf578e7c7fa021ad8eac9677c3e560c607e8c504171c05f85b43c90e88a2822"

// A Mount is the ID of a volume, and the folder at which it belongs.
type Mount struct{ Volume, Path string }

// Of reports whether it is the mount of a volume. A server sees only the start of an ID.
func (m Mount) Of(volume string) bool {
	return fmt.Sprintf("%.20s", m.Volume) == fmt.Sprintf("%.20s", volume)
}

// Holds reports whether a path is the mount's folder, or lies below it.
func (m Mount) Holds(path string) bool { return strings.HasPrefix(path+"/", m.Path+"/") }

// A Script mounts a server's volumes. Operators may have edited it, so all but its
// list of mounts stays as it was found. The zero value mounts nothing.
type Script struct {
	Mounts        []Mount
	before, after string
}

// ParseScript finds the mounts in a script.
func ParseScript(text string) (s Script) {
	for line := range strings.Lines(text) {
		words, _ := shellquote.Split(line) // a line that is not whole words is not a mount
		switch {
		case strings.HasPrefix(line, "mount_volume ") && (len(words) == 3 || len(words) > 3 && strings.HasPrefix(words[3], "#")):
			s.Mounts = append(s.Mounts, Mount{words[1], words[2]})
		case s.Mounts == nil:
			s.before += strings.TrimSuffix(line, "\n") + "\n"
		default:
			s.after += line
		}
	}
	if fmt.Sprintf("%x", sha256.Sum256([]byte(s.before))) == firstFunctions {
		s.before = ""
	}
	return s
}

// Mount returns where the script mounts a volume, or "".
func (s Script) Mount(volume string) string {
	if i := slices.IndexFunc(s.Mounts, func(m Mount) bool { return m.Of(volume) }); i >= 0 {
		return s.Mounts[i].Path
	}
	return ""
}

// Without returns the script less a volume.
func (s Script) Without(volume string) Script {
	s.Mounts = slices.DeleteFunc(slices.Clone(s.Mounts), func(m Mount) bool { return m.Of(volume) })
	return s
}

// With returns the script with a volume at its place, and nowhere else.
func (s Script) With(m Mount) Script {
	s = s.Without(m.Volume)
	s.Mounts = append(s.Mounts, m)
	return s
}

// String returns the text, in which a folder is mounted before those inside it.
func (s Script) String() string {
	var text strings.Builder
	text.WriteString(cmp.Or(s.before, mountFunctions))
	for _, m := range slices.SortedFunc(slices.Values(s.Mounts), ByPath) {
		fmt.Fprintf(&text, "mount_volume %s %s\n", shellWord(m.Volume), shellWord(m.Path))
	}
	return text.String() + s.after
}

// ByPath orders mounts so that a folder comes before those inside it.
func ByPath(a, b Mount) int { return cmp.Compare(a.Path, b.Path) }

func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
