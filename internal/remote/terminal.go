package remote

import (
	"context"
	"fmt"

	"golang.org/x/crypto/ssh"
)

// A Terminal is one for a command to run on. Its output is then all on Stdout.
type Terminal struct {
	// Type is the value of TERM.
	Type string
	Size Size
	// Resized delivers each new size.
	Resized <-chan Size
}

// A Size is that of a terminal.
type Size struct{ Columns, Rows int }

// attach gives a session the terminal, and keeps its size up to date until the context ends.
func (t *Terminal) attach(ctx context.Context, session *ssh.Session) error {
	if err := session.RequestPty(t.Type, t.Size.Rows, t.Size.Columns, nil); err != nil {
		return fmt.Errorf("asking for a terminal: %w", err)
	}
	go func() {
		for {
			select {
			case size := <-t.Resized:
				_ = session.WindowChange(size.Rows, size.Columns) // it fails only once the session is over
			case <-ctx.Done():
				return
			}
		}
	}()
	return nil
}
