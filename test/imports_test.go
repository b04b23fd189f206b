package test

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// importsOf returns the packages of internal that one imports, leaving its tests aside.
func importsOf(t *testing.T, dir string) (ours []string) {
	t.Helper()
	p, err := build.ImportDir(dir, 0)
	if _, empty := err.(*build.NoGoError); err != nil && !empty { //nolint:errorlint // it is not wrapped
		t.Fatal(err)
	}
	for _, path := range p.Imports {
		if name, ok := strings.CutPrefix(path, "yourplatform.com/orca/internal/"); ok {
			ours = append(ours, name)
		}
	}
	return ours
}

// A plan goes from cli through survey, plan and apply, and never back up.
func TestImportRules(t *testing.T) {
	t.Parallel()
	only := map[string][]string{
		"resource": {},
		"survey":   {"resource"},
		"plan":     {"resource", "diag", "survey"},
		"apply":    {"resource", "survey", "plan"},
	}
	checked := 0
	err := filepath.WalkDir("../internal", func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		name := strings.TrimPrefix(filepath.ToSlash(dir), "../internal/")
		for _, imported := range importsOf(t, dir) {
			allowed, limited := only[name]
			isEngine := slices.Contains([]string{"survey", "plan", "apply", "report"}, imported)
			switch {
			case limited && !slices.Contains(allowed, imported),
				imported == "cli",
				strings.HasPrefix(imported, "provider/") && name != "cli",
				strings.HasPrefix(name, "provider/") && isEngine,
				strings.HasPrefix(imported, "sandbox") && !strings.HasPrefix(name, "sandbox"):
				t.Errorf("%s imports %s", name, imported)
			}
			checked++
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("%d imports were checked: %v", checked, err)
	}
}

func TestTheEngineNamesNoKindOrSystem(t *testing.T) {
	t.Parallel()
	names := regexp.MustCompile(`resource\.Kind[A-Z]\w*|OpenStack|PowerDNS|Infisical`)
	for _, pkg := range []string{"survey", "plan", "apply"} {
		files, _ := filepath.Glob("../internal/" + pkg + "/*.go")
		if len(files) == 0 {
			t.Errorf("there is no package %s", pkg)
		}
		for _, file := range files {
			text, err := os.ReadFile(file)
			if name := names.Find(text); err != nil || name != nil && !strings.HasSuffix(file, "_test.go") {
				t.Errorf("%s names %s (%v)", file, name, err)
			}
		}
	}
}
