package controller

import (
	"context"
	"sync"
	"time"

	"yourplatform.com/orca/internal/transport"
)

// restPerService is how long the lookout rests between two requests, for each service in the answer.
const restPerService = 200 * time.Microsecond

// A lookout reads the roster for all gates. The controller can only list every service at
// once, so a request for each look would cost the square of their number. The gates that
// wait at the same time share one, and a longer answer is asked for less often.
type lookout struct {
	mu    sync.Mutex
	asked time.Time
	last  roster
	err   error
}

// roster returns one that was asked for after the call began, and when. It must not be changed.
func (l *lookout) roster(ctx context.Context, c *client) (roster, time.Time, error) {
	came := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.asked.After(came) {
		return l.last, l.asked, l.err
	}
	rest := time.Duration(len(l.last.services)) * restPerService
	if err := transport.Sleep(ctx, rest-time.Since(l.asked)); err != nil {
		return roster{}, came, err
	}
	asked := time.Now()
	now, err := c.roster(ctx)
	if ctx.Err() == nil { // or the failure is this caller's alone
		l.last, l.asked, l.err = now, asked, err
	}
	return now, asked, err
}
