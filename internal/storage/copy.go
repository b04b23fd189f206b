package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
)

// Sizes returns the bytes that each of a request's places takes on the VM.
func (v *VM) Sizes(ctx context.Context, r Request) ([]int64, error) {
	r.Op = Measure
	lines, err := v.Do(ctx, r)
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(lines))
	for i, line := range lines {
		sizes[i], err = strconv.ParseInt(line, 10, 64)
		if err != nil || len(lines) != len(r.Places) {
			return nil, fmt.Errorf("%s gave %q for the size of the data", v.Name, lines)
		}
	}
	return sizes, nil
}

// reserve is what a file system is to have left.
const reserve = 64 << 20

// CheckRoom returns an error unless the VM can take so many bytes for each of a request's places, beside what it has.
func (v *VM) CheckRoom(ctx context.Context, r Request, sizes []int64) error {
	r = Request{Op: Room, Service: r.Service, Places: r.Places}
	lines, err := v.Do(ctx, r)
	if err != nil {
		return err
	}
	needed := map[int64]int64{} // by file system
	for i, line := range lines {
		var device, free int64
		if _, err := fmt.Sscan(line, &device, &free); err != nil || len(lines) != len(sizes) {
			return fmt.Errorf("%s gave %q for its free space", v.Name, lines)
		}
		if needed[device] += sizes[i]; needed[device]+needed[device]/20+reserve > free {
			problem := fmt.Errorf("%s has no room for %s: that takes %s, and %s is free",
				v.Name, r.Places[i], resource.Memory(needed[device]).Rounded(), resource.Memory(free).Rounded())
			return resource.Hint(problem, "Nothing has been stopped. Grow its volume, or remove what it no longer needs.")
		}
	}
	return nil
}

// CheckRoomFor is CheckRoom for a request's snapshot, which does not say how its size is shared among the places.
func (v *VM) CheckRoomFor(ctx context.Context, r Request) error {
	sizes := make([]int64, len(r.Places))
	sizes[0] = r.Snapshot.Bytes
	return v.CheckRoom(ctx, r, sizes)
}

// Copy makes one VM's data ready on another, or under another name on the same, and checks that it is the same.
// The two requests have as many places. Nothing may write to the source meanwhile.
func Copy(ctx context.Context, from *VM, source Request, to *VM, target Request, sizes []int64, progress func(string)) error {
	var want []string
	var listing errgroup.Group
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	source.Op, target.Op = ListOld, ListNew
	listing.Go(func() (err error) {
		want, err = from.Do(ctx, source)
		return err
	})
	m := &meter{progress: progress}
	for _, size := range sizes {
		m.total += size
	}
	for i := range source.Places {
		send := Request{Op: Send, Service: source.Service, Places: source.Places[i : i+1]}
		receive := Request{Op: Receive, Service: target.Service, Places: target.Places[i : i+1]}
		if err := pass(ctx, from, send, to, receive, m); err != nil {
			return err
		}
	}
	progress("checking the copy")
	got, err := to.Do(ctx, target)
	if err := errors.Join(err, listing.Wait()); err != nil {
		return err
	} else if !slices.Equal(got, want) {
		return resource.Hint(errors.New("the copy differs from the data"), "Something may have written to that meanwhile.")
	}
	return nil
}

// pass has one request's output be another's input. No more of it is held than SSH's window.
func pass(ctx context.Context, from *VM, send Request, to *VM, receive Request, m *meter) error {
	r, w := io.Pipe()
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer w.Close()
		return from.Stream(ctx, send, nil, io.MultiWriter(w, m))
	})
	both.Go(func() error { return to.Stream(ctx, receive, r, nil) })
	// Only once the first error has been kept, or that of a broken pipe could take its place.
	context.AfterFunc(ctx, func() { _ = r.Close() })
	return both.Wait()
}

// A meter reports how much has been written to it, every few seconds.
type meter struct {
	total, done int64
	told        time.Time
	progress    func(string)
}

func (m *meter) Write(p []byte) (int, error) {
	if m.done += int64(len(p)); time.Since(m.told) > 3*time.Second {
		m.told = time.Now()
		m.progress(fmt.Sprintf("copying: %s of %s", resource.Memory(min(m.done, m.total)).Rounded(), resource.Memory(m.total).Rounded()))
	}
	return len(p), nil
}
