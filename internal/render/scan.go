package render

import (
	"iter"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// A piece is a stretch of a string: literal text, a reference, or a fault.
type piece struct {
	raw string // as written

	literal string
	ref     string // what stands between the brackets, such as "var.domain"
	fault   string
	hint    string
}

const escapeHint = "For the text itself, write $${."

// scan cuts text into pieces. A ${...} that belongs to someone else, such as a
// shell, is literal, though a reference of ours inside it is still found.
func scan(text string) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		lastClose := strings.LastIndexByte(text, '}')
		for offset := 0; offset < len(text); {
			p := firstPiece(text[offset:], offset < lastClose)
			offset += len(p.raw)
			if !yield(p) {
				return
			}
		}
	}
}

// maxReference bounds the search for a reference's end.
const maxReference = 300

func firstPiece(s string, closes bool) piece {
	literal := func(n int) piece { return piece{raw: s[:n], literal: s[:n]} }
	var closer string
	switch i := strings.IndexByte(s, '$'); {
	case i < 0:
		return literal(len(s))
	case i > 0:
		return literal(i)
	case strings.HasPrefix(s, "$${"):
		return piece{raw: "$${", literal: "${"}
	case strings.HasPrefix(s, "${"):
		closer = "}"
	case strings.HasPrefix(s, "$<"):
		closer = ">"
	default:
		return literal(1)
	}

	line, _, _ := strings.Cut(s[2:min(len(s), maxReference)], "\n")
	inside, _, closed := strings.Cut(line, closer)
	closed = closed && !strings.Contains(inside, "$")
	namespace, name, exact := namespaceOf(inside)
	switch {
	case namespace == "" && (closer == ">" || closes):
		return literal(2)
	case !closed:
		return piece{raw: s[:2], fault: "a reference is not closed", hint: "End it with " + closer + ". " + escapeHint}
	case !exact:
		raw := s[:len(inside)+3]
		return piece{raw: raw, fault: raw + " is not a reference", hint: "Did you mean ${" + namespace + "." + name + "}? " + escapeHint}
	}
	return piece{raw: s[:len(inside)+3], ref: inside}
}

// namespaceOf returns the namespace that the inside of a ${...} is in or was
// meant to be in, and the name after it. It returns "" for a foreign one.
func namespaceOf(inside string) (namespace, name string, exact bool) {
	trimmed := strings.Trim(inside, "{ \t")
	i := strings.IndexAny(trimmed, ".:/")
	if i < 0 {
		return "", "", false
	}
	word, name := strings.ToLower(trimmed[:i]), trimmed[i+1:]
	dotted := trimmed[i] == '.'
	// A shell has ${VAR:-default}, ${VAR:0:2} and ${VAR/old/new}.
	if !dotted && (name == "" || !isLetter(name[0]) || trimmed[i] == '/' && !strings.HasPrefix(trimmed, "secret")) {
		return "", "", false
	}
	for _, namespace := range []string{"secrets", "var", "env", "vm", "service"} {
		singular := strings.TrimSuffix(namespace, "s")
		typo := dotted && len(namespace) > 3 && levenshtein.Distance(word, namespace, nil) <= 2
		if typo || slices.Contains([]string{singular, singular + "s"}, word) {
			return namespace, name, inside == namespace+"."+name
		}
	}
	return "", "", false
}

func isLetter(c byte) bool { return c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z' }
