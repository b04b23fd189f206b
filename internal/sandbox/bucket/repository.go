package bucket

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/restic"
	"yourplatform.com/orca/internal/restic/crypt"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/store"
)

// cheapScrypt is the N of the key files, which protect nothing.
const cheapScrypt = 16

// A Repository has real files for its key, its config and its snapshots. What the snapshots hold is only in memory.
type Repository struct {
	server         *Server
	root, password string
	key            crypt.Key

	// The server's lock guards these.
	saved  map[string]*saved
	writes int
}

type saved struct {
	snapshot resource.Snapshot
	files    map[string]string
	damaged  bool
}

func rootOf(url string) (string, error) {
	bucket, prefix, ok := store.ParseBucket(url)
	if !ok {
		return "", fmt.Errorf("%q is not s3://bucket/prefix", url)
	}
	return path.Join(bucket, prefix), nil
}

// Init makes a repository at s3://bucket/prefix. It fails if there is one.
func (s *Server) Init(url, password string) error {
	root, err := rootOf(url)
	if err != nil {
		return err
	}
	r := &Repository{server: s, root: root, password: password, key: crypt.NewKey(), saved: map[string]*saved{}}
	keyFile, err := r.key.Lock(secret.New(password), cheapScrypt)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.repositories[root] != nil {
		return fmt.Errorf("there is already a repository in %s", url)
	}
	s.repositories[root] = r
	// restic checks that the polynomial is irreducible.
	config := fmt.Appendf(nil, `{"version":2,"id":%q,"chunker_polynomial":"25b468838dcb75"}`, crypt.ID(keyFile))
	r.put("keys/"+crypt.ID(keyFile), keyFile)
	r.put("config", r.key.Seal(config))
	return nil
}

// Open returns a repository, or an error that matches restic.ErrNoRepository or restic.ErrWrongPassword.
func (s *Server) Open(url, password string) (*Repository, error) {
	root, err := rootOf(url)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.repositories[root]
	switch {
	case r == nil:
		return nil, fmt.Errorf("%w in %s", restic.ErrNoRepository, url)
	case r.password != password:
		return nil, fmt.Errorf("%w in %s", restic.ErrWrongPassword, url)
	}
	return r, nil
}

func (r *Repository) put(name string, data []byte) {
	r.server.objects[r.root+"/"+name] = object{data, time.Now()}
}

// Add saves files as a snapshot, and returns it with its ID. Where they are zero, Time is now, Bytes the size of
// the files, and Reason Unfinished.
func (r *Repository) Add(s resource.Snapshot, files map[string]string) resource.Snapshot {
	s.Time, s.Reason, s.Paths = cmp.Or(s.Time, time.Now()).UTC(), cmp.Or(s.Reason, resource.Unfinished), slices.Clone(s.Paths)
	if s.Bytes == 0 {
		for _, content := range files {
			s.Bytes += int64(len(content))
		}
	}
	file := r.key.Seal(encode(s))
	s.ID = crypt.ID(file)

	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	r.put("snapshots/"+s.ID, file)
	r.saved[s.ID] = &saved{snapshot: s, files: maps.Clone(files)}
	r.writes++
	return s
}

func encode(s resource.Snapshot) []byte {
	tags := []string{"service=" + s.Service, "method=" + string(s.Method), string(s.Reason)}
	if s.Image != "" {
		tags = append(tags, "image="+s.Image)
	}
	text, err := json.Marshal(struct {
		Time     time.Time        `json:"time"`
		Tree     string           `json:"tree"`
		Paths    []string         `json:"paths"`
		Hostname string           `json:"hostname"`
		Tags     []string         `json:"tags"`
		Summary  map[string]int64 `json:"summary"`
	}{s.Time, crypt.ID(nil), s.Paths, "sandbox", tags, map[string]int64{"total_bytes_processed": s.Bytes}})
	if err != nil {
		panic(err) // only a year beyond 9999 fails
	}
	return text
}

// Files returns what a snapshot holds. It fails if there is no such snapshot, and with restic.ErrDamaged after Damage.
func (r *Repository) Files(id string) (map[string]string, error) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	s := r.saved[id]
	switch {
	case s == nil:
		return nil, fmt.Errorf("there is no snapshot %s", id)
	case s.damaged:
		return nil, fmt.Errorf("%w: the data of %s cannot be read", restic.ErrDamaged, id)
	}
	return maps.Clone(s.files), nil
}

// Snapshots returns them all, newest first.
func (r *Repository) Snapshots() (snapshots []resource.Snapshot) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	for _, s := range r.saved {
		snapshots = append(snapshots, s.snapshot)
	}
	slices.SortFunc(snapshots, func(a, b resource.Snapshot) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.ID, b.ID)) })
	return snapshots
}

// Forget removes a snapshot, if it is there.
func (r *Repository) Forget(id string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	if r.saved[id] != nil {
		delete(r.saved, id)
		delete(r.server.objects, r.root+"/snapshots/"+id)
		r.writes++
	}
}

// Damage spoils the data of a snapshot. It is still listed, as one whose pack files are lost would be.
func (r *Repository) Damage(id string) {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	if s := r.saved[id]; s != nil {
		s.damaged = true
	}
}

// Writes returns how many snapshots have been added or forgotten.
func (r *Repository) Writes() int {
	r.server.mu.Lock()
	defer r.server.mu.Unlock()
	return r.writes
}
