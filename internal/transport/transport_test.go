package transport

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// The guard is called with an address and decides. Nothing is dialled.
func TestPlainHTTPStaysPrivate(t *testing.T) {
	for address, allowed := range map[string]bool{
		"127.0.0.1:80": true, "[::1]:80": true, "10.0.1.10:6880": true, "192.168.1.1:80": true, "100.64.0.1:80": true, "[fd00::1]:80": true,
		"203.0.113.7:6880": false, "[2001:db8::1]:80": false, "[::ffff:203.0.113.7]:80": false, "172.32.0.1:80": false,
	} {
		if err := guardPlain("tcp", address, nil); errors.Is(err, ErrPlainHTTP) == allowed {
			t.Errorf("%s: %v", address, err)
		}
	}
	guarded, open := New(Options{}).Transport.(*roundTripper), New(Options{AllowPlain: true}).Transport.(*roundTripper)
	if guarded.plain == guarded.secure || guarded.plain.Proxy != nil || open.plain != open.secure {
		t.Error("plain requests do not take the guarded way, or do although allowed")
	}
}

func send(ctx context.Context, t *testing.T, method string, h http.HandlerFunc) (status int, calls int32, err error) {
	var n atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPost && string(body) != "body" {
			t.Errorf("the body is %q", body)
		}
		n.Add(1)
		h(w, r)
	}))
	defer server.Close()
	req, _ := http.NewRequestWithContext(ctx, method, server.URL, strings.NewReader("body"))
	resp, err := New(Options{Backoff: time.Microsecond}).Do(req)
	if err != nil {
		return 0, n.Load(), err
	}
	defer resp.Body.Close()
	return resp.StatusCode, n.Load(), nil
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		method string
		status int
		calls  int32
	}{{"GET", 503, 3}, {"GET", 404, 1}, {"POST", 503, 1}, {"POST", 401, 1}, {"POST", 429, 8}} {
		status, calls, err := send(t.Context(), t, c.method, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(c.status) })
		if status != c.status || calls != c.calls {
			t.Errorf("%+v: %d after %d calls (%v)", c, status, calls, err)
		}
	}
}

func TestRetryAfter(t *testing.T) {
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "": 0, "3600": -1} {
		resp := &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}}
		if pause, again := retryAfter(new(http.Request), resp, nil, 1); again != (want >= 0) || again && pause != want {
			t.Errorf("Retry-After: %s gives %s, %v", header, pause, again)
		}
	}
}

func TestTimeout(t *testing.T) {
	hang := func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	_, calls, err := send(WithTimeout(t.Context(), 20*time.Millisecond), t, http.MethodGet, hang)
	if calls > 1 || err == nil || !strings.Contains(err.Error(), "no answer within") {
		t.Errorf("%d calls: %v", calls, err)
	}
}

func TestRedirects(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was asked") }))
	defer other.Close()
	for to, code := range map[string]int{other.URL: http.StatusTemporaryRedirect, "/login": http.StatusFound} {
		redirect := func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, to, code) }
		_, calls, err := send(t.Context(), t, http.MethodPost, redirect)
		if calls != 1 || err == nil || !strings.Contains(err.Error(), "not following") {
			t.Errorf("to %s: %d calls: %v", to, calls, err)
		}
	}
}

func TestOnlyAHugeErrorIsLeftOut(t *testing.T) {
	for status, kept := range map[int]bool{http.StatusOK: true, http.StatusBadRequest: false} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, strings.Repeat("z", maxErrorBody+1))
		}))
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
		resp, err := New(Options{}).Do(req)
		if err != nil {
			t.Fatal(err)
		}
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		server.Close()
		if resp.StatusCode != status || strings.Contains(string(body), "zz") != kept {
			t.Errorf("%d: got %d with %.60q", status, resp.StatusCode, body)
		}
	}
}

func TestSleepNeverOverlooksThatItsContextHasEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		if err := Sleep(ctx, 0); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
}
