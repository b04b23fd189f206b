package tree

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"yourplatform.com/orca/internal/diag"
)

// MaxDepth is how deeply tables and lists may nest.
const MaxDepth = 64

// origin is how a table or list came to be, which decides whether TOML lets a
// later line add to it.
type origin uint8

const (
	byValue  origin = iota // written out after "=", and complete
	byHeader               // [a] or [[a]]
	byPrefix               // the a of [a.b], which [a] may still open
	byDots                 // the a of a.b = 1
)

// Parse reads a TOML document. It returns nil, having reported why, if the
// text cannot be read to its end.
//
// go-toml's decoder forgets positions and how a number was spelled, and stops
// at the first problem, so this builds on its syntax tree instead.
func Parse(file string, text []byte, problems *diag.List) *Node {
	p := parser{file: file, text: text, problems: problems, at: diag.Start(file)}
	p.toml.Reset(text)
	root := newTable(p.at, byHeader)
	table, depth := root, 0
	for !p.tooDeep && p.toml.NextExpression() {
		if e := p.toml.Expression(); e.Kind == unstable.KeyValue {
			p.keyValue(table, e, depth, table != root)
		} else {
			table, depth = p.header(root, e)
		}
	}
	if syntax, ok := errors.AsType[*unstable.ParserError](p.toml.Error()); ok {
		p.syntaxError(syntax)
		return nil
	}
	if p.tooDeep {
		return nil
	}
	return root
}

type parser struct {
	file     string
	text     []byte
	toml     unstable.Parser
	problems *diag.List
	tooDeep  bool

	// The position last asked for. Counting on from it keeps a long file linear.
	offset int
	at     diag.Pos
}

func newTable(at diag.Pos, made origin) *Node {
	return &Node{Kind: Table, Pos: at, Fields: map[string]*Node{}, made: made}
}

func (p *parser) pos(offset int) diag.Pos {
	if offset < p.offset {
		p.offset, p.at = 0, diag.Start(p.file)
	}
	p.at, p.offset = p.at.After(p.text[p.offset:offset]), offset
	return p.at
}

func (p *parser) syntaxError(err *unstable.ParserError) {
	offset := len(p.text)
	if len(err.Highlight) > 0 {
		offset = int(p.toml.Range(err.Highlight).Offset)
	}
	line := p.text[bytes.LastIndexByte(p.text[:offset], '\n')+1:]
	line, _, _ = bytes.Cut(line, []byte("\n"))
	at, hint := p.pos(offset), `Each line is a [header] or key = value, and text goes in "double quotes".`
	switch {
	case strings.Contains(err.Message, "nested more than"):
		p.checkDepth(at, MaxDepth+1)
		return
	case bytes.HasPrefix(line, []byte("<<<<<<<")):
		hint = "Finish the git merge: this file still has conflict markers."
	case bytes.ContainsAny(line, "“”‘’"):
		hint = `Replace the typographic quotes with straight ones (").`
	case bytes.ContainsRune(line, '\u00a0'):
		hint = "Replace the no-break space on this line with an ordinary one."
	case strings.Contains(err.Message, "escape"):
		hint = `Double each backslash, or put the text in 'single quotes'.`
	}
	message := err.Message
	if r, size := utf8.DecodeRune(p.text[offset:]); size > 1 { // go-toml would name its first byte
		message = fmt.Sprintf("unexpected character %q", r)
	}
	p.problems.Errorf(at, "invalid TOML: %s", message).Fix("%s", hint)
}

func (p *parser) checkDepth(at diag.Pos, depth int) bool {
	if depth > MaxDepth && !p.tooDeep {
		p.tooDeep = true
		p.problems.Errorf(at, "nested more than %d levels deep", MaxDepth).Fix("No key lies that deep. Check the brackets.")
	}
	return !p.tooDeep
}

