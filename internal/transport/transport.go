// Package transport is the HTTP client that every provider uses. Each request
// has a timeout, reads are retried, 429 is honoured, and a response reaches its
// caller whole or not at all.
package transport

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/semaphore"
)

const (
	defaultTimeout = time.Minute
	maxBody        = 256 << 20
	maxErrorBody   = 256 << 10
	readTries      = 3
	limitedTries   = 8 // of a request that keeps getting 429
	maxRetryAfter  = 2 * time.Minute
)

// Options adjust a client. The zero value is ready for use.
type Options struct {
	// TLS, if set, replaces the system's trust.
	TLS *tls.Config
	// AllowPlain lets plain HTTP go to a public address.
	AllowPlain bool
	// Tunnel, if set, is asked first for each connection. It returns nil to decline.
	Tunnel func(ctx context.Context, address string) (net.Conn, error)
	// InFlight, if set, bounds the requests under way. The timeout of one that
	// has to wait starts with its turn.
	InFlight int
	// Backoff is the pause before the first retry. Default: 200 ms.
	Backoff time.Duration
	// Log, if set, is told of each request. It is given no header and no body.
	Log func(line string)
}

// New returns a client.
func New(o Options) *http.Client {
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConnsPerHost, base.TLSClientConfig = 32, o.TLS
	if o.Backoff == 0 {
		o.Backoff = 200 * time.Millisecond
	}
	plain := base
	if !o.AllowPlain {
		plain = base.Clone()
		plain.Proxy = nil // it would resolve the name, and could be anywhere itself
		plain.DialContext = (&net.Dialer{Timeout: 30 * time.Second, Control: guardPlain}).DialContext
	}
	if o.Tunnel != nil {
		tunnel(base, o.Tunnel)
		if plain != base {
			tunnel(plain, o.Tunnel)
		}
	}
	inFlight := semaphore.NewWeighted(int64(cmp.Or(o.InFlight, math.MaxInt)))
	return &http.Client{Transport: &roundTripper{o, base, plain, inFlight}, CheckRedirect: checkRedirect}
}

func tunnel(t *http.Transport, via func(context.Context, string) (net.Conn, error)) {
	direct := t.DialContext
	t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if conn, err := via(ctx, address); conn != nil || err != nil {
			return conn, err
		}
		return direct(ctx, network, address)
	}
}

// checkRedirect keeps credentials where they were sent. net/http would drop
// only Authorization, not X-API-Key or X-Auth-Token, and would resend the body.
// It would also turn a redirected write into a GET, whose 200 looks like success.
func checkRedirect(req *http.Request, via []*http.Request) error {
	switch first := via[0]; {
	case req.URL.Host != first.URL.Host || req.URL.Scheme != first.URL.Scheme:
		return fmt.Errorf("not following a redirect to %s://%s; if the API is there, use that address", req.URL.Scheme, req.URL.Host)
	case req.Method != first.Method:
		return fmt.Errorf("not following a redirect that turns %s into %s", first.Method, req.Method)
	case len(via) >= 5:
		return errors.New("too many redirects")
	}
	return nil
}

type timeoutKey struct{}

// WithTimeout returns a context whose requests may each take this long instead
// of a minute.
func WithTimeout(ctx context.Context, timeout time.Duration) context.Context {
	return context.WithValue(ctx, timeoutKey{}, timeout)
}

type streamKey struct{}

// Streaming returns a context whose requests have no timeout and no retry, and
// hand their body over as it comes.
func Streaming(ctx context.Context) context.Context { return context.WithValue(ctx, streamKey{}, true) }

type roundTripper struct {
	Options
	secure, plain *http.Transport
	turns         *semaphore.Weighted
}

func (t *roundTripper) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Context().Value(streamKey{}) != nil {
		return t.base(req).RoundTrip(req)
	}
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: t.Backoff, Multiplier: 3, RandomizationFactor: 0.2, MaxInterval: 30 * time.Second,
	}
	pauses.Reset()
	for try := 1; ; try++ {
		start := time.Now()
		resp, err := t.once(req, try)
		if t.Log != nil {
			t.Log(describe(req, resp, err, time.Since(start)))
		}
		pause, again := retryAfter(req, resp, err, try)
		if !again {
			return resp, err
		}
		if err := Sleep(req.Context(), max(pause, pauses.NextBackOff())); err != nil {
			return nil, err
		}
	}
}

func (t *roundTripper) base(req *http.Request) *http.Transport {
	if req.URL.Scheme == "https" {
		return t.secure
	}
	return t.plain
}

// once sends the request and reads all of the answer.
func (t *roundTripper) once(req *http.Request, try int) (*http.Response, error) {
	if err := t.turns.Acquire(req.Context(), 1); err != nil {
		return nil, err
	}
	defer t.turns.Release(1)
	timeout, ok := req.Context().Value(timeoutKey{}).(time.Duration)
	if !ok {
		timeout = defaultTimeout
	}
	tooSlow := fmt.Errorf("no answer within %s: %w", timeout, context.DeadlineExceeded)
	ctx, cancel := context.WithTimeoutCause(req.Context(), timeout, tooSlow)
	defer cancel()
	req = req.Clone(ctx)
	if try > 1 && req.GetBody != nil {
		var err error
		req.Body, err = req.GetBody()
		if err != nil {
			return nil, err
		}
	}
	resp, err := t.base(req).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	failed, limit := resp.StatusCode >= http.StatusBadRequest, int64(maxBody)
	if failed {
		limit = maxErrorBody
	}
	whole := *resp
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, limit))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong && failed {
		// None of it is kept, since a secret that is cut in two can no longer be hidden.
		body = fmt.Appendf(nil, "(an answer of more than %d KiB, which is left out)", maxErrorBody>>10)
		whole.ContentLength = int64(len(body))
		whole.Header.Del("Content-Length")
		whole.Header.Set("Content-Type", "text/plain")
	} else if err != nil {
		return nil, fmt.Errorf("the answer was cut off: %w", err)
	}
	whole.Body = io.NopCloser(bytes.NewReader(body))
	return &whole, nil
}

// retryAfter says whether to send the request again, and the least pause. A
// write is repeated only after 429, which says that it had no effect.
func retryAfter(req *http.Request, resp *http.Response, err error, try int) (time.Duration, bool) {
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		pause := time.Duration(seconds) * time.Second
		if at, err := http.ParseTime(resp.Header.Get("Retry-After")); err == nil {
			pause = time.Until(at)
		}
		replayable := req.Body == nil || req.Body == http.NoBody || req.GetBody != nil
		return pause, replayable && try < limitedTries && pause <= maxRetryAfter
	}
	isRead := req.Method == http.MethodGet || req.Method == http.MethodHead
	if err != nil {
		final := req.Context().Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrPlainHTTP)
		return 0, isRead && try < readTries && !final
	}
	return 0, isRead && try < readTries && resp.StatusCode >= http.StatusInternalServerError
}

func describe(req *http.Request, resp *http.Response, err error, took time.Duration) string {
	result := fmt.Sprint(err)
	if err == nil {
		result = strconv.Itoa(resp.StatusCode)
	}
	return fmt.Sprintf("%s %s: %s (%s)", req.Method, req.URL.Redacted(), result, took.Round(time.Millisecond))
}

// Sleep waits for d, or until the context ends, whose cause it then returns.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return context.Cause(ctx) // if both are due, select takes either
}
