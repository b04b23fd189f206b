package secret

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joho/godotenv"
)

// godotenv (v1.5.1) damages passwords without a word: it reads pa$SWORD as "pa"
// and a variable, drops the backslash of "a\tb", and misreads a quoted value
// that ends in \" or \\. So it never sees those characters: shield swaps them
// for stand-ins that start with NUL, and unshield swaps them back. A backslash
// that starts one of our escapes stays in front of the stand-in, for godotenv
// to drop between double quotes and keep elsewhere.
var (
	shield = strings.NewReplacer(
		`\\`, "\\\x00b", `\"`, "\\\x00q", `\$`, "\\\x00d", `\n`, `\n`, `\r`, `\r`,
		`\`, "\x00b", `$`, "\x00d", "\x00", "\x000")
	unshield = strings.NewReplacer("\x00b", `\`, "\x00q", `"`, "\x00d", `$`, "\x000", "\x00")
	escape   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\n", `\n`, "\r", `\r`)

	dotenvName = regexp.MustCompile(`^[A-Za-z0-9_.]+$`)
	// godotenv makes a comment part of an unquoted value if the value is empty
	// or the comment has a second #.
	unclearComment = regexp.MustCompile(`^[^=:#]*[=:](\s+#|\s*[^"'\s].*\s#.*\s#)`)
)

// The faults of a dotenv file. None quotes it, as godotenv's errors do.
var (
	errNotUTF8  = errors.New("this is not UTF-8 text\nSave the file as UTF-8, and write a binary secret in base64")
	errUnclosed = errors.New("the quote that opens this value is never closed\nClose it; between double quotes, write a backslash as \\\\")
	errComment  = errors.New("it is unclear where the value ends and the comment starts\nPut the value in quotes")
	errSyntax   = errors.New("expected one NAME=value\n" +
		"A name has letters, digits, _ and dots. " +
		"Put a value in quotes if it has several lines, and nothing but a comment after them")
)

// ParseDotenv reads lines of NAME=value. File names the data in errors, which
// give a line and never quote the data.
//
// A value is bare (up to a # that follows a space), in single quotes (taken as
// it is), or in double quotes (where \n, \r, \", \$ and \\ are escapes, and any
// other backslash is itself). Quoted values may span lines. A $ is always a
// dollar sign: there are no variables. A name may be set only once.
func ParseDotenv(file string, data []byte) (Values, error) {
	values, setOn := Values{}, map[string]int{}
	// godotenv knows no line numbers, so it gets one statement at a time.
	statement, start := "", 0
	for i, line := range strings.Split(strings.TrimPrefix(string(data), "\ufeff"), "\n") {
		if statement == "" {
			start = i + 1
		}
		statement += line + "\n"
		name, value, err := parseStatement(statement)
		switch {
		case errors.Is(err, errUnclosed):
			continue
		case err != nil:
			return nil, fmt.Errorf("%s:%d: %w", file, start, err)
		case setOn[name] != 0:
			return nil, fmt.Errorf("%s:%d: this name is already set on line %d\nRemove one of the two", file, start, setOn[name])
		case name != "":
			values[name], setOn[name] = value, start
		}
		statement = ""
	}
	if statement != "" {
		return nil, fmt.Errorf("%s:%d: %w", file, start, errUnclosed)
	}
	return values, nil
}

// parseStatement returns no name for a blank line or a comment.
func parseStatement(statement string) (name string, value Value, err error) {
	if !utf8.ValidString(statement) {
		return "", Value{}, errNotUTF8
	}
	if unclearComment.MatchString(statement) {
		return "", Value{}, errComment
	}
	parsed, err := godotenv.Unmarshal(shield.Replace(statement))
	if err != nil && strings.HasPrefix(err.Error(), "unterminated quoted value") {
		return "", Value{}, errUnclosed
	}
	if err != nil || len(parsed) > 1 {
		return "", Value{}, errSyntax
	}
	for key, text := range parsed {
		if !dotenvName.MatchString(key) {
			return "", Value{}, errSyntax
		}
		name, value = key, New(unshield.Replace(text))
	}
	return name, value, nil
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
			return nil, fmt.Errorf("%q cannot be a name in a dotenv file\nUse only letters, digits, _ and dots", name)
		}
		if !utf8.ValidString(text) {
			return nil, fmt.Errorf("the value of %s is not UTF-8 text\nStore it in base64", name)
		}
		out = fmt.Appendf(out, "%s=\"%s\"\n", name, escape.Replace(text))
	}
	return out, nil
}
