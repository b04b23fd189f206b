package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// S3Config says how to reach a bucket. Nothing has a default that leads
// anywhere: there is no well-known endpoint, and no instance role.
type S3Config struct {
	Endpoint, Region, AccessKey string
	SecretKey, SessionToken     secret.Value
	Transport                   http.RoundTripper
}

// S3 is a Store in a bucket.
type S3 struct {
	bucket, prefix string
	connect        func() (*minio.Core, error)
	// bare is set for a server that wants If-Match without quotes, as some
	// versions of Ceph do.
	bare atomic.Bool
}

// NewS3 returns the store at s3://bucket/prefix. What is wrong with the
// configuration is an error of its first use.
func NewS3(address string, cfg S3Config) *S3 {
	bucket, prefix, ok := ParseBucket(address)
	return &S3{bucket: bucket, prefix: prefix, connect: sync.OnceValues(func() (*minio.Core, error) {
		if !ok {
			return nil, resource.Hint(errors.New("its address is neither a bucket nor a folder"), AddressHint)
		}
		endpoint, err := url.Parse(cfg.Endpoint)
		hasEndpoint := err == nil && endpoint.Host != "" && strings.Trim(endpoint.Path, "/") == ""
		hasCredentials := cfg.AccessKey != "" && cfg.SecretKey.Reveal() != ""
		if !hasEndpoint || !hasCredentials {
			return nil, resource.Hint(errors.New("there is no endpoint, or there are no credentials, for S3"),
				"Set AWS_ENDPOINT_URL to https://host, and AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
		}
		return minio.NewCore(endpoint.Host, &minio.Options{
			Creds:  credentials.NewStaticV4(cfg.AccessKey, cfg.SecretKey.Reveal(), cfg.SessionToken.Reveal()),
			Secure: endpoint.Scheme == "https", Region: cmp.Or(cfg.Region, "us-east-1"), Transport: bareMatch{cfg.Transport},
			MaxRetries: 1, // a conditional write that is repeated conflicts with itself
		})
	})}
}

func (s *S3) String() string { return "s3://" + path.Join(s.bucket, s.prefix) }

type bareMatchKey struct{}

// bareMatch adds an If-Match as it is. minio-go always puts quotes around one.
type bareMatch struct{ next http.RoundTripper }

func (t bareMatch) RoundTrip(req *http.Request) (*http.Response, error) {
	if etag, ok := req.Context().Value(bareMatchKey{}).(string); ok {
		req = req.Clone(req.Context())
		req.Header.Set("If-Match", etag)
	}
	return t.next.RoundTrip(req)
}

// Get implements Store.
func (s *S3) Get(ctx context.Context, key string) (Object, error) {
	client, err := s.connect()
	if err != nil {
		return Object{}, err
	}
	body, info, header, err := client.GetObject(ctx, s.bucket, path.Join(s.prefix, key), minio.GetObjectOptions{})
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return Object{}, fs.ErrNotExist
	} else if err != nil {
		return Object{}, err
	}
	defer body.Close()
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	data, err := readAll(body)
	return Object{Data: data, Version: info.ETag, Age: now.Sub(info.LastModified)}, err
}

// Put implements Store.
func (s *S3) Put(ctx context.Context, key string, data []byte, ifVersion string) (string, error) {
	client, err := s.connect()
	if err != nil {
		return "", err
	}
	putCtx, options := ctx, minio.PutObjectOptions{DisableContentSha256: true, SendContentMd5: true}
	switch {
	case ifVersion == Absent:
		options.SetMatchETagExcept("*")
	case s.bare.Load():
		putCtx = context.WithValue(ctx, bareMatchKey{}, ifVersion)
	default:
		options.SetMatchETag(ifVersion)
	}
	info, err := client.Client.PutObject(putCtx, s.bucket, path.Join(s.prefix, key), bytes.NewReader(data), int64(len(data)), options)
	switch refusal := minio.ToErrorResponse(err); {
	case err == nil && info.ETag != "":
		return info.ETag, nil
	case refusal.StatusCode == http.StatusPreconditionFailed, refusal.StatusCode == http.StatusConflict, refusal.Code == minio.NoSuchKey:
		return "", ErrConflict
	}
	// The answer is lost or odd, so look at what has happened.
	switch now, getErr := s.Get(ctx, key); {
	case getErr == nil && bytes.Equal(now.Data, data):
		return now.Version, nil
	case getErr == nil && now.Version != ifVersion:
		return "", ErrConflict
	}
	return "", cmp.Or(err, errors.New("the answer is not that of S3"))
}

// List implements Store.
func (s *S3) List(ctx context.Context, folder string) (keys []string, err error) {
	client, err := s.connect()
	if err != nil {
		return nil, err
	}
	below := minio.ListObjectsOptions{Prefix: path.Join(s.prefix, folder) + "/", Recursive: true}
	for o := range client.ListObjectsIter(ctx, s.bucket, below) {
		if o.Err != nil {
			return nil, o.Err
		}
		keys = append(keys, strings.TrimPrefix(strings.TrimPrefix(o.Key, s.prefix), "/"))
	}
	slices.Sort(keys)
	return keys, ctx.Err()
}

// Check tries each kind of conditional write. A server that lacks them ignores
// the condition and answers 200, which would make every lock a pretence.
func (s *S3) Check(ctx context.Context) error {
	key := ".probe-" + rand.Text()
	version, err := s.Put(ctx, key, []byte("1"), Absent)
	if err != nil {
		return fmt.Errorf("writing to %s: %w", s, err)
	}
	client, _ := s.connect()
	//nolint:errcheck // one that stays does no harm
	defer client.RemoveObject(ctx, s.bucket, path.Join(s.prefix, key), minio.RemoveObjectOptions{})
	newer, err := s.Put(ctx, key, []byte("2"), version)
	if errors.Is(err, ErrConflict) {
		s.bare.Store(true)
		newer, err = s.Put(ctx, key, []byte("2"), version)
	}
	honoured := err == nil && newer != version
	for _, wrong := range []string{Absent, version} {
		if honoured {
			_, err = s.Put(ctx, key, []byte("3"), wrong)
			honoured = errors.Is(err, ErrConflict)
		}
	}
	if err != nil && !errors.Is(err, ErrConflict) {
		return fmt.Errorf("trying a conditional write on %s: %w", s, err)
	} else if !honoured {
		return resource.Hint(fmt.Errorf("%s does not honour conditional writes", s),
			"Without If-Match and If-None-Match, two writers could both win. Use a bucket that has them.")
	}
	return nil
}
