package ledger

import (
	"context"
	"errors"
	"io/fs"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"yourplatform.com/orca/internal/store"
)

// A bucket holds the one object of a lock, in memory.
type bucket struct {
	mu      sync.Mutex
	data    []byte
	version int
	written time.Time
}

// A link is one client's way to the bucket.
type link struct {
	store.Store
	*bucket
	cut, deaf bool // nothing gets through; the answer to one write does not
}

func (*link) Check(context.Context) error { return nil }
func (*link) String() string              { return "memory" }

func (l *link) set(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *link) Get(context.Context, string) (store.Object, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.data == nil {
		return store.Object{}, fs.ErrNotExist
	}
	return store.Object{Data: l.data, Version: strconv.Itoa(l.version), Age: time.Since(l.written)}, nil
}

func (l *link) Put(_ context.Context, _ string, data []byte, ifVersion string) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return "", errors.New("no route")
	} else if version, _ := strconv.Atoi(ifVersion); version != l.version {
		return "", store.ErrConflict
	}
	l.data, l.version, l.written = data, l.version+1, time.Now()
	if l.deaf {
		l.deaf = false
		return "", errors.New("no answer")
	}
	return strconv.Itoa(l.version), nil
}

func TestLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := new(bucket)
		first, second := &link{bucket: shared}, &link{bucket: shared}
		lock := func(l *link, who string, patience time.Duration) (context.Context, func() error, error) {
			return Open(l, "c").Lock(t.Context(), Actor{Who: who}, patience, func(*HeldError) {})
		}
		held, release, err := lock(first, "first", 0)
		if err != nil {
			t.Fatal(err)
		}

		// It lasts as long as it is renewed, even if an answer goes missing.
		first.set(func() { first.deaf = true })
		_, _, err = lock(second, "second", time.Hour)
		if e, ok := errors.AsType[*HeldError](err); !ok || e.Holder.Who != "first" || held.Err() != nil {
			t.Fatalf("the second got %v, and the first %v", err, context.Cause(held))
		}

		// A holder that is cut off has stopped before another takes over, within a minute.
		first.set(func() { first.cut = true })
		taken, releaseSecond, err := lock(second, "second", time.Minute)
		if err != nil || !errors.Is(context.Cause(held), ErrLost) {
			t.Fatalf("the second got %v, and the first %v", err, context.Cause(held))
		}

		// When it comes back, it does not free the other's lock.
		first.set(func() { first.cut = false })
		if err := release(); err != nil {
			t.Fatal(err)
		}
		if _, _, err := lock(first, "third", time.Minute); err == nil || taken.Err() != nil {
			t.Fatalf("a third got %v, and the second %v", err, context.Cause(taken))
		}
		if err := releaseSecond(); err != nil {
			t.Fatal(err)
		}
		_, release, err = lock(first, "third", 0)
		if err != nil {
			t.Fatal(err)
		}
		if err := release(); err != nil {
			t.Fatal(err)
		}
	})
}
