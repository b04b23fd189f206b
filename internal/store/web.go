package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
)

// Web is a Store that any file server can be, and that can only be read.
type Web struct {
	URL  *url.URL
	HTTP *http.Client
}

var errReadOnly = errors.New("a web server can only be read: name the folder or the bucket that it serves")

func (w Web) String() string { return w.URL.Redacted() }

// Get implements Store.
func (w Web) Get(ctx context.Context, key string) (Object, error) {
	at := *w.URL
	at.Path, at.RawPath = path.Join("/", at.Path, key), ""
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return Object{}, err
	}
	req.Header.Set("Cache-Control", "no-cache")
	resp, err := w.HTTP.Do(req)
	if err != nil {
		return Object{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return Object{}, fs.ErrNotExist
	} else if resp.StatusCode != http.StatusOK {
		return Object{}, fmt.Errorf("the server answers %s", resp.Status)
	}
	data, err := readAll(resp.Body)
	return Object{Data: data, Version: versionOf(data)}, err
}

// Put implements Store.
func (Web) Put(context.Context, string, []byte, string) (string, error) { return "", errReadOnly }

// List implements Store.
func (Web) List(context.Context, string) ([]string, error) { return nil, errReadOnly }

// Check implements Store.
func (Web) Check(context.Context) error { return errReadOnly }
