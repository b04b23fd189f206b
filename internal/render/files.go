package render

import (
	"io/fs"
	"maps"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

var ownerPattern = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,31}(:[a-z0-9_][a-z0-9_.-]{0,31})?$`)

// maxPath is the longest path that Linux takes.
const maxPath = 4096

// readFiles reads the files table of a service or a VM.
func (r *renderer) readFiles(table *tree.Node, in map[string]tree.File, at scope) (files []resource.File) {
	at.secrets, at.publicIPs, at.services = true, true, true
	for _, key := range slices.Sorted(maps.Keys(in)) {
		if r.tooLarge() {
			break
		}
		n, written := table.Get(key), in[key]
		f := resource.File{Path: key, Owner: string(written.Owner), Cause: n.Pos.String()}
		if at.service == nil || !at.service.isJob {
			r.needSSH(n.Pos, "a file")
		}
		var parent string
		for i, c := range key[:min(len(key), maxPath)] {
			if c == '/' && parent == "" && table.Has(key[:i]) {
				parent = key[:i]
			}
		}
		switch {
		case !path.IsAbs(key) || key != path.Clean(key) || key == "/" || strings.ContainsFunc(key, unicode.IsControl):
			r.errorf(n.Pos, "%q is not the path of a file", key).
				Fix(`Give it in full, without . or .., as in [service.files."/run/secrets/db"].`)
		case at.service != nil && strings.Contains(key, ":"):
			r.errorf(n.Pos, "Docker cannot mount a file whose path has a colon").Fix("Choose another path.")
		case parent != "":
			r.errorf(n.Pos, "%s would lie inside the file %s", key, parent).Fix("Choose another path for one of them.")
		case at.service == nil && strings.HasPrefix(key+"/", resource.HostDir+"/"):
			r.errorf(n.Pos, "%s is orca's own folder", resource.HostDir).Fix("Choose another path.")
		}
		switch {
		case n.Has("content") == n.Has("source"):
			r.errorf(n.Pos, "a file needs either content or source").
				Fix("content is text with references; source is a file of the tree, taken as it is.")
		case n.Has("content"):
			f.Content, _ = r.expand(string(written.Content), n.At("content"), at)
			if privateKey.MatchString(string(f.Content)) {
				r.errorf(n.At("content"), "the file holds a private key").Fix("Put it in the secret store and write ${secrets.NAME}.")
			}
		default:
			var err error
			f.Bytes, err = r.tree.ReadFile(written.Source)
			if err != nil {
				r.errorf(n.At("source"), "%s %v", written.Source, err).Fix(tree.FileHint)
			}
			r.spend(n.At("source"), len(f.Bytes), 1)
		}
		switch {
		case n.Has("mode"):
			mode, err := strconv.ParseUint(strings.TrimPrefix(string(written.Mode), "0o"), 8, 9)
			f.Mode = fs.FileMode(mode)
			if err != nil {
				r.errorf(n.At("mode"), "mode cannot be %s", written.Mode).Fix(`Write it in octal, as in "0440".`)
			}
		case at.service != nil:
			f.Mode = 0o444 // the container's user is unknown, and on the VM the folder keeps others out
		case len(resource.SecretNames(f.Content)) > 0:
			f.Mode = 0o600
		default:
			f.Mode = 0o644
		}
		if n.Has("owner") && !ownerPattern.MatchString(f.Owner) {
			r.errorf(n.At("owner"), "owner cannot be %q", f.Owner).
				Fix(`Write user or user:group, as in "999:999". Names are those of the VM, not of a container.`)
		} else if slices.ContainsFunc(strings.Split(f.Owner, ":"), overflowsID) {
			r.errorf(n.At("owner"), "owner cannot be %q", f.Owner).Fix("The number of a user or group goes up to %d.", maxID)
		}
		files = append(files, f)
	}
	return files
}

// maxID is the last number of a user or group. To chown, the next means "no change", and the one after that root.
const maxID uint64 = math.MaxUint32 - 1

func overflowsID(text string) bool {
	id, _ := strconv.ParseUint(text, 10, 64) // 0 for a name, and the largest number for one that is too long
	return id > maxID && strings.Trim(text, "0123456789") == ""
}

// needSSH reports something that only a host can carry out.
func (r *renderer) needSSH(at diag.Pos, what string) {
	switch {
	case r.env.SSH != nil || r.unplaced:
	case r.env.Local:
		r.warnf(at, "%s cannot be applied in a local environment", what).Fix(`Remove it there, with unset = ["files"].`)
	default:
		r.warnf(at, "%s cannot be applied without [ssh]", what).Fix("Add that table to %s.", tree.OverlayFile(r.env.Name))
	}
}
