package remote

import (
	"context"
	"errors"
	"io"

	"golang.org/x/crypto/ssh"
)

// A Command is one whose streams are the caller's. Any of them may be nil.
type Command struct {
	// Words stay one word each. None may be a secret, since every process there could read it.
	Words          []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Exec runs a command as root, for as long as it takes. It ends with the context.
// A failure of the command itself is an ExitError.
func (c *Conn) Exec(ctx context.Context, cmd Command) error {
	release, err := c.takeSession(ctx)
	if err != nil {
		return err
	}
	defer release()
	session, err := c.client.NewSession()
	if err != nil {
		return err
	}
	defer session.Close()
	defer context.AfterFunc(ctx, func() {
		_ = session.Signal(ssh.SIGTERM)
		_ = session.Close()
	})()
	session.Stdin, session.Stdout, session.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	err = session.Run(c.asRoot(cmd.Words))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return &ExitError{Command: cmd.Words[0], Status: exit.ExitStatus()}
	}
	return err
}
