package release

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"github.com/cenkalti/backoff/v5"
	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

const (
	discoveryName = "orca-releases.json"
	archiveName   = "release.tar"
	sumsName      = "SHA256SUMS"
	signatureName = sumsName + ".sig"
)

type discovery struct {
	store.Format
	Index string `json:"index"`
	Store string `json:"store"`
}

type index struct {
	store.Format
	Releases []Entry `json:"releases"`
}

// An Entry names a release.
type Entry struct {
	Env     string `json:"env"`
	Version string `json:"version"`
}

func (e Entry) String() string { return e.Env + " " + e.Version }

func (e Entry) valid() bool {
	version, err := ParseVersion(e.Version)
	return err == nil && version == e.Version && fs.ValidPath(e.Env) && e.Env != "." && !strings.Contains(e.Env, "/")
}

// ParseVersion returns a version in the one spelling that a registry has for it.
func ParseVersion(text string) (string, error) {
	v, err := semver.StrictNewVersion(strings.TrimPrefix(text, "v"))
	if err != nil || v.Metadata() != "" {
		return "", resource.Hint(fmt.Errorf("%q is not a version", text), "Write three numbers, as in 1.4.2 or 1.5.0-rc.1.")
	}
	return v.String(), nil
}

// A Registry holds releases.
type Registry struct {
	store store.Store
	discovery
}

// Open reads a registry's discovery file.
func Open(ctx context.Context, s store.Store) (*Registry, error) {
	d, version, err := store.Read[discovery](ctx, s, discoveryName, formatVersion)
	switch {
	case err != nil:
		return nil, err
	case version == store.Absent:
		return nil, fmt.Errorf("%s is not a registry of releases: it has no %s", s, discoveryName)
	case !fs.ValidPath(d.Index) || !fs.ValidPath(d.Store):
		return nil, fmt.Errorf("%s in %s names a path that leads outside", discoveryName, s)
	}
	return &Registry{s, d}, nil
}

// Create opens a registry for writing, having made it if need be.
func Create(ctx context.Context, s store.Store) (*Registry, error) {
	if err := s.Check(ctx); err != nil {
		return nil, err
	}
	d := discovery{store.Format{FormatVersion: formatVersion}, "index.json", "store"}
	if _, err := s.Put(ctx, discoveryName, store.Encode(d), store.Absent); err != nil && !errors.Is(err, store.ErrConflict) {
		return nil, err
	}
	return Open(ctx, s)
}

func (r *Registry) key(e Entry, name string) string {
	return path.Join(r.Store, e.Env, e.Version, name)
}

func sumsOf(archive []byte) []byte {
	return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), archiveName)
}

// Publish adds a release, and reports whether anything was left to do. The index
// comes last, so that it never lists what is not there. A publisher that is cut
// short finishes when it is run again.
func (r *Registry) Publish(ctx context.Context, release Release, rendered map[string]string, key ssh.Signer) (changed bool, err error) {
	e := Entry{release.Environment.Name, release.Version}
	archive, err := pack(release, rendered)
	if err != nil {
		return false, err
	}
	signature, err := sign(sumsOf(archive), key)
	if err != nil {
		return false, err
	}
	for _, file := range []struct {
		name string
		data []byte
	}{{archiveName, archive}, {sumsName, sumsOf(archive)}, {signatureName, signature}} {
		_, err := r.store.Put(ctx, r.key(e, file.name), file.data, store.Absent)
		changed = changed || err == nil
		if errors.Is(err, store.ErrConflict) {
			var there store.Object
			there, err = r.store.Get(ctx, r.key(e, file.name))
			// The same content can have many signatures, and the first stays.
			differs := err == nil && file.name != signatureName && !bytes.Equal(there.Data, file.data)
			if differs {
				err = resource.Hint(fmt.Errorf("%s exists with other content", e), "A release never changes. Choose a new version.")
			}
		}
		if err != nil {
			return changed, err
		}
	}
	return changed, r.updateIndex(ctx, func(current []byte) ([]Entry, error) {
		listed, err := r.decodeIndex(current)
		if err != nil || slices.Contains(listed, e) {
			return nil, err
		}
		changed = true
		return append(listed, e), nil
	})
}

