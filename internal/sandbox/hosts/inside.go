package hosts

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"strings"

	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/sandbox/controller"
)

// inside is what a test has put into a host and its containers.
type inside struct {
	program func(Process) int
	ports   map[uint32]string // addresses on loopback
	full    map[string]int    // percentages, by mount point
}

// A Process is one that `docker exec` has started.
type Process struct {
	Container      controller.Container
	Words          []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Sizes delivers that of its terminal, and then each change. It is nil without one.
	Sizes <-chan Size
}

// A Size is that of a terminal.
type Size struct{ Columns, Rows uint32 }

// OnExec has program stand for every command in the host's containers. It returns the exit status.
func (h *Host) OnExec(program func(Process) int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inside.program = program
}

// Serve has an address on loopback stand for a port of the host's containers.
func (h *Host) Serve(port uint32, address string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inside.ports == nil {
		h.inside.ports = map[uint32]string{}
	}
	h.inside.ports[port] = address
}

func (h *Host) servedAt(ip string, port uint32) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ip != ContainerIP {
		return ""
	}
	return h.inside.ports[port]
}

// dockerExec returns the exit status.
func (h *Host) dockerExec(words []string, channel ssh.Channel, sizes <-chan Size) int {
	h.mu.Lock()
	program := h.inside.program
	h.commands = append(h.commands, strings.Join(words, " "))
	h.mu.Unlock()
	p, err := h.newProcess(words[2:], channel, sizes)
	if err != nil {
		fmt.Fprintln(channel.Stderr(), err)
		return 1
	} else if program == nil {
		fmt.Fprintf(channel, "OCI runtime exec failed: exec: %q: executable file not found in $PATH\r\n", p.Words[0])
		return 126
	}
	return program(p)
}

func (h *Host) newProcess(args []string, channel ssh.Channel, sizes <-chan Size) (Process, error) {
	flags := flag.NewFlagSet("docker exec", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	interactive, tty := flags.Bool("interactive", false, ""), flags.Bool("tty", false, "")
	if err := flags.Parse(args); err != nil || flags.NArg() < 2 {
		return Process{}, errors.Join(err, errors.New("docker exec takes a container and a command"))
	}
	c, exists := h.network.world.Docker(h.Name).Inspect(flags.Arg(0))
	p := Process{Container: c, Words: flags.Args()[1:], Stdin: strings.NewReader(""), Stdout: channel, Stderr: channel.Stderr()}
	switch {
	case !exists:
		return p, noSuchContainer(flags.Arg(0))
	case c.State != controller.Running:
		return p, fmt.Errorf("container %s is not running", c.ID)
	case *tty && sizes == nil:
		return p, errors.New("the input device is not a TTY")
	case *tty:
		p.Stderr, p.Sizes = channel, sizes
	}
	if *interactive {
		p.Stdin = channel
	}
	return p, nil
}

// sizeIn returns the size in a pty-req or a window-change.
func sizeIn(r *ssh.Request) Size {
	var asked struct {
		Columns, Rows uint32
		Rest          []byte `ssh:"rest"`
	}
	payload := r.Payload
	if r.Type == "pty-req" {
		var named struct {
			Term string
			Rest []byte `ssh:"rest"`
		}
		_ = ssh.Unmarshal(payload, &named)
		payload = named.Rest
	}
	_ = ssh.Unmarshal(payload, &asked)
	return Size{asked.Columns, asked.Rows}
}

// passSizes is ssh.DiscardRequests for a session that may have a terminal.
func passSizes(requests <-chan *ssh.Request, sizes chan<- Size) {
	for r := range requests {
		if r.Type == "window-change" && len(sizes) < cap(sizes) {
			sizes <- sizeIn(r)
		}
		_ = r.Reply(false, nil)
	}
}

// spliceHalves lets each direction end by itself, as sshd does.
func spliceHalves(channel ssh.Channel, target *net.TCPConn) {
	defer channel.Close()
	defer target.Close()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(target, channel)
		_ = target.CloseWrite()
	}()
	if _, err := io.Copy(channel, target); err == nil {
		_ = channel.CloseWrite()
		<-sent
	}
}
