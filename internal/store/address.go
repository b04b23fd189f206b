package store

import (
	"net/url"
	"regexp"
	"strings"
)

// AddressHint says how to name the place of a ledger or of releases.
const AddressHint = `Write "s3://bucket/prefix", or the folder's path without ~. Credentials go in AWS_* variables.`

var notAPath = regexp.MustCompile(`^(~|[A-Za-z][A-Za-z0-9+]*:)`)

// IsFolder reports whether the address of a store is a path. A mistyped URL must
// not pass for one: the lock in that folder would be shared with nobody.
func IsFolder(address string) bool { return !notAPath.MatchString(strings.TrimSpace(address)) }

// ParseBucket reads s3://bucket/prefix.
func ParseBucket(address string) (bucket, prefix string, ok bool) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "s3" || u.Host == "" || u.User != nil || strings.ContainsAny(address, "?#") {
		return "", "", false
	}
	return u.Host, strings.Trim(u.Path, "/"), true
}
