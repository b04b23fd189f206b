// Package report prints problems, plans and progress. Results go to stdout and
// all else to stderr; which is which is for the caller to say.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"yourplatform.com/orca/internal/resource"
)

// A Printer writes to one stream.
type Printer struct {
	W     io.Writer
	Color bool
	// Width is that of the terminal, or 0 for a log, where nothing is wrapped or redrawn.
	Width int
}

// Printf writes to the stream. If that is closed there is nobody left to tell.
func (p Printer) Printf(format string, args ...any) { _, _ = fmt.Fprintf(p.W, format, args...) }

type style string

const (
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

func (p Printer) paint(s style, text string) string {
	if !p.Color || text == "" {
		return text
	}
	return "\x1b[" + string(s) + "m" + text + "\x1b[0m"
}

// paragraph prints text after a lead of the given width. Further lines of it,
// and on a terminal those that wrap, are indented.
func (p Printer) paragraph(lead string, leadWidth, indent int, text string) {
	var out strings.Builder
	out.WriteString(lead)
	column := leadWidth
	newline := func() {
		out.WriteString("\n" + strings.Repeat(" ", indent))
		column = indent
	}
	for i, line := range strings.Split(harmless(strings.TrimRight(text, "\n")), "\n") {
		if i > 0 {
			newline()
		}
		for j, word := range strings.Split(line, " ") {
			width := len([]rune(word))
			if p.Width > 0 && column > indent && column+1+width > p.Width {
				newline()
			} else if j > 0 {
				out.WriteByte(' ')
				column++
			}
			out.WriteString(word)
			column += width
		}
	}
	p.Printf("%s\n", out.String())
}

// harmless keeps text from a file or a server from steering the terminal.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// value returns a value on one line, in quotes if it would be unclear without.
func value(text string) string {
	if text == "" || text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// Error prints an error. Its first line says what is wrong, and any others the way forward.
func (p Printer) Error(text string) { p.paragraph(p.paint(red, "error:")+" ", 7, 2, text) }

// Warning prints something that does not stop the run.
func (p Printer) Warning(text string) { p.paragraph(p.paint(yellow, "warning:")+" ", 9, 2, text) }

// JSON prints a document.
func JSON[T any](p Printer, document T) error {
	enc := json.NewEncoder(p.W)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	return enc.Encode(document)
}

// Count returns "1 error" or "2 errors".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// Addresses joins addresses with commas.
func Addresses(addresses []resource.Address) string {
	texts := make([]string, len(addresses))
	for i, a := range addresses {
		texts[i] = string(a)
	}
	return strings.Join(texts, ", ")
}

func joinAddresses(addresses []resource.Address) string {
	names := make([]string, len(addresses))
	for i, a := range addresses {
		names[i] = a.Name()
	}
	return strings.Join(names, ", ")
}
