package bucket_test

import (
	"errors"
	"maps"
	"net/http/httptest"
	"reflect"
	"testing"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/restic"
	"yourplatform.com/orca/internal/sandbox/bucket"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/store"
)

const url = "s3://backups/shop/prod"

func newRepository(t *testing.T) (*bucket.Server, *bucket.Repository) {
	t.Helper()
	server := bucket.New("key")
	if err := server.Init(url, "password"); err != nil {
		t.Fatal(err)
	}
	repo, err := server.Open(url, "password")
	if err != nil {
		t.Fatal(err)
	}
	return server, repo
}

func TestIsReadOverS3(t *testing.T) {
	server, repo := newRepository(t)
	web := httptest.NewServer(server)
	defer web.Close()
	at := func(url, key string) store.Store {
		config := store.S3Config{Endpoint: web.URL, AccessKey: key, SecretKey: secret.New("s"), Transport: web.Client().Transport}
		return store.NewS3(url, config)
	}
	for day := range 45 {
		repo.Add(resource.Snapshot{
			Time: time.Date(2026, 1, day, 2, 0, 0, 0, time.UTC), Service: "db", Method: resource.ByPostgres, Image: "postgres:17",
			Reason: resource.Good, Paths: []string{"/dump"},
		}, map[string]string{"/dump": "rows"})
	}
	repo.Forget(repo.Snapshots()[3].ID)

	got, err := restic.Snapshots(t.Context(), at(url, "key"), secret.New("password"))
	if err != nil || len(got) != 44 || !reflect.DeepEqual(got, repo.Snapshots()) || repo.Writes() != 46 {
		t.Errorf("after %d writes: %v, %v", repo.Writes(), got, err)
	}
	if exists, err := restic.Exists(t.Context(), at("s3://backups/shop/pro", "key")); exists || err != nil {
		t.Errorf("beside it: %t, %v", exists, err)
	}
	if _, err := restic.Exists(t.Context(), at(url, "other")); err == nil {
		t.Error("another access key is taken")
	}
}

func TestRepository(t *testing.T) {
	server, repo := newRepository(t)
	if err := server.Init(url+"/", "other"); err == nil {
		t.Error("it was made twice")
	}
	if _, err := server.Open(url, "other"); !errors.Is(err, restic.ErrWrongPassword) {
		t.Errorf("with another password: %v", err)
	}
	if _, err := server.Open(url+"2", "password"); !errors.Is(err, restic.ErrNoRepository) {
		t.Errorf("beside it: %v", err)
	}
	files := map[string]string{"/data/a": "text"}
	s := repo.Add(resource.Snapshot{Service: "wiki"}, files)
	if got, err := repo.Files(s.ID); err != nil || !maps.Equal(got, files) {
		t.Errorf("got %v, %v", got, err)
	}
	repo.Damage(s.ID)
	if _, err := repo.Files(s.ID); !errors.Is(err, restic.ErrDamaged) {
		t.Errorf("once damaged: %v", err)
	}
}
