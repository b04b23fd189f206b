package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/pkg/sftp"

	"yourplatform.com/orca/internal/resource"
)

// Files is a VM's file system, as root. It goes over SFTP, so that no name and
// no content ever meets a shell.
type Files struct{ *sftp.Client }

// SFTPServer is what a user other than root runs under sudo. It is where Debian
// and Ubuntu have it.
const SFTPServer = "/usr/lib/openssh/sftp-server"

// Files returns the VM's file system.
func (c *Conn) Files() (*Files, error) { return c.files() }

func (c *Conn) openFiles() (*Files, error) {
	session, err := c.openSession(context.Background()) // it serves all callers, and ends with the connection
	if err != nil {
		return nil, err
	}
	in, inErr := session.StdinPipe()
	out, outErr := session.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if c.client.User() == "root" {
		if err := session.RequestSubsystem("sftp"); err != nil {
			return nil, fmt.Errorf("starting SFTP: %w", err)
		}
		client, err := sftp.NewClientPipe(out, in)
		return &Files{client}, err
	}
	if err := session.Start(c.asRoot([]string{SFTPServer})); err != nil {
		return nil, err
	}
	client, err := sftp.NewClientPipe(out, in)
	if err != nil {
		problem := fmt.Errorf("%s cannot run %s as root", c.client.User(), SFTPServer)
		return nil, resource.Hint(problem, "The user in [ssh] needs sudo without a password.")
	}
	return &Files{client}, nil
}

// Attributes are a file's mode and owner.
type Attributes struct {
	Mode     fs.FileMode
	UID, GID int
}

// AttributesOf returns those of a file that Files has described.
func AttributesOf(info fs.FileInfo) Attributes {
	stat := info.Sys().(*sftp.FileStat)
	return Attributes{info.Mode().Perm(), int(stat.UID), int(stat.GID)}
}

// ReadFile returns at most limit bytes of a file.
func (f *Files) ReadFile(name string, limit int64) ([]byte, error) {
	file, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// MkdirPrivate makes a folder that only root can enter.
func (f *Files) MkdirPrivate(dir string) error {
	if err := f.MkdirAll(dir); err != nil {
		return fmt.Errorf("making %s: %w", dir, err)
	}
	return f.Chmod(dir, 0o700)
}

// Install puts a file in place whole or not at all. fill writes a draft, which
// nobody else can see until it is complete and has its attributes.
func (f *Files) Install(name string, a Attributes, fill func(draft string) error) error {
	// SFTP can set a mode only on what exists, by when someone could have opened it.
	dir := path.Join(path.Dir(name), ".orca-"+resource.Digest(name))
	draft := path.Join(dir, "draft")
	for _, step := range []func() error{
		func() error { return f.MkdirPrivate(dir) },
		func() error { return fill(draft) },
		func() error { return f.Chown(draft, a.UID, a.GID) },
		func() error { return f.Chmod(draft, a.Mode) },
		func() error { return f.PosixRename(draft, name) },
		func() error { return f.RemoveDirectory(dir) },
	} {
		if err := step(); err != nil {
			_ = f.RemoveAll(dir)
			return fmt.Errorf("writing %s: %w", name, err)
		}
	}
	return nil
}

// Upload writes a file and has it reach the disk.
func (f *Files) Upload(name string, content io.Reader) error {
	file, err := f.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.ReadFromWithConcurrency(content, 0)
	if _, can := f.HasExtension("fsync@openssh.com"); can && err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
