package cli

import (
	"context"
	"errors"
	"os/signal"
	"sync/atomic"
)

// Ctrl-C ends a command at once, unless it is writing. Then the first starts
// nothing new and lets the steps under way finish, and the second ends those.

var errInterrupted = errors.New("interrupted")

type interruptGuard struct {
	writing atomic.Bool
	stop    chan struct{}
}

func (a *App) watchInterrupts(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	a.guard.stop = make(chan struct{})
	interrupted := func() bool {
		select {
		case <-a.Interrupts:
			return true
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		defer cancel(errInterrupted)
		defer signal.Stop(a.Interrupts) // so that one more ends even a command that is stuck
		if !interrupted() {
			return
		}
		close(a.guard.stop)
		if a.guard.writing.Load() {
			a.log.Printf("\nInterrupted: waiting for the steps under way. Interrupt again to leave them.\n")
			interrupted()
		}
	}()
	return ctx, func() { cancel(nil) }
}
