package remote

import (
	"context"
	"errors"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"
)

// A Machine runs commands and makes connections: a VM through its Conn, or Local.
type Machine interface {
	Run(ctx context.Context, words ...string) (string, error)
	Stream(ctx context.Context, words ...string) (io.ReadCloser, error)
	Exec(ctx context.Context, cmd Command) error
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Local is the machine that orca runs on. It acts there as the user.
type Local struct{}

// Exec is Conn.Exec. It leaves Terminal to the command, which inherits the real one.
func (Local) Exec(ctx context.Context, cmd Command) error {
	process := exec.CommandContext(ctx, cmd.Words[0], cmd.Words[1:]...)
	process.Stdin, process.Stdout, process.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	process.WaitDelay = time.Second
	err := process.Run()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return &ExitError{Command: cmd.Words[0], Status: max(exit.ExitCode(), 1)}
	}
	return err
}

// Run is Conn.Run.
func (l Local) Run(ctx context.Context, words ...string) (string, error) {
	var stdout, stderr strings.Builder
	err := l.Exec(ctx, Command{Words: words, Stdout: &stdout, Stderr: &stderr})
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = stderr.String()
	}
	return stdout.String(), err
}

// Stream is Conn.Stream.
func (l Local) Stream(ctx context.Context, words ...string) (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() { w.CloseWithError(l.Exec(ctx, Command{Words: words, Stdout: w, Stderr: w})) }()
	return r, nil
}

// Dial is Conn.Dial.
func (Local) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
