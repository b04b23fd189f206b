package controller

import (
	"context"
	"errors"
)

var errCutOff = errors.New("the request was cut off")

// A waiter returns once done is true, and lets other requests in meanwhile. It
// returns errCutOff if the request ends first, which leaves its work half done.
type waiter func(done func() bool) error

// noWait is the waiter of everything but a deploy.
func noWait(func() bool) error { return nil }

// waiter returns one that gives up when the client hangs up or the master restarts.
func (c *Controller) waiter(ctx context.Context) waiter {
	starts := c.starts
	return func(done func() bool) error {
		stop := context.AfterFunc(ctx, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.changed.Broadcast()
		})
		defer stop()
		for !done() {
			if ctx.Err() == nil && c.starts == starts {
				c.changed.Wait()
			}
			if ctx.Err() != nil || c.starts != starts {
				return errCutOff
			}
		}
		return nil
	}
}

// SlowCrashLoops makes the deploy of a container that CrashLoops wait until the
// client hangs up, or the container is stopped or removed. It stands for the
// real controller's long wait for readiness. Other deploys queue behind it.
func (c *Controller) SlowCrashLoops(on bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.slowCrashLoops = on
	c.changed.Broadcast()
}

func (c *Controller) awaitReady(k *container, wait waiter) error {
	return wait(func() bool { return !c.slowCrashLoops || k.gone || k.State != Restarting })
}
