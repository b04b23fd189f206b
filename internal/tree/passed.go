package tree

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/diag"
)

// nearTOML matches the endings that come of a slip. One such as .toml.bak is a way to set a file aside.
var nearTOML = regexp.MustCompile(`(?i)\.(toml|tml|tom|tmol|toml\.txt)[\s.]*$`)

// checkPassedOver reports the files below dir that define something and are not
// read, since --prune would remove what they define. TOML files down to the depth
// have been dealt with. A definition has one of the keys at its top.
func (t *Tree) checkPassedOver(dir string, depth int, keys ...string) {
	_ = fs.WalkDir(t.fsys, dir, func(file string, e fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return nil //nolint:nilerr // listing has reported each folder that counts
		case strings.HasPrefix(e.Name(), ".") && e.IsDir():
			return fs.SkipDir
		case strings.HasPrefix(e.Name(), ".") || e.IsDir():
			return nil
		}
		ending, level := nearTOML.FindString(e.Name()), strings.Count(strings.TrimPrefix(file, dir), "/")
		if ending == "" || ending == ".toml" && level <= depth {
			return nil
		}
		top := t.parseFile(file, new(diag.List))
		if top != nil && !slices.ContainsFunc(keys, func(key string) bool { return top.Has(key) }) {
			return nil // such as the configuration of some program
		}
		stem := strings.TrimSuffix(e.Name(), ending)
		proper := path.Join(dir, stem+".toml")
		switch {
		case level == 1 && strings.EqualFold(ending, ".toml") && !t.hasExactly(proper):
			t.Unreadable[stem] = true
			t.Problems.Errorf(diag.Start(file), "this file would be passed over, since its name ends in %s", ending).
				Fix("Rename it to %s. To set it aside, add .off to its name.", proper)
		case top != nil:
			t.Problems.Notef(diag.Start(file), "this file is passed over").
				Fix("To have it read, move it to %s. To set it aside, add .off to its name.", proper)
		}
		return nil
	})
}

// hasExactly is Has, also on a file system that ignores case.
func (t *Tree) hasExactly(name string) bool {
	entries, _ := fs.ReadDir(t.fsys, path.Dir(name))
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == path.Base(name) })
}
