package report

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	redrawEvery = 250 * time.Millisecond
	maxRows     = 10
)

// A board is the last lines of a terminal, where the steps under way are shown
// with their time. All else that goes to that terminal must go through Write, so
// that it ends up above them.
type board struct {
	Printer
	mu    sync.Mutex
	rows  []row
	drawn int
}

type row struct {
	name, note string
	since      time.Time
}

// Write implements io.Writer.
func (b *board) Write(text []byte) (int, error) {
	b.update(string(text), func() {})
	return len(text), nil
}

// update changes the rows, and prints text above them.
func (b *board) update(text string, change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	var out strings.Builder
	if b.drawn > 0 {
		fmt.Fprintf(&out, "\r\x1b[%dA\x1b[J", b.drawn)
	}
	out.WriteString(text)
	b.drawn = min(len(b.rows), maxRows)
	for i, r := range b.rows[:b.drawn] {
		line := fmt.Sprintf("%5s  %s: %s", time.Since(r.since).Truncate(time.Second), r.name, r.note)
		if i == maxRows-1 && len(b.rows) > maxRows {
			line = fmt.Sprintf("       and %d more", len(b.rows)-i)
		}
		// A line that wrapped would throw the count of lines off.
		fmt.Fprintf(&out, "%s\n", b.paint(faint, fmt.Sprintf("%.*s", b.Width-1, line)))
	}
	b.write(out.String())
}

func (b *board) set(name, note string) {
	b.update("", func() {
		if i := slices.IndexFunc(b.rows, func(r row) bool { return r.name == name }); i >= 0 {
			b.rows[i].note = note
		} else {
			b.rows = append(b.rows, row{name, note, time.Now()})
			go b.tick(name)
		}
	})
}

// tick keeps the times moving for as long as a step is the oldest.
func (b *board) tick(name string) {
	for {
		time.Sleep(redrawEvery)
		b.mu.Lock()
		i := slices.IndexFunc(b.rows, func(r row) bool { return r.name == name })
		b.mu.Unlock()
		if i < 0 {
			return
		} else if i == 0 {
			b.update("", func() {})
		}
	}
}

func (b *board) end(name, text string) {
	b.update(text, func() { b.rows = slices.DeleteFunc(b.rows, func(r row) bool { return r.name == name }) })
}

// WithBoard returns the printer, made ready to show progress if it is a terminal's.
func (p Printer) WithBoard() Printer {
	if p.Width > 0 {
		p.W = &board{Printer: p}
	}
	return p
}
