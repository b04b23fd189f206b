package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) forwardCommand() *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:   "forward --env NAME SERVICE [LOCAL:]PORT",
		Short: "Reach a service's port from this machine",
		Long: `Forward listens on 127.0.0.1 until it is interrupted, and takes each connection
to a TCP port of the container, published or not. LOCAL is PORT unless given,
and 0 picks a free one. It needs [ssh] and not the controller.`,
		Example: `  orca forward --env prod pg-app 5432
  orca forward --env prod pg-app 15432:5432`,
		Args: cobra.ExactArgs(2),
	}
	a.envFlag(cmd, &name)
	cmd.ValidArgsFunction = a.completeNames(resource.KindService)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		local, port, err := parsePorts(args[1])
		if err != nil {
			return err
		}
		return a.withEnvAsIs(name, func(t *tree.Tree, env *resource.Environment) error {
			return a.newSession(t, env, resource.Options{}).forward(cmd.Context(), serviceNames(args)[0], local, port)
		})
	}
	return cmd
}

func parsePorts(text string) (local, port uint16, err error) {
	first, second, both := strings.Cut(text, ":")
	if !both {
		second = first
	}
	here, hereErr := strconv.ParseUint(first, 10, 16)
	there, thereErr := strconv.ParseUint(second, 10, 16)
	if errors.Join(hereErr, thereErr) != nil || there == 0 {
		return 0, 0, resource.Hint(fmt.Errorf("%q is not PORT or LOCAL:PORT", text), "Give numbers, as in 5432 or 15432:5432.")
	}
	return uint16(here), uint16(there), nil
}

func (s *session) forward(ctx context.Context, service string, local, port uint16) error {
	a := s.app
	if err := s.needDocker("forward"); err != nil {
		return err
	}
	_, container, err := s.findRunning(ctx, service)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(local)})
	if err != nil {
		return resource.Hint(err, fmt.Sprintf("Name another local port, or let 0:%d pick a free one.", port))
	}
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })

	a.out.Printf("Forwarding %s to port %d of %s on %s. Ctrl-C ends it.\n", listener.Addr(), port, service, container.VM)
	for {
		client, err := listener.Accept()
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		connections.Go(func() {
			defer client.Close()
			if err := s.connect(ctx, client, service, port); err != nil && ctx.Err() == nil {
				a.log.Warning(a.showable("a connection was dropped: " + err.Error()))
			}
		})
	}
}

// connect joins a client to the container that the service has now, until both have finished.
func (s *session) connect(ctx context.Context, client net.Conn, service string, port uint16) error {
	daemon, container, err := s.findRunning(ctx, service)
	if err != nil {
		return err
	}
	server, err := daemon.Dial(ctx, container, port)
	if err != nil {
		return fmt.Errorf("port %d of %s does not answer: %w", port, service, err)
	}
	defer server.Close()
	hangUp := func() { _, _ = client.Close(), server.Close() }
	defer context.AfterFunc(ctx, hangUp)()
	// A side that has finished sending may still be waiting for the answer.
	pass := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if half, ok := to.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			hangUp()
		}
	}
	var directions sync.WaitGroup
	directions.Go(func() { pass(server, client) })
	directions.Go(func() { pass(client, server) })
	directions.Wait()
	return nil
}
