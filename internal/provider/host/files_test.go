package host

import (
	"fmt"
	"testing"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

// These are on users' VMs. If a name changes, an upgrade of orca restarts their services.
func TestStoredFormsAreFixed(t *testing.T) {
	plain := resource.File{Path: "/etc/app.conf", Content: "text", Mode: 0o444}
	secret := resource.File{Path: "/run/secrets/db", Content: resource.Hole{Secret: "DB"}.Text(), Mode: 0o400, Owner: "999"}
	for _, c := range []struct{ got, want string }{
		{storedName("salt", plain, []byte("text")), "d777b046-0611b704abab473f-e06e"},
		{storedName("another", plain, []byte("text")), "d777b046-0611b704abab473f-e06e"},
		{storedName("salt", secret, []byte("text")), "594bf232-fb31e17dd12cf072-cec1"},
	} {
		if c.got != c.want {
			t.Errorf("got %s want %s", c.got, c.want)
		}
	}
	l, err := store.Decode[list]([]byte(`{"format_version": 1, "cluster": "c", "salt": "s", "bundles": {"registry/vm":
		{"files": ["/a"], "adopted": ["/b"], "pending": true,
		"version": "v", "logins": ["r"], "mirrors": ["m"], "loaded": "d"}}}`), listVersion)
	if got := fmt.Sprint(l, err); got != "{{1} c s map[registry/vm:{[/a] [/b] true v [r] [m] d}]} <nil>" {
		t.Errorf("a list of version 1 reads as %s", got)
	}
}
