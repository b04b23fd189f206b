package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/resource"
)

// MaxSessions is how many commands run on a VM at once. It stays below sshd's default of 10, of which SFTP takes one.
const MaxSessions = 8

// takeSession waits for its turn, and returns a session that release closes.
func (c *Conn) takeSession(ctx context.Context) (session *ssh.Session, release func(), err error) {
	select {
	case c.sessions <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	session, err = c.openSession(ctx)
	if err != nil {
		<-c.sessions
		return nil, nil, err
	}
	return session, func() {
		_ = session.Close()
		<-c.sessions
	}, nil
}

// openSession asks again after a refusal. sshd counts a session for a moment after
// it is closed, and one that was abandoned for as long as its command runs.
func (c *Conn) openSession(ctx context.Context) (*ssh.Session, error) {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, Multiplier: 2, MaxInterval: 500 * time.Millisecond}
	return backoff.Retry(ctx, func() (*ssh.Session, error) {
		session, err := c.client.NewSession()
		if _, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
			return nil, resource.Hint(fmt.Errorf("sshd has no session free: %w", err), "Leave its MaxSessions at 10 or more.")
		}
		return session, backoff.Permanent(err)
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(time.Minute))
}
