package secret_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"yourplatform.com/orca/internal/sandbox/infisical"
	"yourplatform.com/orca/internal/secret"
)

func simulator() *infisical.Server {
	s := infisical.New(infisical.Config{Project: "p", Token: "hunter2-token", ClientID: "machine", ClientSecret: "hunter2-secret"})
	s.AddFolder("prod", "/")
	return s
}

// connect returns a client with a token, and the count of its requests.
func connect(t *testing.T, handler http.Handler) (secret.Infisical, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return secret.Infisical{URL: server.URL, Token: secret.New("hunter2-token")}, &requests
}

func withLogin(c secret.Infisical, clientSecret string) secret.Infisical {
	return secret.Infisical{URL: c.URL, ClientID: "machine", ClientSecret: secret.New(clientSecret)}
}

// checkError wants one line with the text, one with the way forward, and no
// credential.
func checkError(t *testing.T, err error, want string) {
	t.Helper()
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 2 || !strings.Contains(lines[0], want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %q, want %q, a hint and no credential", lines, want)
	}
}

func TestListTakesTheValueThatInfisicalWould(t *testing.T) {
	s := simulator()
	for _, name := range []string{"OWN", "LAST", "FIRST", "HIDDEN"} {
		s.Set("base", "/first", name, "first")
	}
	s.Set("base", "/last", "OWN", "last")
	s.Set("base", "/last", "LAST", "last")
	s.Import("prod", "/a b", "base", "/first")
	s.Import("prod", "/a b", "base", "/last")
	for name, value := range (plain{"OWN": "own", "EMPTY": "", "URL": "db://${OWN}", "HIDDEN": "x", "USES_HIDDEN": "db://${HIDDEN}"}) {
		s.Set("prod", "/a b", name, value)
	}
	s.Hide("prod", "/a b", "HIDDEN")
	s.SetPersonal("prod", "/a b", "OWN", "mine")
	s.SetPersonal("prod", "/a b", "ONLY_MINE", "mine")

	c, requests := connect(t, s)
	values, err := c.List(t.Context(), "p", "prod", "/a b")
	want := plain{"OWN": "own", "LAST": "last", "FIRST": "first", "EMPTY": "", "URL": "db://own"}
	if got := reveal(values); err != nil || !maps.Equal(got, want) || requests.Load() != 1 {
		t.Errorf("got %q, %v in %d requests; want %q in one", got, err, requests.Load(), want)
	}
}

func TestListLogsInAtAnySpellingOfTheURL(t *testing.T) {
	s := simulator()
	c, _ := connect(t, s)
	for i, suffix := range []string{"", "/", "/api", "/api/"} {
		c := withLogin(c, "hunter2-secret")
		c.URL += suffix
		if values, err := c.List(t.Context(), "p", "prod", ""); err != nil || len(values) != 0 || s.Logins() != i+1 {
			t.Errorf("%q: got %v, %v after %d logins", suffix, values, err, s.Logins())
		}
	}
}

func TestListRefused(t *testing.T) {
	s := simulator()
	s.Set("stage", "/", "A", "stage")
	s.AddServiceToken("st.hunter2", "stage", "/")
	c, requests := connect(t, s)
	for want, c := range map[string]secret.Infisical{
		"at login (HTTP 401": withLogin(c, "hunter2-wrong"),
		"(HTTP 403":          {URL: c.URL, Token: secret.New("hunter2-expired")},
		"tied to another":    {URL: c.URL, Token: secret.New("st.hunter2")},
	} {
		requests.Store(0)
		_, err := c.List(t.Context(), "p", "prod", "/")
		checkError(t, err, want)
		if !errors.Is(err, secret.ErrRefused) || requests.Load() != 1 {
			t.Errorf("got %v after %d requests, want ErrRefused after one", err, requests.Load())
		}
	}
	c.Token = secret.New("st.hunter2")
	if values, err := c.List(t.Context(), "p", "stage", ""); err != nil || len(values) != 1 {
		t.Errorf("a service token in its own scope: got %v, %v", values, err)
	}
}

func TestListNotFound(t *testing.T) {
	c, _ := connect(t, simulator())
	for _, where := range [][3]string{{"q", "prod", "/"}, {"p", "prd", "/"}, {"p", "prod", "/x"}} {
		_, err := c.List(t.Context(), where[0], where[1], where[2])
		checkError(t, err, "HTTP 404")
		if !errors.Is(err, secret.ErrNotFound) {
			t.Errorf("%v: got %v, want ErrNotFound", where, err)
		}
	}
}

func TestOddRepliesAreErrors(t *testing.T) {
	const odd, asJSON = "cut off, or is not Infisical's", "Content-Type: application/json"
	for name, test := range map[string]struct {
		status             int
		header, body, want string
	}{
		"web page":     {200, "Content-Type: text/html", "<html>Sign in</html>", odd},
		"no list":      {200, asJSON, `{"imports":[]}`, odd},
		"null list":    {200, asJSON, `{"secrets":null}`, odd},
		"half of JSON": {200, asJSON, `{"secrets":[{"secretValue":"hunter2`, odd},
		"cut off":      {200, "Content-Length: 99", `{"secrets":[]}`, odd},
		"redirect":     {307, "Location: /elsewhere", "", odd},
		"not modified": {304, asJSON, "", odd},
		"rate limit":   {429, asJSON, `{"message":"wait 60 seconds"}`, "wait 60 seconds"},
		"gateway":      {502, "Content-Type: text/html", "<html>", "HTTP 502: Bad Gateway"},
		"echo":         {422, asJSON, "{\"message\":\n[\"hunter2-token\"]}", `["(secret)"]`},
	} {
		t.Run(name, func(t *testing.T) {
			c, requests := connect(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				key, value, _ := strings.Cut(test.header, ": ")
				w.Header().Set(key, value)
				w.WriteHeader(test.status)
				_, _ = io.WriteString(w, test.body)
			}))
			for _, c := range []secret.Infisical{c, withLogin(c, "hunter2-token")} {
				_, err := c.List(t.Context(), "p", "prod", "/")
				checkError(t, err, test.want)
			}
			if requests.Load() != 2 {
				t.Errorf("two lists made %d requests", requests.Load())
			}
		})
	}
}

// offline is a transport that dials nothing.
type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("offline") }

func TestListWithoutAServer(t *testing.T) {
	token := secret.New("hunter2-token")
	for _, test := range []struct {
		secret.Infisical
		project, want string
	}{
		{secret.Infisical{Token: token}, "p", "address is missing"},
		{secret.Infisical{URL: "infisical.test", Token: token}, "p", "malformed"},
		{secret.Infisical{URL: "https://me:hunter2@infisical.test", Token: token}, "p", "malformed"},
		{secret.Infisical{URL: "https://infisical.test", ClientID: "machine"}, "p", "no credentials"},
		{secret.Infisical{URL: "https://infisical.test", Token: token}, "", "not named"},
		{secret.Infisical{URL: "https://infisical.test", Token: token}, "p", "no answer: offline"},
	} {
		test.HTTP = &http.Client{Transport: offline{}}
		_, err := test.List(t.Context(), test.project, "prod", "/")
		checkError(t, err, test.want)
	}
}

func TestListCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c, _ := connect(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}))
	if _, err := c.List(ctx, "p", "prod", "/"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
}
