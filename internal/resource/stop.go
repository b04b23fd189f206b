package resource

import "context"

// UntilStopped returns a context that also ends, with ErrInterrupted, when Stop is
// closed. It is for waits: an interrupted run finishes its writes, but not those.
func (r *Run) UntilStopped(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		select {
		case <-r.Stop:
			cancel(ErrInterrupted)
		case <-ctx.Done():
		}
	}()
	return ctx, func() { cancel(nil) }
}
