package test

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"yourplatform.com/orca/internal/tree"
)

// checkGenerated holds the end of a page, from its "Generated" comment on, to want.
func checkGenerated(t *testing.T, page, want string) {
	t.Helper()
	data, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	before, got, ok := strings.Cut(string(data), "`. -->\n")
	switch {
	case ok && got == want:
	case ok && os.Getenv("UPDATE_DOCS") != "":
		if err := os.WriteFile(page, []byte(before+"`. -->\n"+want), 0o666); err != nil {
			t.Fatal(err)
		}
	default:
		t.Errorf("%s is out of date: run `UPDATE_DOCS=1 go test ./test -run %s`", page, t.Name())
	}
}

func TestKeyReference(t *testing.T) {
	var page strings.Builder
	var list func(prefix string, format reflect.Type)
	list = func(prefix string, format reflect.Type) {
		for _, k := range tree.KeysOf(format) {
			key, inner := prefix+k.Name, k.Type
			for ; inner.Kind() == reflect.Pointer || inner.Kind() == reflect.Map; inner = inner.Elem() {
				if inner.Kind() == reflect.Map {
					key += ".NAME"
				}
			}
			kind := map[reflect.Kind]string{
				reflect.String: "text", reflect.Int: "integer", reflect.Float64: "number", reflect.Bool: "boolean", reflect.Slice: "list", reflect.Struct: "table",
			}[inner.Kind()]
			if k.Enum != nil {
				kind = "`" + strings.Join(k.Enum, "`, `") + "`"
			}
			if k.Required {
				kind += ", required"
			}
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", key, kind, strings.NewReplacer("<", `\<`, "*", `\*`, "|", `\|`, "$", `\$`).Replace(k.Doc))
			// An overlay's entries have the keys of a service or a VM, which have their own tables.
			if inner.Kind() == reflect.Struct && inner != reflect.TypeFor[tree.Service]() && !inner.Field(0).Anonymous {
				list(key+".", inner)
			}
		}
	}
	for _, table := range []struct {
		title  string
		format reflect.Type
	}{{"Service", reflect.TypeFor[tree.Service]()}, {"VM", reflect.TypeFor[tree.VM]()}, {"Overlay", reflect.TypeFor[tree.Overlay]()}} {
		fmt.Fprintf(&page, "\n### %s\n\n| Key | Type | Meaning |\n|---|---|---|\n", table.title)
		list("", table.format)
	}
	checkGenerated(t, "../docs/tree.md", page.String())
}
