package images

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
)

// pull has Docker pull an image with the controller's logins, and reports each layer.
func pull(ctx context.Context, conn *remote.Conn, env *resource.Environment, vm, image string, progress func(string)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, env.Controller.Timeout, fmt.Errorf("the pull has taken %s", env.Controller.Timeout))
	defer cancel()
	r, w := io.Pipe()
	var reading errgroup.Group
	reading.Go(func() error {
		countLayers(r, progress)
		return r.Close()
	})
	var said strings.Builder
	words := []string{"sh", "-c", runner.Logins(env, vm) + `exec docker pull "$1"`, "pull", image}
	err := conn.Exec(ctx, remote.Command{Words: words, Stdout: w, Stderr: &said})
	_, _ = w.Close(), reading.Wait()
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		exit.Stderr = strings.TrimPrefix(strings.TrimSpace(said.String()), "Error response from daemon: ")
	}
	return err
}

func countLayers(output io.Reader, progress func(string)) {
	var layers, done int
	for lines := bufio.NewScanner(output); lines.Scan(); {
		switch _, status, _ := strings.Cut(lines.Text(), ": "); status {
		case "Pulling fs layer":
			layers++
		case "Download complete":
			done++
			progress(fmt.Sprintf("%d of %d layers", min(done, layers), layers))
		}
	}
}
