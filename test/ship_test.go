package test

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/cli"
)

// registry: sets $REGISTRY to an image registry in memory, unless there is a real one.
func cmdRegistry(ts *testscript.TestScript, _ *box, _ []string) {
	if ts.Getenv("REGISTRY") == "" {
		server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
		ts.Defer(server.Close)
		ts.Setenv("REGISTRY", server.Listener.Addr().String())
	}
}

// push REPOSITORY:TAG VARIABLE: pushes a new image for two platforms, and sets the variable to its digest.
func cmdPush(ts *testscript.TestScript, _ *box, args []string) {
	index, err := random.Index(64, 1, 2)
	ts.Check(err)
	tag, err := name.NewTag(ts.Getenv("REGISTRY") + "/" + args[0])
	ts.Check(err)
	ts.Check(remote.WriteIndex(tag, index))
	digest, err := index.Digest()
	ts.Check(err)
	ts.Setenv(args[1], digest.String())
}

// serve DIR: sets $SERVER to a plain file server for the folder.
func cmdServe(ts *testscript.TestScript, _ *box, args []string) {
	server := httptest.NewServer(http.FileServer(http.Dir(ts.MkAbs(args[0]))))
	ts.Defer(server.Close)
	ts.Setenv("SERVER", server.URL)
}

// keygen FILE: writes an SSH key, and FILE.signers with its public half.
func cmdKeygen(ts *testscript.TestScript, _ *box, args []string) {
	ts.Check(writeKey(ts.MkAbs(args[0])))
}

func writeKey(file string) error {
	public, private, _ := ed25519.GenerateKey(nil)
	block, _ := ssh.MarshalPrivateKey(private, "")
	key, _ := ssh.NewPublicKey(public)
	if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
		return err
	}
	signer := append([]byte(`ci@example.test namespaces="orca-release" `), ssh.MarshalAuthorizedKey(key)...)
	return os.WriteFile(file+".signers", signer, 0o666)
}

// racePublishers has n processes publish a version each, at once.
func (w *world) racePublishers(n int, to string) {
	w.t.Helper()
	w.check(writeKey(w.dir + "/key"))
	pinned := "=app@sha256:" + strings.Repeat("1", 64)
	w.must("pin", "db"+pinned, "api"+pinned, "web"+pinned, "api-ingress"+pinned)
	var publishers sync.WaitGroup
	for i := range n {
		publishers.Go(func() {
			publish := w.command("release", "publish", fmt.Sprint("1.0.", i), "--env=prod", "--key=key", "--to", to)
			if out, err := publish.CombinedOutput(); err != nil {
				w.t.Errorf("%v: %s", err, out)
			}
		})
	}
	publishers.Wait()
	if r := w.must("release verify", to, "--signers=key.signers"); strings.Count(r.stdout, "good") != n {
		w.t.Fatalf("want %d releases:\n%s", n, r)
	}
	w.expect(w.runApp(context.Background(), func(*cli.App) {}, "release", "reindex", to), 0, fmt.Sprint(n, " releases"))
}

func TestPublishersRaceOnAFolder(t *testing.T) {
	t.Parallel()
	newWorld(t, "shop").racePublishers(10, "releases")
}
