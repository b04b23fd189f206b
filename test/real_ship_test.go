//go:build real

package test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// The scripts for pins and releases, with Debian's docker-registry and the real ssh-keygen.
func TestRealShipping(t *testing.T) {
	t.Parallel()
	params := scriptParams(t, "")
	params.Files = []string{"testdata/script/ship.txtar", "testdata/script/release.txtar"}
	setup, address := params.Setup, startRegistry(t)
	params.Setup = func(env *testscript.Env) error {
		env.Setenv("REGISTRY", address)
		return setup(env)
	}
	if _, err := exec.LookPath("ssh-keygen"); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, params)
}

func startRegistry(t *testing.T) (address string) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address, dir := free.Addr().String(), t.TempDir()
	config := filepath.Join(dir, "config.yml")
	text := fmt.Sprintf("version: 0.1\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, address)
	server := exec.Command("docker-registry", "serve", config)
	if err := errors.Join(free.Close(), os.WriteFile(config, []byte(text), 0o600), server.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for range 100 {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return address
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Fatal("docker-registry did not start")
	return ""
}

func TestRealPublishersRace(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "shop")
	w.racePublishers(5, w.bucket(t))
}
