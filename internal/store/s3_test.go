package store

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/secret"
)

// oneObject serves a bucket of one object, whose If-Match must be spelled by
// format. With "" it ignores all conditions.
func oneObject(t *testing.T, format string) *S3 {
	var data []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		match := r.Header.Get("If-Match")
		exists := r.Header.Get("If-None-Match") == "*" && data != nil
		stale := match != "" && match != fmt.Sprintf(format, versionOf(data))
		switch {
		case r.Method != http.MethodPut:
		case format != "" && (exists || stale):
			w.WriteHeader(http.StatusPreconditionFailed)
			return
		default:
			data, _ = io.ReadAll(r.Body)
		}
		w.Header().Set("ETag", `"`+versionOf(data)+`"`)
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
	}))
	t.Cleanup(server.Close)
	config := S3Config{Endpoint: server.URL, AccessKey: "a", SecretKey: secret.New("s"), Transport: server.Client().Transport}
	return NewS3("s3://bucket/prefix", config)
}

func TestCheck(t *testing.T) {
	for _, format := range []string{`"%s"`, "%s"} {
		if err := oneObject(t, format).Check(t.Context()); err != nil {
			t.Errorf("with If-Match: %s: %v", format, err)
		}
	}
	for _, format := range []string{"", "never %s"} {
		err := oneObject(t, format).Check(t.Context())
		if err == nil || !strings.Contains(err.Error(), "does not honour conditional writes") {
			t.Errorf("with If-Match: %q: %v", format, err)
		}
	}
}

func TestNothingHasADefault(t *testing.T) {
	for _, cfg := range []S3Config{{AccessKey: "a", SecretKey: secret.New("s")}, {Endpoint: "http://127.0.0.1:1"}} {
		if _, err := NewS3("s3://bucket", cfg).connect(); err == nil {
			t.Errorf("%+v is accepted", cfg)
		}
	}
}
