package restic

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/restic/crypt"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/store"
)

var password = secret.New("fixture")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture returns a copy of a repository that restic has made, and the files in one of its folders.
func fixture(t *testing.T, folder string) (store.Folder, []string) {
	t.Helper()
	s := store.Folder(t.TempDir())
	must(t, os.CopyFS(string(s), os.DirFS("testdata/v2")))
	names, err := s.List(t.Context(), folder)
	must(t, err)
	return s, names
}

func TestSnapshotsOfRestic(t *testing.T) {
	want := []string{
		"2026-01-05 02:00:00 wiki files  unfinished [/dump] 11",
		"2026-01-04 02:00:00 wiki stopped  replaced [/dump] 11",
		"2026-01-03 02:00:00 wiki files  carried [/dump] 11",
		"2026-01-02 02:00:00 db postgres  unfinished [/dump] 11",
		"2026-01-01 02:00:00 db postgres postgres:17 good [/dump] 11",
	}
	for _, repo := range []store.Folder{"testdata/v1", "testdata/v2"} {
		snapshots, err := Snapshots(t.Context(), repo, password)
		must(t, err)
		var got []string
		for _, s := range snapshots {
			got = append(got, fmt.Sprintf("%s %s %s %s %s %s %d", s.Time.Format(time.DateTime), s.Service, s.Method, s.Image, s.Reason,
				s.Paths, s.Bytes))
			_, err := repo.Get(t.Context(), "snapshots/"+s.ID)
			must(t, err)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has\n%s", repo, strings.Join(got, "\n"))
		}
	}
}

func TestRefusals(t *testing.T) {
	if _, err := Snapshots(t.Context(), store.Folder("testdata/v2"), secret.New("other")); !errors.Is(err, ErrWrongPassword) {
		t.Errorf("with another password: %v", err)
	}
	if _, err := Snapshots(t.Context(), store.Folder(t.TempDir()), password); !errors.Is(err, ErrNoRepository) {
		t.Errorf("in an empty folder: %v", err)
	}
}

func TestExists(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	notS3 := store.NewS3("s3://bucket/prod",
		store.S3Config{Endpoint: web.URL, AccessKey: "a", SecretKey: secret.New("b"), Transport: web.Client().Transport})
	half, _ := fixture(t, "keys")
	must(t, os.Remove(half.Path("config")))
	for _, c := range []struct {
		name          string
		in            store.Store
		exists, fails bool
	}{
		{"a repository", store.Folder("testdata/v1"), true, false},
		{"nothing", store.Folder(t.TempDir()), false, false},
		{"a web server's 404", notS3, false, true},
		{"keys without a config", half, false, true},
	} {
		if exists, err := Exists(t.Context(), c.in); exists != c.exists || (err != nil) != c.fails {
			t.Errorf("%s: got %t, %v", c.name, exists, err)
		}
	}
}

func TestDamageHidesNoOther(t *testing.T) {
	s, _ := fixture(t, "snapshots")
	cut, forged := "snapshots/"+strings.Repeat("0", 64), crypt.NewKey().Seal([]byte("{}"))
	must(t, os.WriteFile(s.Path(cut), []byte("x"), 0o600))
	must(t, os.WriteFile(s.Path("snapshots/"+crypt.ID(forged)), forged, 0o600))
	snapshots, err := Snapshots(t.Context(), s, password)
	if len(snapshots) != 5 || !errors.Is(err, ErrDamaged) {
		t.Fatalf("got %d snapshots and %v", len(snapshots), err)
	}
	if !strings.Contains(err.Error(), cut) || !strings.Contains(err.Error(), crypt.ID(forged)) {
		t.Errorf("%q does not name both files", err)
	}
}

// stale is a store whose first listings of snapshots have only a file that is gone.
type stale struct {
	store.Folder
	listings int
}

func (s *stale) List(ctx context.Context, folder string) ([]string, error) {
	if folder != "snapshots" || s.listings == 0 {
		return s.Folder.List(ctx, folder)
	}
	s.listings--
	return []string{path.Join(folder, strings.Repeat("0", 64))}, nil
}

func TestVanishedFileIsListedAgain(t *testing.T) {
	if snapshots, err := Snapshots(t.Context(), &stale{"testdata/v2", 2}, password); len(snapshots) != 5 || err != nil {
		t.Errorf("got %d snapshots and %v", len(snapshots), err)
	}
	if snapshots, err := Snapshots(t.Context(), &stale{"testdata/v2", maxListings}, password); snapshots != nil || err == nil {
		t.Errorf("without end: got %d snapshots and %v", len(snapshots), err)
	}
}

func TestUnusableKeys(t *testing.T) {
	rival, err := crypt.NewKey().Lock(password, 2)
	must(t, err)
	for file, want := range map[string]string{
		`{"kdf":"scrypt","N":1073741824,"r":8,"p":1}`:          "beyond reason",
		`{"kdf":"scrypt","N":32768,"r":8,"p":4000}`:            "beyond reason",
		`{"kdf":"scrypt","N":4611686018427387904,"r":8,"p":1}`: "beyond reason",
		`{"kdf":"scrypt","N":2,"r":0,"p":1}`:                   "beyond reason",
		"<html>":                                               "not a key file",
		string(rival):                                          "does not fit the key",
	} {
		s, keys := fixture(t, "keys")
		must(t, os.Remove(s.Path(keys[0])))
		must(t, os.WriteFile(s.Path("keys/"+crypt.ID([]byte(file))), []byte(file), 0o600))
		if _, err := Snapshots(t.Context(), s, password); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
	s, _ := fixture(t, "keys")
	must(t, os.WriteFile(s.Path("keys/"+strings.Repeat("0", 64)), rival, 0o600))
	_, err = Snapshots(t.Context(), s, password)
	must(t, err)
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"time":"2026-01-01T03:00:00+01:00","tags":["service=db","good"]}`))
	f.Add([]byte("\x02\x28\xb5\x2f\xfd"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if s, err := parse("id", text); err == nil && s.Reason == "" {
			t.Error("a snapshot has no reason")
		}
	})
}
