package release

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

func testKey() ssh.Signer {
	key, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	return key
}

func publish(ctx context.Context, s store.Store, version string) (*Registry, error) {
	r, err := Create(ctx, s)
	if err == nil {
		_, err = r.Publish(ctx, Release{Version: version, Environment: &resource.Environment{Name: "prod"}}, nil, testKey())
	}
	return r, err
}

// dying is a store whose writer is killed after some writes.
type dying struct {
	store.Folder
	writes int
}

func (d *dying) Put(ctx context.Context, key string, data []byte, version string) (string, error) {
	d.writes--
	if d.writes < 0 {
		return "", errors.New("killed")
	}
	return d.Folder.Put(ctx, key, data, version)
}

func TestKilledPublisher(t *testing.T) {
	for writes, killed := 0, true; killed; writes++ {
		folder := store.Folder(t.TempDir())
		r, err := publish(t.Context(), folder, "1.0.0")
		if err != nil {
			t.Fatal(err)
		}
		works := func(want ...int) {
			t.Helper()
			entries, err := r.List(t.Context(), "")
			for _, e := range entries {
				_, _, fetchErr := r.Fetch(t.Context(), e, []Signer{{"ci", testKey().PublicKey()}})
				err = errors.Join(err, fetchErr)
			}
			if err != nil || !slices.Contains(want, len(entries)) {
				t.Fatalf("killed after %d writes: %v, %v", writes, entries, err)
			}
		}
		_, err = publish(t.Context(), &dying{folder, writes}, "1.1.0")
		killed = err != nil
		works(1, 2)
		_, _ = r.Reindex(t.Context())
		works(1, 2)
		_, _ = publish(t.Context(), folder, "1.1.0")
		works(2)
	}
}

func TestHostileArchives(t *testing.T) {
	for _, header := range []tar.Header{
		{Name: "../outside"}, {Name: "/etc/passwd"}, {Name: "a/../../b"}, {Name: "link", Typeflag: tar.TypeSymlink, Linkname: "/"},
	} {
		var archive bytes.Buffer
		w := tar.NewWriter(&archive)
		if err := errors.Join(w.WriteHeader(&header), w.Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := unpack(archive.Bytes()); err == nil || !strings.Contains(err.Error(), "leads outside") {
			t.Errorf("%s: %v", header.Name, err)
		}
	}
	folder, e := store.Folder(t.TempDir()), Entry{"prod", "1.0.0"}
	r, err := publish(t.Context(), folder, e.Version)
	if err := errors.Join(err, os.Truncate(folder.Path(r.key(e, archiveName)), 1<<34)); err != nil {
		t.Fatal(err)
	}
	if _, _, err := r.Fetch(t.Context(), e, []Signer{{"ci", testKey().PublicKey()}}); !errors.Is(err, store.ErrTooLarge) {
		t.Errorf("16 GiB: %v", err)
	}
}

func TestSigners(t *testing.T) {
	key := string(ssh.MarshalAuthorizedKey(testKey().PublicKey()))
	for prefix, want := range map[string]int{
		"": 1, "# keys\r\nci ": 1, `ci namespaces="git,orca-*" `: 1, `ci valid-after="20200101",valid-before="203001011200Z" `: 1,
		`ci namespaces="git" `: 0, `ci namespaces="*,!orca-release" `: 0, `ci valid-before="20200101" `: 0,
		"ci cert-authority ": -1, "nonsense\n": -1,
	} {
		signers, err := ParseSigners("f", []byte(prefix+key), time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC))
		if (err != nil) != (want < 0) || len(signers) != max(want, 0) {
			t.Errorf("%q: %v, %v", prefix, signers, err)
		}
	}
}
