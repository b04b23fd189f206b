// Package bucket simulates restic repositories, and an S3 endpoint from which they can be read.
package bucket

import (
	"bytes"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// pageSize is far below S3's 1000, so that a client which reads only one page is found out.
const pageSize = 20

// A Server is an S3 endpoint with buckets in its paths. Every bucket exists. Only its methods write: over HTTP it is read-only.
type Server struct {
	accessKey string

	mu           sync.Mutex
	objects      map[string]object      // by bucket/key
	repositories map[string]*Repository // by bucket/prefix
}

type object struct {
	data    []byte
	written time.Time
}

func (o object) etag() string { return fmt.Sprintf(`"%.16x"`, sha256.Sum256(o.data)) }

// New returns a server that answers to an access key, or to any if that is empty. It checks no signature.
func New(accessKey string) *Server {
	return &Server{accessKey: accessKey, objects: map[string]object{}, repositories: map[string]*Repository{}}
}

// ServeHTTP answers GetObject, HeadObject, ListObjectsV2 and GetBucketLocation.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, credential, signed := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	accessKey, _, _ := strings.Cut(credential, "/")
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	switch query := r.URL.Query(); {
	case !signed:
		refuse(w, http.StatusForbidden, "AccessDenied", "Access Denied.")
	case s.accessKey != "" && accessKey != s.accessKey:
		refuse(w, http.StatusForbidden, "InvalidAccessKeyId", "The access key does not exist.")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		refuse(w, http.StatusMethodNotAllowed, "MethodNotAllowed", "The simulated bucket is read-only.")
	case key != "":
		s.get(w, r, bucket+"/"+key)
	case query.Has("location"):
		fmt.Fprint(w, "<LocationConstraint/>")
	default:
		s.list(w, bucket, query)
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

func (s *Server) get(w http.ResponseWriter, r *http.Request, name string) {
	o, ok := s.objects[name]
	if !ok {
		refuse(w, http.StatusNotFound, "NoSuchKey", "The specified key does not exist.")
		return
	}
	w.Header().Set("ETag", o.etag())
	http.ServeContent(w, r, "", o.written, bytes.NewReader(o.data))
}

func (s *Server) list(w http.ResponseWriter, bucket string, query url.Values) {
	type entry struct {
		Key, ETag    string
		LastModified time.Time
		Size         int
	}
	var page struct {
		XMLName               xml.Name `xml:"ListBucketResult"`
		IsTruncated           bool
		NextContinuationToken string `xml:",omitempty"`
		Contents              []entry
	}
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		key, inBucket := strings.CutPrefix(name, bucket+"/")
		if !inBucket || !strings.HasPrefix(key, query.Get("prefix")) || key < query.Get("continuation-token") {
			continue
		}
		if len(page.Contents) == pageSize {
			page.IsTruncated, page.NextContinuationToken = true, key
			break
		}
		o := s.objects[name]
		page.Contents = append(page.Contents, entry{key, o.etag(), o.written.UTC(), len(o.data)})
	}
	w.Header().Set("Content-Type", "application/xml")
	_ = xml.NewEncoder(w).Encode(page) // it fails only if the client has gone
}
