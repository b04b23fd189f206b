// Package test runs the orca command as its users do: in scripts (testdata/script),
// under injected faults, and, with the build tag real, against real servers.
package test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"yourplatform.com/orca/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"orca": func() {
		app := cli.New()
		if os.Getenv("REAL_SERVERS") == "" {
			app.Pace = time.Millisecond
		}
		os.Exit(app.Run(context.Background(), os.Args[1:]))
	}})
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scriptParams(t, "testdata/script"))
}

func scriptParams(t *testing.T, dir string) testscript.Params {
	repo, err := filepath.Abs("..")
	if err != nil {
		t.Fatal(err)
	}
	return testscript.Params{
		Dir:           dir,
		Cmds:          scriptCommands(),
		UpdateScripts: os.Getenv("UPDATE_SCRIPTS") != "",
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", repo)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			for _, who := range []string{"AUTHOR", "COMMITTER"} {
				env.Setenv("GIT_"+who+"_NAME", "test")
				env.Setenv("GIT_"+who+"_EMAIL", "test@example.test")
			}
			env.Values[boxKey{}] = new(box)
			return nil
		},
	}
}
