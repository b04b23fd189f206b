package powerdns_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/provider/powerdns"
	"yourplatform.com/orca/internal/resource"
)

// answer makes the next request with the method get this answer, and not the server's.
func (f *fixture) answer(method string, status int, body string) {
	f.intercept = func(req *http.Request) *http.Response {
		if req.Method != method {
			return nil
		}
		f.intercept = nil
		header := http.Header{"Location": {req.URL.String()}}
		if strings.HasPrefix(body, "{") {
			header.Set("Content-Type", "application/json")
		}
		return &http.Response{
			StatusCode: status, Status: http.StatusText(status), Header: header,
			Body: io.NopCloser(strings.NewReader(body)),
		}
	}
}

func TestOddAnswersAreErrors(t *testing.T) {
	f := newFixture(t, connect(t))
	f.apply(f.run("prod", apex))
	head := `{"name":"` + f.zone + `.","kind":"Native"`
	for _, tt := range []struct {
		status     int
		body, want string
	}{
		{200, "<html>Sign in</html>", "not JSON"},
		{200, "", "EOF"},
		{200, "null", "not this zone"},
		{200, `{"status":"ok"}`, "not this zone"},
		{200, head + `}`, "not this zone"},
		{200, head + `,"rrsets":[{}]}`, "without a name"},
		{200, head + `,"rrsets":[`, "EOF"},
		{204, "", "not this zone"},
		{302, "", "302 Found"},
		{404, "<html>Not Found</html>", "Check PDNS_API_URL"},
		{404, `{"error":"Not Found"}`, "lists the zone"},
		{500, "bad key " + f.key, "bad key (secret)"},
	} {
		f.answer("GET", tt.status, tt.body)
		f.expectError(f.provider(f.run("prod", apex)).Read(t.Context()), tt.want)
	}

	p, diff := f.plan(f.run("prod", apex+"a PTR a."))
	f.answer("PATCH", 200, "<html>Sign in</html>")
	f.expectError(f.carryOut(p, diff.Changes), "where PowerDNS gives 204")
	f.answer("PATCH", 302, "")
	f.expectError(f.carryOut(p, diff.Changes), "302 Found")
}

func TestLockedDatabaseIsRetried(t *testing.T) {
	f := newFixture(t, connect(t))
	for _, method := range []string{"POST", "PATCH"} {
		f.answer(method, 500, "Internal Server Error")
		f.apply(f.run("prod", "a TXT "+method))
	}
}

func TestConfig(t *testing.T) {
	f := newFixture(t, connect(t))
	read := func(url, id, key string) error {
		cfg := powerdns.Config{URL: resource.Text(url), ServerID: id, Key: resource.Text(key), HTTP: &http.Client{Transport: f}}
		return powerdns.New(cfg, f.run("prod", apex)).Read(t.Context())
	}
	for _, suffix := range []string{"", "/", "/api/v1", "/api/v1/"} {
		f.must(read(f.url+suffix, "", f.key))
	}
	f.expectError(read(f.url, "other", f.key), `the server's id is "other"`)
	f.expectError(read(f.url, "", "wrong"), "Check PDNS_API_KEY")
	f.expectError(read(f.url+"/dns", "", f.key), "Check PDNS_API_URL")
	f.expectError(read("", "", f.key), "not an http or https URL")

	f.intercept = func(req *http.Request) *http.Response { // a proxy that serves the API under /dns
		req.URL.Path = strings.TrimPrefix(req.URL.Path, "/dns")
		return nil
	}
	f.must(read(f.url+"/dns/api/v1", "", f.key))
}
