package secret

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// shortest is the length in bytes of the shortest text that a Redactor hides.
const shortest = 4

// A Redactor takes secrets out of text that a server wrote, such as an error
// or a container's log. The zero value is ready, and safe for concurrent use.
//
// It finds a secret, and each line of one, as it is, escaped once or twice for
// JSON or by Go's %q, percent-encoded, and anywhere within unwrapped base64.
// It cannot find one that was cut short or otherwise transformed, so redact
// text before shortening it.
//
// A secret or line of under four bytes is left alone. Hiding every "1" or "on"
// would ruin the message, and the gaps would give the secret away.
type Redactor struct {
	mu        sync.RWMutex
	spellings []Value
}

// Add makes Redact hide the values from now on.
func (r *Redactor) Add(values ...Value) {
	var all []string
	for _, v := range values {
		parts := []string{v.Reveal()}
		for line := range strings.Lines(v.Reveal()) {
			parts = append(parts, strings.TrimSpace(line))
		}
		for _, part := range slices.Compact(parts) {
			if len(part) >= shortest {
				all = append(all, spellings(part)...)
			}
		}
	}
	slices.Sort(all)

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range slices.Compact(all) {
		r.spellings = append(r.spellings, New(s))
	}
}

// Redact returns text with Hidden in place of each run of secrets.
func (r *Redactor) Redact(text string) string {
	// Mark first and replace afterwards: replacing one secret would break up
	// another that overlaps it, and leave the rest of that one showing.
	secret := make([]bool, len(text))
	r.mu.RLock()
	for _, spelling := range r.spellings {
		mark(secret, text, spelling.Reveal())
	}
	r.mu.RUnlock()

	var out strings.Builder
	for i := range len(text) {
		if !secret[i] {
			out.WriteByte(text[i])
		} else if i == 0 || !secret[i-1] {
			out.WriteString(Hidden)
		}
	}
	return out.String()
}

// mark sets marks wherever text has s, also where s overlaps itself.
func mark(marks []bool, text, s string) {
	for start, end := 0, 0; ; start++ {
		skip := strings.Index(text[start:], s)
		if skip < 0 {
			return
		}
		start += skip
		for end = max(end, start); end < start+len(s); end++ {
			marks[end] = true
		}
	}
}

var percentEscape = regexp.MustCompile(`%[0-9A-F]{2}`)

// spellings returns the ways in which a server may write s, some of them twice.
func spellings(s string) []string {
	var all []string
	for _, once := range slices.Compact(append(escapings(s), s)) {
		all = append(all, once)
		all = append(all, escapings(once)...)
		all = append(all, inBase64(base64.StdEncoding, once)...)
		all = append(all, inBase64(base64.URLEncoding, once)...)
	}
	for _, encoded := range []string{
		url.QueryEscape(s), url.PathEscape(s), New(s).URLEncoded().Reveal(),
		(&url.URL{Path: s}).EscapedPath(), url.User(s).String(),
	} {
		all = append(all, encoded, percentEscape.ReplaceAllStringFunc(encoded, strings.ToLower))
	}
	return all
}

// escapings returns s as it stands between the quotes of a string that Go's
// encoding/json, Rust's serde_json or Go's %q wrote.
func escapings(s string) []string {
	var serde strings.Builder
	for _, r := range s {
		// serde_json escapes only what JSON requires, and spells that as Go does.
		if r < ' ' || r == '"' || r == '\\' {
			serde.WriteString(jsonEscape(string(r)))
		} else {
			serde.WriteRune(r)
		}
	}
	quoted := strconv.Quote(s)
	return []string{jsonEscape(s), serde.String(), quoted[1 : len(quoted)-1]}
}

func jsonEscape(s string) string {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return string(quoted[1 : len(quoted)-1])
}

// inBase64 returns s encoded by itself, and the characters that s alone decides
// when it starts 0, 1 or 2 bytes into a group of three in a longer body.
func inBase64(encoding *base64.Encoding, s string) []string {
	alone := encoding.EncodeToString([]byte(s))
	all := []string{alone, strings.TrimRight(alone, "=")}
	for offset := range 3 {
		body := encoding.EncodeToString(append(make([]byte, offset), s...))
		first, end := (8*offset+5)/6, 8*(offset+len(s))/6
		all = append(all, body[first:end])
	}
	return all
}