// clash reports a second definition. It returns a table that belongs nowhere,
// so that parsing goes on.
func (p *parser) clash(at diag.Pos, key string, first *Node) *Node {
	p.problems.Errorf(at, "%q is defined twice", key).Fix("It is first defined on line %d. Keep one of the two.", first.Pos.Line)
	return newTable(at, byHeader)
}

// header returns the table that [a.b] or [[a.b]] opens, and its depth.
func (p *parser) header(table *Node, e *unstable.Node) (*Node, int) {
	depth := 0
	for keys := e.Key(); keys.Next(); {
		key, at := string(keys.Node().Data), p.pos(int(keys.Node().Raw.Offset))
		depth++
		fits := p.checkDepth(at, depth)
		if !fits {
			break
		}
		next, appends := table.Fields[key], keys.IsLast() && e.Kind == unstable.ArrayTable
		if next == nil {
			next = newTable(at, byPrefix)
			if appends {
				next = &Node{Kind: List, Pos: at, made: byHeader}
			}
			table.Fields[key] = next
		}
		switch tables := next.Kind == List && next.made == byHeader; {
		case appends && tables:
			table = newTable(at, byHeader)
			next.Items = append(next.Items, table)
		case appends || next.made == byValue || keys.IsLast() && next.made != byPrefix:
			table = p.clash(at, key, next)
		case tables:
			table = next.Items[len(next.Items)-1]
		case keys.IsLast():
			table, next.made, next.Pos = next, byHeader, at
		default:
			table = next
		}
	}
	return table, depth
}

func (p *parser) keyValue(table *Node, e *unstable.Node, depth int, underHeader bool) {
	for keys := e.Key(); keys.Next(); underHeader = false {
		raw := keys.Node().Raw
		key, at := string(keys.Node().Data), p.pos(int(raw.Offset))
		depth++
		fits := p.checkDepth(at, depth)
		if !fits {
			return
		}
		next := table.Fields[key]
		switch {
		case next != nil && (keys.IsLast() || next.made != byDots):
			p.clash(at, key, next)
			return
		case keys.IsLast():
			next = p.value(e.Value(), at, depth)
			next.loose = underHeader && int(raw.Length) == len(key)
		case next == nil:
			next = newTable(at, byDots)
		}
		table.Fields[key], table = next, next
	}
}

func (p *parser) value(v *unstable.Node, at diag.Pos, depth int) *Node {
	n := &Node{Kind: Date, Pos: at}
	switch v.Kind {
	case unstable.InlineTable:
		n = newTable(at, byValue)
		for it := v.Children(); it.Next() && !p.tooDeep; {
			p.keyValue(n, it.Node(), depth, false)
		}
		return n
	case unstable.Array:
		n.Kind = List
		for it := v.Children(); it.Next() && p.checkDepth(at, depth+1); {
			if raw := it.Node().Raw; raw.Length > 0 {
				at = p.pos(int(raw.Offset))
			}
			n.Items = append(n.Items, p.value(it.Node(), at, depth+1))
		}
		return n
	case unstable.String:
		n.Kind = String
	case unstable.Integer:
		n.Kind = Integer
	case unstable.Float:
		n.Kind = Float
	case unstable.Bool:
		n.Kind = Bool
	}
	n.Text = string(v.Data)
	if strings.Contains(n.Text, "\x00") {
		p.problems.Errorf(at, "the text holds a NUL character").Fix(`Remove the \u0000: no variable, argument or name can carry it.`)
		n.Text = ""
	}
	return n
}

// parseKey splits a dotted TOML key.
func parseKey(key string) (path []string, ok bool) {
	var p unstable.Parser
	p.Reset([]byte("[" + key + "]"))
	parsed := p.NextExpression()
	if !parsed || p.Expression().Kind != unstable.Table {
		return nil, false
	}
	for keys := p.Expression().Key(); keys.Next(); {
		path = append(path, string(keys.Node().Data))
	}
	return path, !p.NextExpression() && p.Error() == nil
}
