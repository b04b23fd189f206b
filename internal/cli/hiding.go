package cli

import (
	"bufio"
	"io"

	"yourplatform.com/orca/internal/report"
)

// hiding returns a writer that prints each line of a container's output with secrets
// hidden. Close prints the rest, and returns once all has been printed.
func (a *App) hiding(to report.Printer) io.WriteCloser {
	r, w := io.Pipe()
	h := hider{w, make(chan struct{})}
	go func() {
		defer close(h.done)
		var err error
		for lines := bufio.NewReader(r); err == nil; {
			var line string
			line, err = lines.ReadString('\n')
			to.Printf("%s", a.hidden(line))
		}
	}()
	return h
}

// hidden redacts twice, since a secret may hold a colour code, or be split by one.
func (a *App) hidden(line string) string {
	return a.redactor.Redact(report.Unpainted(a.redactor.Redact(line)))
}

type hider struct {
	io.WriteCloser
	done chan struct{}
}

func (h hider) Close() error {
	defer func() { <-h.done }()
	return h.WriteCloser.Close()
}
