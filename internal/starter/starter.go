// Package starter holds the tree that `orca init` writes.
package starter

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"yourplatform.com/orca/internal/resource"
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
