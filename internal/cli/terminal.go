package cli

import (
	"cmp"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"yourplatform.com/orca/internal/remote"
)

// lendTerminal hands each key, Ctrl-C too, to a command elsewhere, until restore is called.
// The terminal is nil unless input and output both are one: it would garble what is redirected.
func (a *App) lendTerminal() (terminal *remote.Terminal, restore func(), err error) {
	in, _ := a.Stdin.(*os.File)
	out, isFile := a.Stdout.(*os.File)
	if !a.interactive() || !isFile || !term.IsTerminal(int(out.Fd())) {
		return nil, func() {}, nil
	}
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return nil, nil, err
	}
	size := func() remote.Size {
		columns, rows, _ := term.GetSize(int(out.Fd()))
		return remote.Size{Columns: cmp.Or(columns, 80), Rows: cmp.Or(rows, 24)}
	}
	signals, resized, restored := make(chan os.Signal, 1), make(chan remote.Size), make(chan struct{})
	signal.Notify(signals, syscall.SIGWINCH)
	go func() {
		for range signals {
			select {
			case resized <- size():
			case <-restored:
			}
		}
	}()
	restore = func() {
		signal.Stop(signals)
		close(signals)
		close(restored)
		_ = term.Restore(int(in.Fd()), before) // it fails only if the terminal is gone
	}
	return &remote.Terminal{Type: cmp.Or(a.Getenv("TERM"), "xterm"), Size: size(), Resized: resized}, restore, nil
}
