package resource

import (
	"testing"
	"time"
)

// VMs store fingerprints: with another form, an upgrade would run every migration again.
func TestTheFingerprintOfAJobIsFixed(t *testing.T) {
	j := Job{Entrypoint: &[]Text{"sh", "-c"}, OwnFiles: []string{"/own"}}
	j.Image, j.Cmd, j.Env = "api:1", []Text{"migrate"}, map[string]Text{"B": Hole{Secret: "KEY"}.Text(), "A": "1"}
	j.Files = []File{{Path: "/own", Content: "select 1"}}
	const want = "3f22392e3a1b9671"
	if got := j.Fingerprint(); got != want {
		t.Errorf("the fingerprint is %s, want %s", got, want)
	}
	j.Name, j.Timeout, j.Before, j.Resources = "other", time.Hour, []string{"api"}, &Resources{Memory: "1Gi"}
	j.Files = append(j.Files, File{Path: "/inherited", Content: "config"})
	if got := j.Fingerprint(); got != want {
		t.Errorf("with what does not run it again, the fingerprint is %s, want %s", got, want)
	}
}
