package host

import (
	"cmp"
	"context"
	"io"
	"net"
	"slices"
	"strconv"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A Daemon is the Docker of one machine. It needs nothing of the controller.
type Daemon struct {
	name    string
	machine remote.Machine
}

// LocalDaemon returns the one that this machine's docker command speaks to.
func LocalDaemon() Daemon { return Daemon{"this machine", remote.Local{}} }

// Daemon connects to that of a VM.
func (p *Provider) Daemon(ctx context.Context, vm string) (Daemon, error) {
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	return Daemon{vm, conn}, err
}

// Containers returns those, running or not, whose name has the text in it.
func (d Daemon) Containers(ctx context.Context, text string) ([]resource.Container, error) {
	return containersOver(ctx, d.machine, d.name, text)
}

// Exec runs a command in a container. Its failure is a remote.ExitError.
func (d Daemon) Exec(ctx context.Context, c resource.Container, cmd remote.Command) error {
	words := []string{"docker", "exec", "--interactive"}
	if cmd.Terminal != nil {
		words = append(words, "--tty")
	}
	cmd.Words = slices.Concat(words, []string{c.ID}, cmd.Words)
	return d.machine.Exec(ctx, cmd)
}

// Dial connects to a port of a container, published or not.
func (d Daemon) Dial(ctx context.Context, c resource.Container, port uint16) (net.Conn, error) {
	ip := cmp.Or(c.IP, "127.0.0.1") // on the host's network it has none
	return d.machine.Dial(ctx, "tcp", net.JoinHostPort(ip, strconv.Itoa(int(port))))
}

// Logs returns a container's log, which may hold secrets.
func (d Daemon) Logs(ctx context.Context, c resource.Container, part resource.LogPart) (io.ReadCloser, error) {
	return d.machine.Stream(ctx, part.Command(c.ID)...)
}
