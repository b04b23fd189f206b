package zone

// The parser of miekg/dns stops at the first error, keeps its position to
// itself and knows nothing of holes. So a file is cut into entries and words
// here, and the library is given one record's content at a time.

import (
	"fmt"
	"iter"
	"strings"

	"yourplatform.com/orca/internal/resource"
)

// A word is a run of text without blanks, or a quoted string with its quotes.
type word struct {
	text   string
	line   int
	offset int // in bytes from the start of the file
}

func (w word) hasHoles() bool { return resource.Text(w.text).HasHoles() }

// A fault is what is wrong with a word.
type fault struct {
	at      word
	summary string
	hint    string
}

func (w word) faultf(format string, args ...any) *fault {
	return &fault{at: w, summary: resource.Text(fmt.Sprintf(format, args...)).String()}
}

func (f *fault) fix(format string, args ...any) *fault {
	f.hint = fmt.Sprintf(format, args...)
	return f
}

func misplacedHole(w word) *fault {
	return w.faultf("%s cannot be used here", w.text).
		fix("A public address can be the content of an A record, part of a TXT record, or an ipv4hint.")
}

// An entry is a directive or a record: one line, or several in parentheses.
type entry struct {
	words    []word
	indented bool // it belongs to the owner before it
	fault    *fault
}

// entries returns the entries of a file. After a faulty one it carries on with the next line.
func entries(src string) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for s := (scanner{src: src, line: 1}); s.more(); {
			e := s.entry()
			blank := len(e.words) == 0 && e.fault == nil
			if !blank && !yield(e) {
				return
			}
		}
	}
}

type scanner struct {
	src    string
	offset int
	line   int
}

func (s *scanner) more() bool { return s.offset < len(s.src) }

func (s *scanner) skipToLineEnd() {
	for s.more() && s.src[s.offset] != '\n' {
		s.offset++
	}
}

func (s *scanner) entry() entry {
	e := entry{indented: s.src[s.offset] == ' ' || s.src[s.offset] == '\t'}
	var open *word
	for s.more() {
		here := word{line: s.line, offset: s.offset}
		switch s.src[s.offset] {
		case '\n':
			s.offset++
			s.line++
			if open == nil {
				return e
			}
		case ' ', '\t', '\r':
			s.offset++
		case ';':
			s.skipToLineEnd()
		case '(':
			if open != nil {
				return s.unclosed(e, *open)
			}
			open = &here
			s.offset++
		case ')':
			if open == nil && e.fault == nil {
				e.fault = here.faultf("this parenthesis closes nothing").fix("Remove it, or put text that holds it in quotes.")
			}
			open = nil
			s.offset++
		default:
			w, closed := s.word()
			if !closed && e.fault == nil {
				e.fault = w.faultf("this quote is not closed").fix(`End the text with " on the same line. A quote within text is \".`)
			}
			e.words = append(e.words, w)
		}
	}
	if open != nil {
		return s.unclosed(e, *open)
	}
	return e
}

// unclosed gives up on an entry, and goes back to the end of the line that opened it.
func (s *scanner) unclosed(e entry, open word) entry {
	if e.fault == nil {
		e.fault = open.faultf("this parenthesis is not closed").fix("Add ) where the record ends.")
	}
	s.offset, s.line = open.offset, open.line
	s.skipToLineEnd()
	return e
}

// word reads a word, and reports whether its quote, if any, was closed.
func (s *scanner) word() (w word, closed bool) {
	w = word{line: s.line, offset: s.offset}
	quoted, escaped := false, false
	for ; s.more() && s.src[s.offset] != '\n'; s.offset++ {
		c := s.src[s.offset]
		if escaped || c == '\\' {
			escaped = !escaped
			continue
		}
		if quoted && c == '"' {
			s.offset++
			quoted = false
			break
		}
		if !quoted && strings.IndexByte(" \t\r;()", c) >= 0 {
			break
		}
		quoted = quoted || c == '"'
	}
	w.text = s.src[w.offset:s.offset]
	return w, !quoted
}
