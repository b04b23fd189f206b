package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/crypto/ssh"
)

const commandTimeout = 20 * time.Minute

// A Conn is the connection to one VM. It acts there as root.
type Conn struct {
	client   *ssh.Client
	dead     atomic.Bool
	sessions chan struct{}
	files    func() (*Files, error)
}

func newConn(client *ssh.Client) *Conn {
	c := &Conn{client: client, sessions: make(chan struct{}, MaxSessions)}
	c.files = sync.OnceValues(c.openFiles)
	closed := make(chan struct{})
	go func() {
		_ = client.Wait()
		c.dead.Store(true)
		close(closed)
	}()
	// Closing a connection that has gone silent ends all that waits on it.
	go func() {
		for {
			select {
			case <-closed:
				return
			case <-time.After(keepAlive):
			}
			silent := time.AfterFunc(2*keepAlive, func() { _ = client.Close() })
			_, _, _ = client.SendRequest("keepalive@openssh.com", true, nil)
			silent.Stop()
		}
	}()
	return c
}

// Dial connects from the VM.
func (c *Conn) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return c.client.DialContext(ctx, network, address)
}

// An ExitError is a command that ran and failed.
type ExitError struct {
	Command string
	Status  int
	Stderr  string
}

func (e *ExitError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s exited with %d: %s", e.Command, e.Status, strings.TrimSpace(e.Stderr)), ": ")
}

// Failed reports whether err is a command's own failure, and not that of the connection.
func Failed(err error) bool {
	_, ok := errors.AsType[*ExitError](err)
	return ok
}

func (c *Conn) asRoot(words []string) string {
	if c.client.User() != "root" {
		words = append([]string{"sudo", "-n", "--"}, words...)
	}
	return shellescape.QuoteCommand(words)
}

// Run runs a command as root, and returns its standard output. Each word stays
// one word. None may be a secret, since every process there could read it.
func (c *Conn) Run(ctx context.Context, words ...string) (string, error) {
	return c.run(ctx, words[0], c.asRoot(words))
}

// Stream runs a command as root, and returns its two streams as one. The command
// ends with the context.
func (c *Conn) Stream(ctx context.Context, words ...string) (io.ReadCloser, error) {
	session, release, err := c.takeSession(ctx)
	if err != nil {
		return nil, err
	}
	r, w := io.Pipe()
	session.Stdout, session.Stderr = w, w
	go func() {
		defer release()
		defer context.AfterFunc(ctx, func() {
			_ = session.Signal(ssh.SIGTERM)
			w.CloseWithError(context.Cause(ctx))
			_ = session.Close()
		})()
		w.CloseWithError(session.Run(c.asRoot(words)))
	}()
	return r, nil
}

// Client returns our address as the VM sees it.
func (c *Conn) Client(ctx context.Context) (netip.Addr, error) {
	text, err := c.run(ctx, "printenv", "printenv SSH_CONNECTION")
	if err != nil {
		return netip.Addr{}, err
	}
	address, _, _ := strings.Cut(text, " ")
	return netip.ParseAddr(address)
}

func (c *Conn) run(ctx context.Context, name, line string) (stdout string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("%s has not ended after %s", name, commandTimeout))
	defer cancel()
	session, release, err := c.takeSession(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	var out, errOut bytes.Buffer
	session.Stdout, session.Stderr = &out, &errOut
	ended := make(chan error, 1)
	go func() { ended <- session.Run(line) }()
	select {
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case err = <-ended:
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		err = &ExitError{name, exit.ExitStatus(), errOut.String()}
	}
	return out.String(), err
}
