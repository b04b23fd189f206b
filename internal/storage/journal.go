package storage

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

// Journals is the folder of a VM that says, for each service, how far a change to its data has come.
const Journals = resource.HostDir + "/.data"

const journalVersion = 1

// A Journal lies on the VM that is to get the data, so that the next run can finish what one that was killed has begun.
type Journal struct {
	store.Format
	Phase Phase `json:"phase"`
	// Moves says that the data is the service's own, and not a snapshot's.
	Moves bool `json:"moves,omitempty"`
	// VolumePath and Image are those for which it is moved.
	VolumePath string `json:"volume_path,omitempty"`
	Image      string `json:"image,omitempty"`
	// Swap is the request to repeat while it is Swapping.
	Swap *Request `json:"swap,omitempty"`
}

// A Phase is how far a change has come.
type Phase string

// They follow each other in this order. A restore by hand starts with Fetching, which no later run goes on with.
const (
	Fetching Phase = "fetching"
	Wanted   Phase = "wanted"
	Swapping Phase = "swapping"
	Placed   Phase = "placed"
)

// Journals returns the VM's, by service.
func (v *VM) Journals() (map[string]Journal, error) {
	files, err := v.conn.Files()
	if err != nil {
		return nil, err
	}
	entries, err := files.ReadDir(Journals)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", Journals, err)
	}
	all := map[string]Journal{}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".") {
			continue
		}
		name := path.Join(Journals, e.Name())
		data, err := files.ReadFile(name, store.MaxSize)
		if err == nil {
			all[e.Name()], err = store.Decode[Journal](data, journalVersion)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return all, nil
}

// Record replaces a service's journal.
func (v *VM) Record(service string, j Journal) error {
	files, err := v.conn.Files()
	if err == nil {
		err = files.MkdirPrivate(resource.HostDir)
	}
	if err != nil {
		return err
	}
	j.FormatVersion = journalVersion
	upload := func(draft string) error { return files.Upload(draft, bytes.NewReader(store.Encode(j))) }
	return files.Install(path.Join(Journals, service), remote.Attributes{Mode: 0o600}, upload)
}

// Forget removes a service's journal.
func (v *VM) Forget(service string) error {
	files, err := v.conn.Files()
	if err == nil {
		err = files.Remove(path.Join(Journals, service))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
