package restic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/store"
)

const (
	parallelReads = 16
	maxListings   = 8
)

// Snapshots returns those that have a tag service=NAME, newest first.
//
// If some files are damaged it returns the others, with an error that matches ErrDamaged and names those.
// With any other error, such as ErrNoRepository or ErrWrongPassword, it returns none.
func Snapshots(ctx context.Context, s store.Store, password secret.Value) ([]resource.Snapshot, error) {
	r, err := open(ctx, s, password)
	if err != nil {
		return nil, err
	}
	read := map[string]reading{}
	for range maxListings {
		names, err := list(ctx, s, "snapshots")
		if err != nil {
			return nil, err
		}
		// To change a tag, restic writes a new file and removes the old one. So what has vanished may have a successor.
		vanished, err := r.readNew(ctx, names, read)
		if err != nil {
			return nil, err
		} else if !vanished {
			return r.collect(names, read)
		}
	}
	return nil, resource.Hint(fmt.Errorf("the snapshots in %s keep changing while they are read", s), "Try again once restic has finished.")
}

// A reading is what one file has turned out to be.
type reading struct {
	snapshot resource.Snapshot
	damage   error
}

// readNew adds the files that have not been read yet, and reports whether any has vanished. A file never changes.
func (r *repository) readNew(ctx context.Context, names []string, read map[string]reading) (vanished bool, err error) {
	unread := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, done := read[name]
		return done
	})
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for _, name := range unread {
		group.Go(func() error {
			o, err := r.store.Get(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, fs.ErrNotExist):
				vanished = true
			case errors.Is(err, store.ErrTooLarge):
				read[name] = reading{damage: err}
			case err != nil:
				return fmt.Errorf("reading %s in %s: %w", name, r.store, err)
			default:
				snapshot, damage := r.decode(path.Base(name), o.Data)
				read[name] = reading{snapshot, damage}
			}
			return nil
		})
	}
	err = group.Wait()
	return vanished, err
}

func (r *repository) collect(names []string, read map[string]reading) ([]resource.Snapshot, error) {
	var snapshots []resource.Snapshot
	var damaged []error
	for _, name := range names {
		if file := read[name]; file.damage != nil {
			damaged = append(damaged, fmt.Errorf("%w: %s in %s: %w", ErrDamaged, name, r.store, file.damage))
		} else if file.snapshot.Service != "" {
			snapshots = append(snapshots, file.snapshot)
		}
	}
	slices.SortFunc(snapshots, func(a, b resource.Snapshot) int { return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.ID, b.ID)) })
	if damaged != nil {
		return snapshots, resource.Hint(errors.Join(damaged...), "Run `restic check`, and put that file back or remove it.")
	}
	return snapshots, nil
}
