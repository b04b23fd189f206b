// Package store keeps files in a folder or a bucket, with conditional writes.
// The ledger and the registry of releases are built on it.
package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"
)

// A Store holds objects under slash-separated keys. A reader sees an object
// whole or not at all.
type Store interface {
	// Get fails with fs.ErrNotExist if there is no such object.
	Get(ctx context.Context, key string) (Object, error)
	// Put writes the object if it still has the version or, for Absent, if there
	// is none. Otherwise it fails with ErrConflict. It returns the new version.
	Put(ctx context.Context, key string, data []byte, ifVersion string) (string, error)
	// List returns the sorted keys below a folder, at any depth.
	List(ctx context.Context, folder string) ([]string, error)
	// Check makes sure that conditional writes work. It may write.
	Check(ctx context.Context) error
	// String says where the store is.
	String() string
}

// An Object is a stored file.
type Object struct {
	Data    []byte
	Version string
	// Age is the time since it was written, by the store's clock.
	Age time.Duration
}

// Absent is the version of an object that does not exist.
const Absent = ""

// ErrConflict is a write whose condition does not hold.
var ErrConflict = errors.New("someone else has written it")

// MaxSize is the size of the largest object that is read.
const MaxSize = 64 << 20

// ErrTooLarge is an object beyond MaxSize.
var ErrTooLarge = fmt.Errorf("it is larger than %d MiB", MaxSize>>20)

func readAll(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	return data, err
}

// A Format heads each stored JSON document.
type Format struct {
	FormatVersion int `json:"format_version"`
}

// Encode returns a document as it is stored.
func Encode[T any](document T) []byte {
	data, err := json.MarshalIndent(document, "", "  ")
	if err != nil {
		panic(err) // only a secret refuses, and none may be stored
	}
	return append(data, '\n')
}

// Decode reads a stored document, whose format may be no newer than the one given.
func Decode[T any](data []byte, newest int) (document T, err error) {
	var f Format
	switch err := json.Unmarshal(data, &f); {
	case err != nil || f.FormatVersion < 1:
		return document, ErrDamaged
	case f.FormatVersion > newest:
		return document, fmt.Errorf("it has format %d, which takes a newer orca", f.FormatVersion)
	}
	if err := json.Unmarshal(data, &document); err != nil {
		return document, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return document, nil
}

// ErrDamaged is the error for a file that is not a document of ours.
var ErrDamaged = errors.New("it is damaged, or was not written by orca")

// Read returns a stored document and its version. One that does not exist is
// the zero value, with the version Absent.
func Read[T any](ctx context.Context, s Store, key string, newest int) (document T, version string, err error) {
	o, err := s.Get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return document, Absent, nil
	} else if err == nil {
		document, err = Decode[T](o.Data, newest)
	}
	if err != nil {
		return document, Absent, fmt.Errorf("%s in %s: %w", key, s, err)
	}
	return document, o.Version, nil
}
