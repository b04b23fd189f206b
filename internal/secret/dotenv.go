package secret

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The libraries damage passwords without a word: godotenv (v1.5.1) reads pa$SWORD
// as "pa" and a variable, drops the backslash of "a\tb", and quotes the file in
// its errors. Keeping it from that takes more code than reading the format.

const blanks = " \t\v\f\u0085\u00a0"

var (
	dotenvName = regexp.MustCompile(`^[\w.-]+$`)
	assignment = regexp.MustCompile(`^(?:export[` + blanks + `]+)?([\w.-]+)[` + blanks + `]*[=:]`)
	comment    = regexp.MustCompile(`[` + blanks + `]#`)

	escape   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\n", `\n`, "\r", `\r`)
	unescape = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, `\n`, "\n", `\r`, "\r")
)

// The faults of a dotenv file. None quotes it.
var (
	errNotUTF8  = errors.New("this is not UTF-8 text\nSave the file as UTF-8, and write a binary secret in base64")
	errUnclosed = errors.New("the quote that opens this value is never closed\n" +
		"Close it; between double quotes, write a backslash as \\\\")
	errComment    = errors.New("it is unclear where the value ends and the comment starts\nPut the value in quotes")
	errBackticks  = errors.New("the backticks are quotes to Node, and part of the value to Compose\nPut the value in ' or \" instead")
	errAfterQuote = errors.New("the value goes on after its closing quote\nBetween double quotes, write a quote as \\\"")
	errSyntax     = errors.New("expected one NAME=value\n" +
		"A name has letters, digits, _, - and dots. Put a value in quotes if it has several lines")
)

// ParseDotenv reads lines of NAME=value, which end in LF, CRLF or CR. File names
// the data in errors, which give a line and never quote the data.
//
// A value is bare (up to a # that follows a space), in single quotes (taken as it
// is, but for a \' that cannot be the end), or in double quotes (where \n, \r, \",
// \$ and \\ are escapes, and any other backslash is itself). Quoted values may span
// lines. A $ is always a dollar sign: there are no variables. A name may be set only once.
func ParseDotenv(file string, data []byte) (Values, error) {
	text := strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n") // in any other file, a CR between quotes is data
	}
	values, setOn := Values{}, map[string]int{}
	for line := 1; text != ""; {
		name, value, rest, err := parseStatement(text)
		statement := text[:len(text)-len(rest)]
		switch {
		case !utf8.ValidString(statement):
			return nil, fmt.Errorf("%s:%d: %w", file, line, errNotUTF8)
		case err != nil:
			return nil, fmt.Errorf("%s:%d: %w", file, line, err)
		case setOn[name] != 0:
			return nil, fmt.Errorf("%s:%d: this name is already set on line %d\nRemove one of the two", file, line, setOn[name])
		case name != "":
			values[name], setOn[name] = New(value), line
		}
		text, line = rest, line+max(strings.Count(statement, "\n"), 1)
	}
	return values, nil
}

// parseStatement reads the start of text. It returns no name for a blank line or a comment.
func parseStatement(text string) (name, value, rest string, err error) {
	text = strings.TrimLeft(text, blanks)
	line, rest := cutLine(text)
	if endsLine(text) {
		return "", "", rest, nil
	}
	m := assignment.FindStringSubmatch(line)
	if m == nil {
		return "", "", rest, errSyntax
	}
	written := line[len(m[0]):]
	value = strings.TrimLeft(written, blanks)
	onwards := text[len(line)-len(value):]
	switch {
	case strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'"):
		value, after, err := cutQuoted(onwards)
		if err == nil {
			_, rest = cutLine(after)
		}
		return m[1], value, rest, err
	case strings.HasPrefix(value, "#") && value != written:
		return "", "", rest, errComment
	case strings.HasPrefix(value, "`"):
		if _, after, closed := strings.Cut(onwards[1:], "`"); closed && endsLine(after) {
			return "", "", rest, errBackticks
		}
	}
	if at := comment.FindStringIndex(value); at != nil {
		value = value[:at[0]]
	}
	return m[1], strings.TrimRight(value, blanks), rest, nil
}

func cutLine(text string) (line, rest string) {
	if i := strings.IndexAny(text, "\r\n"); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, ""
}

// endsLine reports whether text has no more than a comment on its first line.
func endsLine(text string) bool {
	text = strings.TrimLeft(text, blanks)
	return text == "" || strings.ContainsAny(text[:1], "#\r\n")
}

// cutQuoted returns the value in the quotes that text starts with, and what follows them.
func cutQuoted(text string) (value, after string, err error) {
	quote := text[0]
	for i := 1; i < len(text); i++ {
		switch {
		case quote == '"' && text[i] == '\\':
			i++
		case text[i] != quote:
		case quote == '"' && endsLine(text[i+1:]):
			return unescape.Replace(text[1:i]), text[i+1:], nil
		case endsLine(text[i+1:]):
			return strings.ReplaceAll(text[1:i], `\'`, "'"), text[i+1:], nil
		case quote == '"' || text[i-1] != '\\':
			return "", "", errAfterQuote
		}
	}
	return "", "", errUnclosed
}

// FormatDotenv writes one line for each value, sorted by name, which
// ParseDotenv reads back exactly. It fails for a name that the format cannot
// hold, and for a value that is not UTF-8.
func FormatDotenv(values Values) ([]byte, error) {
	// Not godotenv.Marshal, which writes 007 as 7.
	var out []byte
	for _, name := range slices.Sorted(maps.Keys(values)) {
		text := values[name].Reveal()
		if !dotenvName.MatchString(name) {
			return nil, fmt.Errorf("%q cannot be a name in a dotenv file\nUse only letters, digits, _, - and dots", name)
		}
		if !utf8.ValidString(text) {
			return nil, fmt.Errorf("the value of %s is not UTF-8 text\nStore it in base64", name)
		}
		out = fmt.Appendf(out, "%s=\"%s\"\n", name, escape.Replace(text))
	}
	return out, nil
}
