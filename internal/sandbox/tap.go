package sandbox

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
)

// A Request is one that reached a simulator.
type Request struct {
	System, Method, Path string
}

func (r Request) String() string { return r.System + " " + r.Method + " " + r.Path }

// Writes reports whether the request may change something. A login does not.
func (r Request) Writes() bool {
	return r.Method != http.MethodGet && r.Method != http.MethodHead &&
		!strings.HasSuffix(r.Path, "/auth/tokens") && !strings.HasSuffix(r.Path, "/login")
}

// A Fault is a way in which a request goes wrong.
type Fault string

// All but the last four leave the simulator untouched.
const (
	None       Fault = ""
	Error      Fault = "error"       // 500
	Echo       Fault = "echo"        // 500, repeating the request's headers and body
	HTML       Fault = "html"        // 200, with a proxy's login page
	WrongJSON  Fault = "wrong-json"  // 200, with another server's JSON
	Drop       Fault = "drop"        // the connection closes before the request is served
	LostAnswer Fault = "lost-answer" // it closes after
	CutOff     Fault = "cut-off"     // it closes halfway through the body
	Truncated  Fault = "truncated"   // half the body is sent as if it were all
	Twice      Fault = "twice"       // it is served twice, as when a killed run had sent it too
)

// A Tap records requests and can make them fail.
type Tap struct {
	mu        sync.Mutex
	requests  []Request
	intercept func(Request) Fault
}

// Take returns the requests since it was last called.
func (t *Tap) Take() []Request {
	t.mu.Lock()
	defer t.mu.Unlock()
	requests := t.requests
	t.requests = nil
	return requests
}

// Intercept has f, or nobody if it is nil, decide the fate of each request. It
// is called for one request at a time.
func (t *Tap) Intercept(f func(Request) Fault) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.intercept = f
}

func (t *Tap) record(r Request) Fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.requests = append(t.requests, r)
	if t.intercept == nil {
		return None
	}
	return t.intercept(r)
}

func (t *Tap) wrap(system string, h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch fault := t.record(Request{system, r.Method, r.URL.Path}); fault {
		case None:
			h.ServeHTTP(w, r)
		case Error:
			http.Error(w, "injected failure", http.StatusInternalServerError)
		case Echo:
			body, _ := io.ReadAll(r.Body)
			http.Error(w, fmt.Sprintf("cannot serve %v with %s", r.Header, body), http.StatusInternalServerError)
		case HTML:
			w.Header().Set("Content-Type", "text/html")
			_, _ = io.WriteString(w, "<!doctype html><title>Sign in</title>")
		case WrongJSON:
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, `{"message":"hello"}`)
		case Twice:
			body, _ := io.ReadAll(r.Body)
			for _, to := range []http.ResponseWriter{httptest.NewRecorder(), w} {
				r.Body = io.NopCloser(bytes.NewReader(body))
				h.ServeHTTP(to, r)
			}
		case Drop:
			panic(http.ErrAbortHandler)
		default:
			damageAnswer(w, r, h, fault)
		}
	})
}

// damageAnswer serves the request and damages the answer.
func damageAnswer(w http.ResponseWriter, r *http.Request, h http.Handler, fault Fault) {
	answer := httptest.NewRecorder()
	h.ServeHTTP(answer, r)
	if fault == LostAnswer {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), answer.Header())
	w.Header().Del("Content-Length")
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()[:answer.Body.Len()/2])
	if fault == CutOff {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}
