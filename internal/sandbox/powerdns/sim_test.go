//go:build !real

package powerdns_test

import (
	"net/http/httptest"
	"slices"
	"testing"

	"yourplatform.com/orca/internal/sandbox/powerdns"
)

func connect(t *testing.T) (url, key string) {
	server := httptest.NewServer(powerdns.New("key"))
	t.Cleanup(server.Close)
	return server.URL, "key"
}

func TestPutAndLookup(t *testing.T) {
	s := powerdns.New("key")
	s.Put("example.com", "WWW.example.com.", "A", 60, "192.0.2.2", "192.0.2.1")
	if got := s.Lookup("www.example.com", "A"); !slices.Equal(got, []string{"192.0.2.1", "192.0.2.2"}) {
		t.Errorf("got %v", got)
	}
	s.Put("example.com", "www.example.com", "A", 60)
	if got := s.Lookup("www.example.com", "A"); got != nil {
		t.Errorf("got %v after deleting", got)
	}
}
