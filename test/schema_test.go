package test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"yourplatform.com/orca/internal/schema"
)

func TestSchemas(t *testing.T) {
	t.Parallel()
	checkFile(t, "../.taplo.toml", schema.Taplo)
	for name, pattern := range map[string]string{
		"manifest": "manifests/*/*.toml", "overlay": "overlays/*/overlay.toml", "vm": "vms/*.toml",
	} {
		checkFile(t, "../schemas/"+name+".json", string(schema.For(name)))
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema.For(name)))
		compiler := jsonschema.NewCompiler()
		if err := errors.Join(err, compiler.AddResource(name, document)); err != nil {
			t.Fatal(err)
		}
		compiled := compiler.MustCompile(name)
		validate := func(text []byte) error {
			var value map[string]any
			if err := toml.Unmarshal(text, &value); err != nil {
				t.Fatal(err)
			}
			return compiled.Validate(value)
		}
		files, _ := filepath.Glob("../" + pattern)
		if len(files) < 3 {
			t.Fatalf("%s: %v", pattern, files)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if err := errors.Join(err, validate(text)); err != nil {
				t.Errorf("%s: %v", file, err)
			}
			if validate(append([]byte("misspelt = 1\n"), text...)) == nil {
				t.Errorf("%s: an unknown key passes", file)
			}
		}
	}
}
