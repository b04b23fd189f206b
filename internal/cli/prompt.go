package cli

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"

	"golang.org/x/term"

	"yourplatform.com/orca/internal/resource"
)

func (a *App) interactive() bool {
	f, ok := a.Stdin.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// needTerminal refuses a command that would have to ask and cannot.
func (a *App) needTerminal(yes bool) error {
	if yes || a.interactive() {
		return nil
	}
	problem := errors.New("there is no terminal on which to ask for confirmation")
	return resource.Hint(problem, "Add --yes (with make, YES=1) to go ahead without asking.")
}

// ask returns the line that the operator types.
func (a *App) ask(ctx context.Context, question string) (string, error) {
	if a.stdout.err != nil { // what the question is about has not been seen
		return "", a.stdout.err
	}
	a.log.Printf("\n%s ", question)
	line, err := interruptible(ctx, func() ([]byte, error) { return bufio.NewReader(a.Stdin).ReadBytes('\n') })
	if err != nil {
		a.log.Printf("\n")
	}
	return strings.TrimSpace(string(line)), context.Cause(ctx)
}

// interruptible gives up on a read of standard input when the context ends.
func interruptible(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		ended <- err
	}()
	select {
	case err := <-ended:
		return data, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

var errDeclined = errors.New("not confirmed, so nothing was changed")

// confirmOnTerminal asks, unless the answer is given or there is nobody to ask.
// A command that must not run unasked calls needTerminal first.
func (a *App) confirmOnTerminal(ctx context.Context, yes bool, question string) error {
	if yes || !a.interactive() {
		return nil
	}
	answer, err := a.ask(ctx, question+" [yes/no]")
	if err == nil && !strings.EqualFold(answer, "yes") && !strings.EqualFold(answer, "y") {
		return errDeclined
	}
	return err
}
