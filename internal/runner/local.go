package runner

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// local is the system of the operator's own machine, which may have no systemd, and so keeps no schedule.
type local struct{ path string }

func (local) list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

func (local) read(name string) ([]byte, error) { return os.ReadFile(name) }
func (local) removeAll(name string) error      { return os.RemoveAll(name) }

func (local) write(name, text string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(name+".new", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

// withPath returns a command that finds its programs where the operator would.
func (l local) withPath(words ...string) []string {
	return append([]string{"/usr/bin/env", "PATH=" + l.path}, words...)
}

func (l local) exec(ctx context.Context, cmd remote.Command) error {
	cmd.Words = l.withPath(cmd.Words...)
	return remote.Local{}.Exec(ctx, cmd)
}

// lock returns the locked file, or without wait nil if another has it.
func (local) lock(ctx context.Context, dir string, wait bool) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	for err == nil {
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		} else if errors.Is(err, syscall.EWOULDBLOCK) && wait {
			err = transport.Sleep(ctx, 50*time.Millisecond)
		}
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, nil
	}
	return nil, err
}

func (l local) free(ctx context.Context, dir string, wait bool) (bool, error) {
	file, err := l.lock(ctx, dir, wait)
	if file == nil {
		return false, err
	}
	return true, file.Close()
}

// run hands the lock to a script in a session of its own, which no signal to orca reaches.
func (l local) run(ctx context.Context, dir string, mode Mode, id string) error {
	lock, err := l.lock(ctx, dir, true)
	if err != nil {
		return err
	}
	words := l.withPath("sh", filepath.Join(dir, "run"), string(mode), id)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{lock}, &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), lock.Close()); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	select {
	case err := <-ended:
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return &remote.ExitError{Command: "sh", Status: exit.ExitCode()}
		}
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (local) timer(context.Context, string) (Units, bool, error) { return Units{}, false, nil }
func (local) unitsFor(string, resource.Schedule) Units           { return Units{} }
func (local) setTimer(context.Context, string, Units) error      { return nil }
