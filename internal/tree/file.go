package tree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"yourplatform.com/orca/internal/diag"
)

// MaxFileSize is the size of the largest file that is read.
const MaxFileSize = 4 << 20

// ReadFile returns the bytes of a file of the tree. Its error completes the
// sentence "the file ...".
func (t *Tree) ReadFile(name string) ([]byte, error) {
	name = path.Clean(name)
	if !fs.ValidPath(name) {
		return nil, errOutside
	}
	// Without O_NONBLOCK, opening a named pipe would wait for a writer.
	f, err := t.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, unreadable(err)
	case !info.Mode().IsRegular():
		return nil, errors.New("is not a regular file")
	case info.Size() > MaxFileSize:
		return nil, fmt.Errorf("is larger than %d MiB", MaxFileSize>>20)
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, unreadable(err)
	}
	return data, nil
}

var errOutside = errors.New("leads out of the tree")

func unreadable(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("does not exist")
	case strings.Contains(err.Error(), "escapes from parent"): // package os does not export this error
		return errOutside
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot be read: %w", err)
}

// FileHint is the way forward from an error of ReadFile.
const FileHint = "Files are named from the root of the tree, lie inside it (a link's target too), and hold at most 4 MiB."

// ReadText returns a text file as if it had been saved without a byte order
// mark and with plain newlines. A file that cannot be read is reported at from,
// the place that names it.
func (t *Tree) ReadText(name string, from diag.Pos, problems *diag.List) ([]byte, bool) {
	text, err := t.ReadFile(name)
	if err == nil {
		text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	}
	if err != nil {
		problems.Errorf(from, "%s %v", name, err).Fix(FileHint)
		return nil, false
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			problems.Errorf(diag.Start(name).After(text[:i]), "the file is not UTF-8 text").Fix("Save it as UTF-8.")
			return nil, false
		}
		i += size
	}
	return text, true
}

// Has reports whether the tree has something, readable or not, of that name.
func (t *Tree) Has(name string) bool {
	_, err := fs.Lstat(t.fsys, name)
	return !errors.Is(err, fs.ErrNotExist)
}

// parseFile returns a TOML file's top table, or nil.
func (t *Tree) parseFile(name string, problems *diag.List) *Node {
	text, ok := t.ReadText(name, diag.Start(name), problems)
	if !ok {
		return nil
	}
	return Parse(name, text, problems)
}

// list returns the names of the folders and the TOML files in dir, less hidden
// ones. A link counts as what it leads to. An absent dir is empty.
func (t *Tree) list(dir string) (folders, files []string) {
	entries, err := fs.ReadDir(t.fsys, dir)
	if err != nil && t.Has(dir) {
		t.Problems.Errorf(diag.Start(dir), "%s %v", dir, unreadable(err)).Fix(FileHint)
	}
	for _, e := range entries {
		name, isDir := e.Name(), e.IsDir()
		if strings.HasPrefix(name, ".") {
			continue
		}
		if e.Type() == fs.ModeSymlink {
			isDir = t.linksToFolder(path.Join(dir, name))
		}
		switch {
		case isDir:
			folders = append(folders, name)
		case path.Ext(name) == ".toml":
			files = append(files, name)
		}
	}
	return folders, files
}

// linksToFolder reports whether a link is to be listed as a folder. One that is
// broken or leads outside is, if it may have been meant as one: listing it says what is wrong.
func (t *Tree) linksToFolder(link string) bool {
	ext := path.Ext(link)
	if ext == ".toml" {
		return false
	}
	if info, err := fs.Stat(t.fsys, link); err == nil {
		return info.IsDir()
	}
	if ext == "" || path.Dir(link) != "manifests" {
		return ext == ""
	}
	// A folder of manifests/ is named after a host, so a dot says nothing.
	if info, err := os.Stat(filepath.Join(t.Dir, link)); err == nil {
		return info.IsDir()
	}
	return ext != ".md" && ext != ".txt"
}

// LeadsOut reports whether a name, or a link on its way, leaves the tree.
func (t *Tree) LeadsOut(name string) bool {
	name = path.Clean(name)
	if !fs.ValidPath(name) {
		return true
	}
	_, err := t.root.Stat(name)
	return err != nil && errors.Is(unreadable(err), errOutside)
}

// WriteFile puts a file into the tree, whole or not at all.
func (t *Tree) WriteFile(name string, data []byte) error {
	if err := t.root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	draft := path.Join(path.Dir(name), "."+path.Base(name)+".new")
	if err := t.root.WriteFile(draft, data, 0o666); err != nil {
		return err
	}
	return t.root.Rename(draft, name)
}

// SecretNames returns the names in an encrypted dotenv file. Without the key,
// they come from the plain list that is kept beside it.
func (t *Tree) SecretNames(file string) (names []string, known bool) {
	if data, err := t.ReadFile(file); err == nil && t.Decrypt != nil {
		if names, ok := t.Decrypt(data); ok {
			return names, true
		}
	}
	list, ok := t.ReadText(file+".names", diag.Pos{}, new(diag.List))
	return strings.Fields(string(list)), ok
}

// Open opens a file of any size. An absolute name is a place on this machine,
// and any other a path of the tree.
func (t *Tree) Open(name string) (*os.File, error) {
	if path.IsAbs(name) {
		return os.Open(name)
	}
	return t.root.Open(name)
}
