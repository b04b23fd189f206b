package report

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// steers reports whether a terminal would act on the character, or reorder what follows it.
func steers(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || r > unicode.MaxLatin1 && unicode.Is(unicode.Bidi_Control, r)
}

// harmless keeps text from a file or a server from steering the terminal.
func harmless(text string) string {
	return strings.Map(func(r rune) rune {
		if steers(r) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(text, "\r\n", "\n"))
}

var (
	// A runner obeys "::name::" after any indent, and "##[name]" anywhere. "::1 localhost" is no command.
	runnerLine    = regexp.MustCompile(`(?m)^([\t\p{Z}]*)(::[A-Za-z][\w-]*(?: .*)?::)`)
	runnerMark    = strings.NewReplacer("##[", `##\[`, "##vso[", `##vso\[`)
	runnerMarkEsc = strings.NewReplacer("##[", `##\u005b`, "##vso[", `##vso\u005b`)
	ourPaint      = regexp.MustCompile("\x1b\\[(?:" + string("0|"+bold+"|"+faint+"|"+red+"|"+green+"|"+yellow+"|"+cyan) + ")m")
	anyPaint      = regexp.MustCompile("\x1b\\[[0-9;:]*m")
)

// inert is harmless for text that has been painted, and also takes the effect from a CI runner's commands.
func (p Printer) inert(text string) string {
	if strings.Contains(text, "::") {
		text = runnerLine.ReplaceAllString(text, `$1\$2`)
	}
	if strings.Contains(text, "##") {
		text = runnerMark.Replace(text)
	}
	if !p.Color {
		return harmless(text)
	}
	var out strings.Builder
	end := 0
	for _, at := range ourPaint.FindAllStringIndex(text, -1) {
		out.WriteString(harmless(text[end:at[0]]) + text[at[0]:at[1]])
		end = at[1]
	}
	return out.String() + harmless(text[end:])
}

// inertJSON spells as escapes what encoding/json leaves able to steer. The document means the same.
func inertJSON(text string) string {
	var out strings.Builder
	for _, r := range runnerMarkEsc.Replace(text) {
		if steers(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Unpainted returns a line of a log without its colours.
func Unpainted(line string) string { return anyPaint.ReplaceAllString(line, "") }

// Brief cuts each line that is too long to read. Redact first: a secret that is cut is no longer found.
func Brief(text string) string {
	const longest = 4000
	lines := strings.Split(text, "\n")
	for i := range lines {
		lines[i] = cutAt(longest, lines[i])
	}
	return strings.Join(lines, "\n")
}

func cutAt(length int, text string) string {
	if short := fmt.Sprintf("%.*s", length, text); short != text {
		return short + " [cut]"
	}
	return text
}