// updateIndex writes what edit makes of the index, unless that is nil, and starts
// over if someone else has written meanwhile.
func (r *Registry) updateIndex(ctx context.Context, edit func(current []byte) ([]Entry, error)) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 10*time.Millisecond, 2*time.Second
	_, err := backoff.Retry(ctx, func() (string, error) {
		current, err := r.store.Get(ctx, r.Index)
		if errors.Is(err, fs.ErrNotExist) {
			current, err = store.Object{}, nil
		}
		var entries []Entry
		if err == nil {
			entries, err = edit(current.Data)
		}
		if err == nil && entries != nil {
			_, err = r.store.Put(ctx, r.Index, store.Encode(index{store.Format{FormatVersion: formatVersion}, entries}), current.Version)
		}
		if err != nil && !errors.Is(err, store.ErrConflict) {
			err = backoff.Permanent(err)
		}
		return "", err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(5*time.Minute))
	return err
}

func (r *Registry) decodeIndex(data []byte) ([]Entry, error) {
	if data == nil {
		return nil, nil
	}
	listed, err := store.Decode[index](data, formatVersion)
	if err == nil && slices.ContainsFunc(listed.Releases, func(e Entry) bool { return !e.valid() }) {
		err = errors.New("it has an entry that names no release")
	}
	if err != nil {
		return nil, resource.Hint(fmt.Errorf("%s in %s: %w", r.Index, r.store, err), "`orca release reindex REGISTRY` rebuilds it.")
	}
	return listed.Releases, nil
}

// Reindex makes the index list exactly the complete releases of the store.
func (r *Registry) Reindex(ctx context.Context) (entries []Entry, err error) {
	err = r.updateIndex(ctx, func([]byte) ([]Entry, error) {
		keys, err := r.store.List(ctx, r.Store)
		entries = []Entry{}
		for _, key := range keys {
			e := Entry{path.Base(path.Dir(path.Dir(key))), path.Base(path.Dir(key))}
			has := func(name string) bool { return slices.Contains(keys, r.key(e, name)) }
			if key == r.key(e, signatureName) && e.valid() && has(sumsName) && has(archiveName) {
				entries = append(entries, e)
			}
		}
		return entries, err
	})
	return entries, err
}

// List returns the releases of an environment, or with "" of all, each one's newest first.
func (r *Registry) List(ctx context.Context, env string) ([]Entry, error) {
	o, err := r.store.Get(ctx, r.Index)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries, err := r.decodeIndex(o.Data)
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return env != "" && e.Env != env })
	slices.SortFunc(entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Env, b.Env), semver.MustParse(b.Version).Compare(semver.MustParse(a.Version)))
	})
	return entries, err
}

// Choose returns the newest of the entries that a constraint such as 1.4.2, ~1.4
// or latest allows. A pre-release is chosen only by its own name.
func Choose(entries []Entry, constraint string) (Entry, error) {
	allowed, err := semver.NewConstraint(strings.Replace(constraint, "latest", "*", 1))
	if err != nil {
		return Entry{}, resource.Hint(fmt.Errorf("%q does not choose a version", constraint), "Write 1.4.2, ~1.4 or latest.")
	}
	var versions []string
	for _, e := range entries {
		v := semver.MustParse(e.Version)
		versions = append(versions, e.Version)
		stableOrNamed := v.Prerelease() == "" || strings.TrimLeft(constraint, "=v") == e.Version
		inRange := allowed.Check(v)
		if inRange && stableOrNamed {
			return e, nil
		}
	}
	choices := cmp.Or(strings.Join(versions[:min(len(versions), 12)], ", "), "None")
	return Entry{}, resource.Hint(fmt.Errorf("no release matches %s", constraint), choices+" can be chosen from.")
}

// Fetch returns a release and who signed it, once its signature, sums, version
// and environment are all as they should be.
func (r *Registry) Fetch(ctx context.Context, e Entry, signers []Signer) (_ *Release, signer string, err error) {
	get := func(name string) []byte {
		var o store.Object
		if err == nil {
			o, err = r.store.Get(ctx, r.key(e, name))
			if err != nil {
				err = fmt.Errorf("%s: %w", name, err)
			}
		}
		return o.Data
	}
	sums, signature := get(sumsName), get(signatureName)
	if err == nil {
		signer, err = verify(sums, signature, signers)
	}
	archive := get(archiveName)
	if err == nil && !bytes.Equal(sumsOf(archive), sums) {
		err = errors.New("its archive does not match its sums")
	}
	var release *Release
	if err == nil {
		release, err = unpack(archive)
	}
	if err == nil && (Entry{release.Environment.Name, release.Version}) != e {
		err = fmt.Errorf("it was signed as %s %s", release.Environment.Name, release.Version)
	}
	if err != nil {
		return nil, "", fmt.Errorf("release %s is refused: %w", e, err)
	}
	return release, signer, nil
}
