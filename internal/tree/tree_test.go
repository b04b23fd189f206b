package tree

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	"yourplatform.com/orca/internal/diag"
)

// plain returns a node as go-toml's decoder would, for documents whose scalars are all strings.
func plain(n *Node) any {
	switch n.Kind {
	case Table:
		table := map[string]any{}
		for key, value := range n.Fields {
			table[key] = plain(value)
		}
		return table
	case List:
		list := []any{}
		for _, item := range n.Items {
			list = append(list, plain(item))
		}
		return list
	}
	return n.Text
}

// documents are made of few keys, so that they often define one twice.
func documents() *rapid.Generator[string] {
	dotted := func(keys []string) string { return strings.Join(keys, ".") }
	key := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 1, 3), dotted)
	line := rapid.Custom(func(t *rapid.T) string {
		forms := []string{"[%s]", "[[%s]]", `%s = "x"`, `%s = "y"`, `%s = ["x"]`, `%s = {}`, `%s = { a.b = "x" }`, `%s = [{ a = "x" }]`}
		return fmt.Sprintf(rapid.SampledFrom(forms).Draw(t, "form"), key.Draw(t, "key"))
	})
	return rapid.Map(rapid.SliceOfN(line, 0, 5), func(lines []string) string { return strings.Join(lines, "\n") })
}

func TestParseAgreesWithGoTOML(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			text := documents().Draw(t, "document")
			var problems diag.List
			n := Parse("f", []byte(text), &problems)
			want := map[string]any{}
			err := toml.Unmarshal([]byte(text), &want)
			if (err != nil) != problems.HasErrors() {
				t.Fatalf("%s\ngo-toml: %v; we found %d problems", text, err, len(problems))
			}
			if err == nil && !reflect.DeepEqual(plain(n), any(want)) {
				t.Fatalf("%s\ngot %v, want %v", text, plain(n), want)
			}
		}
	})
}

// Every value of the upper layer wins, every other survives unless a scalar or
// list covers it, and neither layer is changed.
func TestMerge(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base := Parse("base", []byte(documents().Draw(t, "base")), new(diag.List))
		over := Parse("over", []byte(documents().Draw(t, "over")), new(diag.List))
		before := fmt.Sprint(plain(base), plain(over))
		var check func(base, over, merged *Node)
		check = func(base, over, merged *Node) {
			switch {
			case base != nil && over != nil && base.Kind == Table && over.Kind == Table:
				for _, key := range []string{"a", "b"} {
					check(base.Get(key), over.Get(key), merged.Get(key))
				}
			case over == nil && merged != base:
				t.Fatalf("a value of the base is lost")
			case over != nil && (!reflect.DeepEqual(plain(merged), plain(over)) || merged.Pos != over.Pos || merged.Over != base):
				t.Fatalf("got %v, want %v", plain(merged), plain(over))
			}
		}
		check(base, over, Merge(base, over))
		if fmt.Sprint(plain(base), plain(over)) != before {
			t.Fatalf("a layer was changed")
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add("name = \"a\"\nport = 0x10\n[env]\nport = 1.10\n[resources.gpu]\ncpu = 1")
	f.Add("a = \"\\")
	f.Fuzz(func(t *testing.T, text string) {
		var problems diag.List
		if n := Parse("f", []byte(text), &problems); n != nil {
			Decode(&Decoder{Problems: &problems}, n, "", new(Service))
			Decode(&Decoder{Problems: &problems}, n, "", new(Overlay))
		}
		for _, p := range problems {
			if p.Line < 1 || p.Line > strings.Count(text, "\n")+1 || p.Column < 1 || p.Hint == "" {
				t.Errorf("%+v", p)
			}
		}
	})
}
