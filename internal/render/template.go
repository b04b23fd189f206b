package render

import (
	"fmt"
	"regexp"
	"strings"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// A syntax follows a template far enough to know where a reference lands, so
// that its value stays text there.
type syntax interface {
	// read moves over the template's own text.
	read(text string)
	inComment() bool
	// quote returns the value as it has to be written at this point.
	quote(value resource.Text) (resource.Text, *refusal)
}

// expandTemplate resolves the references in a file, outside its comments. Each
// line of the result comes from the same line of the file. Lines with a
// reference that failed are returned too.
func (r *renderer) expandTemplate(file string, from diag.Pos, lang syntax, in scope) (_ resource.Text, failed map[int]bool, ok bool) {
	if r.tooLarge() {
		return "", nil, false
	}
	var unreadable diag.List
	text, ok := r.tree.ReadText(file, from, &unreadable)
	r.adopt(unreadable)
	if !ok {
		return "", nil, false
	}
	var out strings.Builder
	at, failed := diag.Start(file), map[int]bool{}
	for p := range scan(string(text)) {
		switch {
		case lang.inComment() && p.literal == "":
			out.WriteString(p.raw)
		case p.literal != "":
			lang.read(p.literal)
			out.WriteString(p.literal)
		default:
			value, ok := r.valueOf(p, at, in)
			quoted, no := lang.quote(value)
			if ok && no != nil {
				r.refuse(at, p.raw, no)
			}
			failed[at.Line] = failed[at.Line] || !ok || no != nil
			out.WriteString(string(quoted))
		}
		at = at.After([]byte(p.raw))
		if out.Len() > 4*tree.MaxFileSize {
			r.errorf(at, "the template grows past %d MiB", 4*tree.MaxFileSize>>20).Fix("Check the variables that it refers to.")
			return "", nil, false
		}
	}
	fits := r.spend(from, out.Len(), 1)
	return resource.Text(out.String()), failed, fits
}

// zoneSyntax is that of an RFC 1035 zone file.
type zoneSyntax struct{ quoted, comment, escaped bool }

func (z *zoneSyntax) inComment() bool { return z.comment }

func (z *zoneSyntax) read(text string) {
	for _, c := range []byte(text) {
		switch {
		case c == '\n':
			*z = zoneSyntax{}
		case z.comment || z.escaped:
			z.escaped = false
		case c == '\\':
			z.escaped = true
		case c == '"':
			z.quoted = !z.quoted
		case c == ';':
			z.comment = !z.quoted
		}
	}
}

func (z *zoneSyntax) quote(value resource.Text) (resource.Text, *refusal) {
	if value.HasHoles() {
		return value, nil
	}
	var out strings.Builder
	for _, c := range []byte(value) {
		if c < ' ' || c == '"' || c == '\\' || !z.quoted && strings.IndexByte(" ;()$", c) >= 0 {
			fmt.Fprintf(&out, `\%03d`, c)
		} else {
			out.WriteByte(c)
		}
	}
	return resource.Text(out.String()), nil
}

// tomlSyntax is that of TOML.
type tomlSyntax struct {
	closer  string // what ends the string or comment that is open
	escaped bool
}

func (t *tomlSyntax) inComment() bool { return t.closer == "\n" }

func (t *tomlSyntax) read(text string) {
	for text != "" {
		n := 1
		switch {
		case t.escaped:
			t.escaped = false
		case t.closer != "" && strings.HasPrefix(text, t.closer):
			n, t.closer = len(t.closer), ""
		case t.closer != "":
			t.escaped = text[0] == '\\' && t.closer[0] == '"'
		case text[0] == '#':
			t.closer = "\n"
		case strings.HasPrefix(text, `"""`) || strings.HasPrefix(text, `'''`):
			n, t.closer = 3, text[:3]
		case text[0] == '"' || text[0] == '\'':
			t.closer = text[:1]
		}
		text = text[n:]
	}
}

var bareTOML = regexp.MustCompile(`^[\w.+-]+$`)

func (t *tomlSyntax) quote(value resource.Text) (resource.Text, *refusal) {
	switch {
	case strings.HasPrefix(t.closer, `"`) && value.HasHoles():
		return value, nil
	case strings.HasPrefix(t.closer, `"`):
		return resource.Text(fill.EscapeTOML(string(value))), nil
	case t.closer == "" && bareTOML.MatchString(string(value)),
		t.closer != "" && !strings.ContainsFunc(string(value), func(c rune) bool { return c < ' ' || c == '\'' }):
		return value, nil
	}
	return "", &refusal{"would not stay text here", "Put it in double quotes."}
}
