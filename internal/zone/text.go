package zone

// PowerDNS stores text as it was spelled, so "\065" and "A" serve the same
// byte and read back differently. We decode all text and spell it anew.

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"yourplatform.com/orca/internal/resource"
)

const (
	maxString = 255
	// maxSetSize bounds the data of one record set, so that the answer fits a
	// DNS message of 65,535 bytes. PowerDNS 4.7 stores more, and cannot serve it.
	maxSetSize = 64000
)

// txt spells the strings of a TXT record. A long string is cut where PowerDNS
// cuts it when serving; one with a hole stays whole, as its length is unknown.
func txt(words []word) (string, *fault) {
	var out []string
	for _, w := range words {
		rest, spelled := unquote(w.text), ""
		for _, hole := range resource.Text(rest).Holes() {
			before, after, _ := strings.Cut(rest, string(hole.Text()))
			data, f := decode(w, before)
			if f != nil {
				return "", f
			}
			rest, spelled = after, spelled+encode(data)+string(hole.Text())
		}
		data, f := decode(w, rest)
		if f != nil {
			return "", f
		}
		if spelled != "" || len(data) == 0 {
			out = append(out, `"`+spelled+encode(data)+`"`)
			continue
		}
		for part := range slices.Chunk(data, maxString) {
			out = append(out, `"`+encode(part)+`"`)
		}
	}
	return strings.Join(out, " "), nil
}

// quoted spells a field that is a single string.
func (scope) quoted(w word) (string, *fault) {
	data, f := decode(w, unquote(w.text))
	if len(data) > maxString {
		f = w.faultf("this text has %d bytes", len(data)).fix("Shorten it to %d.", maxString)
	}
	return `"` + encode(data) + `"`, f
}

func unquote(s string) string {
	if len(s) >= 2 && s[0] == '"' {
		return s[1 : len(s)-1]
	}
	return s
}

// decode returns the bytes that s, a part of w, stands for.
func decode(w word, s string) ([]byte, *fault) {
	data := make([]byte, 0, len(s))
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			return nil, w.faultf("there is a quote in the middle of this text").fix(`Put the whole text in quotes, and write \" within it.`)
		case c != '\\':
			data = append(data, c)
		case i+1 < len(s) && (s[i+1] < '0' || s[i+1] > '9'):
			i++
			data = append(data, s[i])
		default:
			digits := s[i+1 : min(i+4, len(s))]
			n, err := strconv.ParseUint(digits, 10, 8)
			if err != nil || len(digits) < 3 {
				return nil, w.faultf("this text has a bad escape").fix(`Write \\ for a backslash, or \000 to \255 for a byte.`)
			}
			i += len(digits)
			data = append(data, byte(n))
		}
	}
	return data, nil
}

// encode leaves printable UTF-8 as it is: people can read it, and PowerDNS
// 5.1.3 refuses escapes above \127.
func encode(data []byte) string {
	var b strings.Builder
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case r != utf8.RuneError && unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			for _, c := range data[:size] {
				fmt.Fprintf(&b, `\%03d`, c)
			}
		}
		data = data[size:]
	}
	return b.String()
}

// size returns an upper bound on the bytes that a record adds to an answer.
func size(record resource.Text) int {
	const header = 12
	filled := record.Fill(func(resource.Hole) string { return "255.255.255.255" })
	data, f := decode(word{}, strings.ReplaceAll(string(filled), `"`, "'"))
	if f != nil {
		return header + len(filled)
	}
	return header + len(data)
}
