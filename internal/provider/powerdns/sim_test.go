//go:build !real

package powerdns_test

import (
	"net/http/httptest"
	"testing"

	sandbox "yourplatform.com/orca/internal/sandbox/powerdns"
)

func connect(t *testing.T) server {
	s := httptest.NewServer(sandbox.New("the-key"))
	t.Cleanup(s.Close)
	return server{url: s.URL, key: "the-key"}
}
