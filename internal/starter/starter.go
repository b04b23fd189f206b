// Package starter holds the tree that `orca init` writes.
package starter

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/schema"
)

//go:embed all:tree
var embedded embed.FS

const ignored = ".orca-out/\n.orca-ledger/\n"

// Write puts the starter tree into dir and returns the names of its files. If
// any of them exists it writes none. An existing .gitignore is added to.
func Write(dir string) (names []string, err error) {
	files, _ := fs.Sub(embedded, "tree")
	err = fs.WalkDir(files, ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() && name != "manifests" {
			return err
		}
		if _, err := os.Lstat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return resource.Hint(fmt.Errorf("%s exists, so nothing was written", filepath.Join(dir, name)), "Name a new or empty folder.")
		}
		if !e.IsDir() {
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, files); err != nil {
		return nil, err
	}
	// These only help an editor, so any that the folder has already stay.
	extras := map[string][]byte{".taplo.toml": []byte(schema.Taplo)}
	for _, name := range schema.Names() {
		extras["schemas/"+name+".json"] = schema.For(name)
	}
	for _, name := range slices.Sorted(maps.Keys(extras)) {
		file := filepath.Join(dir, name)
		if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
			if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, extras[name], 0o666)); err != nil {
				return nil, err
			}
			names = append(names, name)
		}
	}
	gitignore := filepath.Join(dir, ".gitignore")
	lines, err := os.ReadFile(gitignore)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(lines) > 0 {
		lines = append(lines, '\n')
	}
	return append(names, ".gitignore"), os.WriteFile(gitignore, append(lines, ignored...), 0o666)
}
