package hosts

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pkg/sftp"
)

// A Disk is a host's file system. It serves SFTP.
type Disk struct {
	mu     sync.Mutex
	inodes map[string]*inode
	writes int64
}

type inode struct {
	name     string
	data     []byte
	mode     fs.FileMode
	uid, gid uint32
	written  int64
}

func (i inode) Name() string       { return i.name }
func (i inode) Size() int64        { return int64(len(i.data)) }
func (i inode) Mode() fs.FileMode  { return i.mode }
func (i inode) ModTime() time.Time { return time.Unix(i.written, 0) }
func (i inode) IsDir() bool        { return i.mode.IsDir() }
func (i inode) Sys() any           { return nil }
func (i inode) Uid() uint32        { return i.uid } //nolint:revive // pkg/sftp spells it so
func (i inode) Gid() uint32        { return i.gid }

func newDisk(mounts []string) *Disk {
	d := &Disk{inodes: map[string]*inode{}}
	d.Write("/etc/passwd", "root:x:0:0::/root:/bin/sh\nubuntu:x:1000:1000::/home/ubuntu:/bin/sh\n")
	d.Write("/etc/group", "root:x:0:\ndocker:x:120:ubuntu\nubuntu:x:1000:\n")
	var table strings.Builder
	for _, mount := range mounts {
		table.WriteString("/dev/vdb " + mount + " ext4 rw 0 0\n")
	}
	d.Write("/proc/mounts", table.String())
	return d
}

// inherit takes over what lies on the volumes of the server before.
func (d *Disk) inherit(old *Disk, mounts []string) {
	old.mu.Lock()
	defer old.mu.Unlock()
	for name, i := range old.inodes {
		if slices.ContainsFunc(mounts, func(mount string) bool { return mount != "" && strings.HasPrefix(name, mount+"/") }) {
			d.mkdirAll(path.Dir(name))
			d.inodes[name] = i
		}
	}
}

func (d *Disk) mkdirAll(dir string) {
	for ; d.inodes[dir] == nil; dir = path.Dir(dir) {
		d.inodes[dir] = &inode{mode: fs.ModeDir | 0o755}
	}
}

// Mkdir puts a folder there, in place of any file.
func (d *Disk) Mkdir(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.inodes, name)
	d.mkdirAll(name)
}

// Touch makes a folder that is newer than all that is there.
func (d *Disk) Touch(dir string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mkdirAll(dir)
	d.writes++
	d.inodes[dir].written = d.writes
}

// Write puts a file there.
func (d *Disk) Write(name, text string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mkdirAll(path.Dir(name))
	d.writes++
	d.inodes[name] = &inode{data: []byte(text), mode: 0o644, written: d.writes}
}

// RemoveAll removes a folder.
func (d *Disk) RemoveAll(dir string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writes++
	maps.DeleteFunc(d.inodes, func(name string, _ *inode) bool { return strings.HasPrefix(name+"/", dir+"/") })
}

// Read returns a file.
func (d *Disk) Read(name string) (string, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := d.inodes[name]; i != nil {
		return string(i.data), true
	}
	return "", false
}

// Files returns the names of all files, sorted.
func (d *Disk) Files() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.inodes)), func(name string) bool { return d.inodes[name].IsDir() })
}

// Find returns the first file whose name ends so, or "".
func (d *Disk) Find(suffix string) string {
	for _, name := range d.Files() {
		if strings.HasSuffix(name, suffix) {
			text, _ := d.Read(name)
			return text
		}
	}
	return ""
}

// Writes returns how often anything has been changed.
func (d *Disk) Writes() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.writes
}

// Fileread implements sftp.FileReader.
func (d *Disk) Fileread(r *sftp.Request) (io.ReaderAt, error) {
	text, ok := d.Read(r.Filepath)
	if !ok {
		return nil, os.ErrNotExist
	}
	return bytes.NewReader([]byte(text)), nil
}

// Filewrite implements sftp.FileWriter.
func (d *Disk) Filewrite(r *sftp.Request) (io.WriterAt, error) {
	if _, ok := d.Read(path.Dir(r.Filepath)); !ok {
		return nil, os.ErrNotExist
	}
	d.Write(r.Filepath, "")
	d.mu.Lock()
	defer d.mu.Unlock()
	return &openFile{d, d.inodes[r.Filepath]}, nil
}

type openFile struct {
	*Disk
	*inode
}

func (f *openFile) WriteAt(p []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.data = append(f.data, make([]byte, max(int(offset)+len(p)-len(f.data), 0))...)
	return copy(f.data[offset:], p), nil
}

func (d *Disk) children(dir string) (all listing) {
	for name, i := range d.inodes {
		if name != "/" && path.Dir(name) == dir {
			named := *i
			named.name = path.Base(name)
			all = append(all, named)
		}
	}
	return all
}

// Filecmd implements sftp.FileCmder. Its rename replaces a file, as POSIX's does.
func (d *Disk) Filecmd(r *sftp.Request) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := d.inodes[r.Filepath]
	d.writes++
	switch {
	case r.Method == "Mkdir" && i == nil:
		d.mkdirAll(r.Filepath)
	case i == nil:
		return os.ErrNotExist
	case r.Method == "Setstat" && r.AttrFlags().Permissions:
		i.mode = i.mode.Type() | r.Attributes().FileMode().Perm()
	case r.Method == "Setstat" && r.AttrFlags().UidGid:
		i.uid, i.gid = r.Attributes().UID, r.Attributes().GID
	case r.Method == "Rename" && (d.inodes[r.Target] == nil || !d.inodes[r.Target].IsDir()):
		delete(d.inodes, r.Filepath)
		d.inodes[r.Target] = i
	case (r.Method == "Remove" || r.Method == "Rmdir") && len(d.children(r.Filepath)) == 0:
		delete(d.inodes, r.Filepath)
	default:
		return errors.New("failure")
	}
	return nil
}

// Filelist implements sftp.FileLister.
func (d *Disk) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch i := d.inodes[r.Filepath]; {
	case i == nil:
		return nil, os.ErrNotExist
	case r.Method == "List":
		return d.children(r.Filepath), nil
	default:
		return listing{*i}, nil
	}
}

type listing []fs.FileInfo

func (l listing) ListAt(to []fs.FileInfo, offset int64) (int, error) {
	return copy(to, l[min(int(offset), len(l)):]), io.EOF
}
