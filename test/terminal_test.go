package test

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// A screen is a terminal of 24 rows and 80 columns, with a process on it.
type screen struct {
	w       *world
	process *exec.Cmd
	keys    *os.File
	lines   *bufio.Reader
	before  term.State
}

func (w *world) onTerminal(process *exec.Cmd) *screen {
	w.t.Helper()
	keys, tty, err := pty.Open()
	w.check(err)
	defer tty.Close()
	s := &screen{w: w, process: process, keys: keys, lines: bufio.NewReader(keys)}
	s.resize(24, 80)
	s.before = s.state()
	process.Stdin, process.Stdout, process.Stderr = tty, tty, tty
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	w.check(process.Start())
	stuck := time.AfterFunc(time.Minute, func() { _ = process.Process.Kill() }) // no measure of speed
	w.t.Cleanup(func() {
		stuck.Stop()
		_, _ = process.Process.Kill(), keys.Close()
	})
	return s
}

func (s *screen) state() term.State {
	state, err := term.GetState(int(s.keys.Fd()))
	s.w.check(err)
	return *state
}

func (s *screen) resize(rows, columns uint16) {
	s.w.check(pty.Setsize(s.keys, &pty.Winsize{Rows: rows, Cols: columns}))
}

func (s *screen) press(keys string) {
	_, err := s.keys.WriteString(keys)
	s.w.check(err)
}

// await reads up to a line that has the text.
func (s *screen) await(text string) {
	s.w.t.Helper()
	var shown string
	for !strings.Contains(shown, text) {
		line, err := s.lines.ReadString('\n')
		shown += line
		if err != nil {
			s.w.t.Fatalf("the terminal has not shown %q: %v\n%s", text, err, shown)
		}
	}
}

// endsWith checks the exit status, and that the terminal is as it was.
func (s *screen) endsWith(status int) {
	s.w.t.Helper()
	_ = s.process.Wait()
	if got := s.process.ProcessState.ExitCode(); got != status {
		s.w.t.Fatalf("exit %d, want %d", got, status)
	} else if s.state() != s.before {
		s.w.t.Fatalf("the terminal is left raw")
	}
}
