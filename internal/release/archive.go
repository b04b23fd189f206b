// Package release packs an environment so that it can be applied without a
// checkout, and keeps such releases in a registry of static files:
//
//	orca-releases.json                     says where the other two are
//	index.json                             lists the releases, in no order
//	store/<env>/<version>/release.tar      written once, in this order
//	store/<env>/<version>/SHA256SUMS
//	store/<env>/<version>/SHA256SUMS.sig
//
// Nothing but the signature is trusted. The index only tells which versions to
// choose from, and can always be rebuilt from the store.
package release

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

const (
	formatVersion = 1
	manifestName  = "release.json"
)

// A Release is an environment under a version. It holds no secret.
type Release struct {
	store.Format
	Version     string                `json:"version"`
	Environment *resource.Environment `json:"environment"`
	// KnownHosts has the host keys of its VMs.
	KnownHosts string `json:"known_hosts,omitempty"`
}

// pack returns the archive of a release, with files for people to read beside it.
// It has no time, owner or compression in it, so the same input gives the same bytes.
func pack(r Release, rendered map[string]string) ([]byte, error) {
	r.FormatVersion = r.Environment.FormatVersion()
	files := map[string]string{manifestName: string(store.Encode(r))}
	for name, text := range rendered {
		files["rendered/"+name] = text
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		_, _ = io.WriteString(w, files[name]) // Close reports what goes wrong
	}
	if err := w.Close(); err != nil || archive.Len() > store.MaxSize {
		return nil, cmp.Or(err, store.ErrTooLarge)
	}
	return archive.Bytes(), nil
}

// unpack writes nothing. It still refuses an archive that would do harm to
// someone who extracts it.
func unpack(archive []byte) (*Release, error) {
	var manifest []byte
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			release, err := store.Decode[*Release](manifest, resource.NewestFormat)
			if err != nil || release.Environment == nil {
				return nil, fmt.Errorf("its %s cannot be read: %w", manifestName, cmp.Or(err, errors.New("it has no environment")))
			}
			return release, nil
		case err != nil:
			return nil, fmt.Errorf("its archive cannot be read: %w", err)
		case !fs.ValidPath(strings.TrimSuffix(header.Name, "/")) || header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeDir:
			return nil, fmt.Errorf("its archive has %q, which is a link or leads outside", header.Name)
		case header.Size > store.MaxSize:
			return nil, store.ErrTooLarge
		case header.Name == manifestName && manifest != nil:
			return nil, fmt.Errorf("its archive has %s twice", manifestName)
		case header.Name == manifestName:
			manifest, _ = io.ReadAll(r) // the next call of Next reports what goes wrong
		}
	}
}
