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
	// Terminal, if set, is the one that the command runs on.
	Terminal *Terminal
}

// Exec runs a command as root, for as long as it takes. It ends with the context.
// A failure of the command itself is an ExitError.
func (c *Conn) Exec(ctx context.Context, cmd Command) error {
	session, release, err := c.takeSession(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		_ = session.Signal(ssh.SIGTERM)
		_ = session.Close()
	})()
	if cmd.Terminal != nil {
		if err := cmd.Terminal.attach(ctx, session); err != nil {
			return err
		}
	}
	session.Stdin, session.Stdout, session.Stderr = cmd.Stdin, vitalWriter{cmd.Stdout, cancel}, vitalWriter{cmd.Stderr, cancel}
	if err := session.Start(c.asRoot(cmd.Words)); err != nil {
		return err
	}
	err = session.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return &ExitError{Command: cmd.Words[0], Status: exit.ExitStatus()}
	} else if errors.Is(err, io.EOF) { // it has succeeded without reading all of its input
		return nil
	} else if _, lost := errors.AsType[*ssh.ExitMissingError](err); lost {
		return errors.New("the connection was lost, so how the command has ended is not known")
	}
	return err
}

// A vitalWriter ends a command whose output cannot be written. That would otherwise wait for ever.
type vitalWriter struct {
	w   io.Writer // nil discards
	end context.CancelCauseFunc
}

func (v vitalWriter) Write(data []byte) (int, error) {
	if v.w == nil {
		return len(data), nil
	}
	n, err := v.w.Write(data)
	if err != nil {
		v.end(err)
	}
	return n, err
}
