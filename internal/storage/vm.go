package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

// A VM carries out requests.
type VM struct {
	Name   string
	conn   *remote.Conn
	logins string
}

// Connect returns a VM of an environment.
func Connect(ctx context.Context, pool *remote.Pool, env *resource.Environment, name string) (*VM, error) {
	conn, err := pool.Conn(ctx, name)
	return &VM{name, conn, runner.Logins(env, name)}, err
}

// Reader is the script of every request's command. It takes so many bytes of its input for the real
// script, which may hold secrets and so cannot be on a command line, and leaves the rest to that.
const Reader = `script=$(head -c "$3") && eval "$script"`

// Stream carries out a request with an input and an output, which may be nil.
func (v *VM) Stream(ctx context.Context, r Request, in io.Reader, out io.Writer) error {
	script, err := r.script(v.logins)
	if err != nil {
		return err
	}
	// A script that is cut short is no whole function, and so does nothing.
	first, rest, _ := strings.Cut(script, "\n")
	script = first + "\nmain() {\n" + rest + "}\nmain"
	input := []io.Reader{strings.NewReader(script)}
	if in != nil {
		input = append(input, in)
	}
	var said tail
	words := []string{"sh", "-c", Reader, "data", string(r.Op), r.Service, strconv.Itoa(len(script))}
	err = v.conn.Exec(ctx, remote.Command{Words: words, Stdin: io.MultiReader(input...), Stdout: out, Stderr: &said})
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		exit.Command, exit.Stderr = string(r.Op), said.String()
		return &failure{v.Name, exit}
	}
	return err
}

// Do carries out a request, and returns the lines that it prints.
func (v *VM) Do(ctx context.Context, r Request) ([]string, error) {
	var out strings.Builder
	err := v.Stream(ctx, r, nil, &out)
	return strings.Split(strings.TrimSpace(out.String()), "\n"), err
}

// A failure is that of a script.
type failure struct {
	vm string
	*remote.ExitError
}

func (f *failure) Unwrap() error { return f.ExitError }

func (f *failure) Error() string {
	return fmt.Sprintf("on %s: %s", f.vm, cmp.Or(Complaint(f.Stderr), f.ExitError.Error()))
}

// Complaint returns the end of what a script has said, with its own verdict first.
func Complaint(said string) string {
	const most = 24
	lines := strings.Split(strings.TrimSpace(said), "\n")
	for i, line := range slices.Backward(lines) {
		if verdict, ok := strings.CutPrefix(line, "orca: "); ok {
			return strings.Join(slices.Concat([]string{verdict}, lines[max(i-most, 0):i], lines[i+1:]), "\n")
		}
	}
	return strings.Join(lines[max(len(lines)-most, 0):], "\n")
}

// Verdict returns that alone, or "".
func Verdict(said string) string {
	_, verdict, _ := strings.Cut("\n"+said, "\norca: ")
	verdict, _, _ = strings.Cut(verdict, "\n")
	return verdict
}

// tail keeps the last whole lines of what is written to it: restic complains of each file on a full disk.
type tail struct{ text []byte }

func (t *tail) Write(p []byte) (int, error) {
	const most = 64 << 10
	if t.text = append(t.text, p...); len(t.text) > 2*most {
		_, t.text, _ = bytes.Cut(t.text[len(t.text)-most:], []byte("\n"))
	}
	return len(p), nil
}

func (t *tail) String() string { return string(t.text) }
