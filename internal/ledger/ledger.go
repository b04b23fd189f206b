// Package ledger keeps what people want to know about past applies. Nothing in
// it is needed to find a change, and none of it is secret.
package ledger

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"yourplatform.com/orca/internal/resource"
)

const formatVersion = 1

// A Ledger is one cluster's part of a folder.
type Ledger struct{ dir string }

// Open returns the cluster's ledger. It creates nothing.
func Open(dir, cluster string) *Ledger { return &Ledger{filepath.Join(dir, url.PathEscape(cluster))} }

type storedRevision struct {
	FormatVersion int `json:"format_version"`
	resource.Revision
}

// Revision returns the revision whose sent spec has the hash, or nil.
func (l *Ledger) Revision(_ context.Context, hash string) (*resource.Revision, error) {
	data, err := os.ReadFile(filepath.Join(l.dir, "specs", hash+".json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var stored storedRevision
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	return &stored.Revision, nil
}

// PutRevision stores a revision under the hash of its sent spec.
func (l *Ledger) PutRevision(_ context.Context, hash string, r *resource.Revision) error {
	data, err := json.Marshal(storedRevision{formatVersion, *r})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(l.dir, "specs"), 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(l.dir, "specs", hash+".json"), data, 0o666)
}
