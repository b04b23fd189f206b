package restic

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/restic/crypt"
	"yourplatform.com/orca/internal/store"
)

// decode reads the file of a snapshot. One that is not ours has no Service.
func (r *repository) decode(id string, file []byte) (resource.Snapshot, error) {
	if crypt.ID(file) != id {
		return resource.Snapshot{}, errors.New("its content does not match its name")
	}
	text, err := r.key.Open(file)
	if err != nil {
		return resource.Snapshot{}, err
	}
	return parse(id, text)
}

func parse(id string, text []byte) (resource.Snapshot, error) {
	text, err := decompress(text)
	if err != nil {
		return resource.Snapshot{}, err
	}
	var stored struct {
		Time    time.Time `json:"time"`
		Paths   []string  `json:"paths"`
		Tags    tags      `json:"tags"`
		Summary struct {
			Bytes int64 `json:"total_bytes_processed"`
		} `json:"summary"`
	}
	if err := json.Unmarshal(text, &stored); err != nil {
		return resource.Snapshot{}, err
	}
	return resource.Snapshot{
		ID: id, Time: stored.Time.UTC(), Paths: stored.Paths, Bytes: stored.Summary.Bytes, Reason: stored.Tags.reason(),
		Service: stored.Tags.value("service"), Method: resource.Method(stored.Tags.value("method")), Image: stored.Tags.value("image"),
	}, nil
}

// decompress returns the JSON of a file. From version 2 on, a first byte of 2 says that the rest is zstd.
func decompress(text []byte) ([]byte, error) {
	compressed, ok := bytes.CutPrefix(text, []byte{2})
	if !ok {
		return text, nil
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(store.MaxSize))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(compressed, nil)
}

type tags []string

func (t tags) value(key string) string {
	for _, tag := range t {
		if value, ok := strings.CutPrefix(tag, key+"="); ok {
			return value
		}
	}
	return ""
}

// reason returns, of several, the one that claims the least.
func (t tags) reason() resource.Reason {
	for _, reason := range []resource.Reason{resource.Unfinished, resource.Replaced, resource.Carried, resource.Good} {
		if slices.Contains(t, string(reason)) {
			return reason
		}
	}
	return resource.Unfinished
}
