package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/store"
)

// A checkedWriter remembers its first failure, so that no command has to check each line that it prints.
type checkedWriter struct {
	w    io.Writer
	used bool
	err  error
}

func (c *checkedWriter) Write(data []byte) (n int, err error) {
	if c.err == nil {
		c.used = true
		n, c.err = c.w.Write(data)
	}
	return n, c.err
}

// explain adds the failed write, if there was one, to how a command has ended.
func (c *checkedWriter) explain(err error) error {
	if c.err == nil {
		return err
	}
	lost := fmt.Errorf("the result could not be written: %w", c.err)
	if _, saidAll := errors.AsType[exitStatus](err); saidAll || errors.Is(err, c.err) {
		return lost
	}
	return multierror.Append(err, lost)
}

// wantsJSON looks at the arguments too, since parsing stops at the first bad flag.
func wantsJSON(cmd *cobra.Command, args []string) bool {
	format := cmd.Flags().Lookup("format")
	if format == nil || format.Changed {
		return format != nil && format.Value.String() == "json"
	}
	i := slices.Index(args, "--format")
	return slices.Contains(args, "--format=json") || i >= 0 && i+1 < len(args) && args[i+1] == "json"
}

// A failure is an error in JSON.
type failure struct {
	Message string `json:"message"`
	Hint    string `json:"hint,omitempty"`
}

func (a *App) failures(err error) (all []failure) {
	for _, text := range a.errorTexts(err) {
		message, hint, _ := strings.Cut(text, "\n")
		all = append(all, failure{message, hint})
	}
	return all
}

// printFailure prints the document of a command that has failed before it had a result.
func (a *App) printFailure(err error) {
	_ = report.JSON(a.out, struct { // the command fails anyway
		store.Format
		Errors   []failure `json:"errors"`
		Problems diag.List `json:"problems,omitempty"`
	}{store.Format{FormatVersion: 1}, a.failures(err), a.problems})
}
