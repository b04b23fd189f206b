package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A logSource is one log to print.
type logSource struct {
	// name comes before each line, if there are several sources.
	name string
	// vm, if set, is where the log takes one of the SSH sessions for as long as it is open.
	vm   string
	open func(context.Context, resource.LogPart) (io.ReadCloser, error)
}

// printLogs prints one log after the other, or all at once if they are followed. One that fails does not stop the rest.
func (a *App) printLogs(ctx context.Context, sources []logSource, part resource.LogPart) error {
	width, sessions := 0, map[string]int{}
	for _, source := range sources {
		width = max(width, len(source.name))
		sessions[source.vm]++
		if part.Follow && source.vm != "" && sessions[source.vm] > remote.MaxSessions {
			problem := fmt.Errorf("at most %d logs of %s can be followed at once", remote.MaxSessions, source.vm)
			return resource.Hint(problem, "Follow the others with a second command.")
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var mu sync.Mutex
	var errs *multierror.Error
	printOne := func(source logSource) {
		var prefix string
		if len(sources) > 1 {
			prefix = fmt.Sprintf("%-*s | ", width, source.name)
		}
		err := source.eachLine(ctx, part, func(line string) {
			if prefix != "" && !strings.HasSuffix(line, "\n") {
				line += "\n"
			}
			line = a.hidden(line)
			mu.Lock()
			defer mu.Unlock()
			a.out.Printf("%s%s", prefix, line)
			if a.stdout.err != nil {
				cancel()
			}
		})
		mu.Lock()
		defer mu.Unlock()
		switch {
		case ctx.Err() != nil:
		case err != nil && prefix != "":
			errs = multierror.Append(errs, fmt.Errorf("%s: %w", source.name, err))
		case err != nil:
			errs = multierror.Append(errs, err)
		}
		if part.Follow && prefix != "" && ctx.Err() == nil {
			a.log.Warning("the log of " + source.name + " has ended")
		}
	}
	var followers sync.WaitGroup
	for _, source := range sources {
		if part.Follow {
			followers.Go(func() { printOne(source) })
		} else {
			printOne(source)
		}
	}
	followers.Wait()
	return errs.ErrorOrNil()
}

func (s logSource) eachLine(ctx context.Context, part resource.LogPart, use func(line string)) error {
	log, err := s.open(ctx, part)
	if err != nil {
		return err
	}
	defer log.Close()
	for lines := bufio.NewReader(log); err == nil && ctx.Err() == nil; {
		var line string
		line, err = lines.ReadString('\n')
		if line != "" {
			use(line)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
