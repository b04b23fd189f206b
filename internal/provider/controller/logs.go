package controller

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

// A Log opens a part of one service's log, which may hold secrets. It cannot go by the time.
type Log = func(context.Context, resource.LogPart) (io.ReadCloser, error)

// Logs returns the way to a service's log as the controller has it.
func (p *Provider) Logs(ctx context.Context, service string) (Log, error) {
	err := p.readCluster(ctx)
	if err == nil {
		p.roster, err = p.client.roster(ctx)
	}
	if err != nil {
		return nil, err
	}
	status := p.services[service]
	switch {
	case status == nil:
		hint := diag.Suggest(service, slices.Sorted(maps.Keys(p.services)))
		return nil, resource.Hint(fmt.Errorf("the controller has no service %q", service), hint)
	case !p.cluster.onMaster(status.Node) && p.witnessOf(status.Node) != "":
		// For a container that is gone the controller answers 200, with the error as the log.
		containers, err := p.containersOn(ctx, p.witnessOf(status.Node), service)
		if err == nil && len(containers) == 0 {
			return nil, fmt.Errorf("%s has no container on %s", service, status.Node)
		}
	}
	follows := p.cluster.onMaster(status.Node) // it does not follow an agent's log
	return func(ctx context.Context, part resource.LogPart) (io.ReadCloser, error) {
		if follows || !part.Follow {
			return p.client.logs(ctx, service, part.Tail, part.Follow)
		}
		r, w := io.Pipe()
		go func() { w.CloseWithError(p.followByAsking(ctx, w, service, part.Tail)) }()
		return r, nil
	}, nil
}

// followWindow is how many lines each request asks for. More than that within a second are lost.
const followWindow = 1000

func (p *Provider) followByAsking(ctx context.Context, w io.Writer, service string, tail int) error {
	var seen []string
	for first := true; ; first = false {
		log, err := p.client.logs(ctx, service, max(tail, followWindow), false)
		if err != nil {
			return err
		}
		text, err := io.ReadAll(log)
		if err := cmp.Or(err, log.Close()); err != nil {
			return err
		}
		lines := slices.Collect(strings.Lines(string(text)))
		fresh := newLines(seen, lines)
		seen = lines
		if first {
			fresh = fresh[max(len(fresh)-tail, 0):]
		}
		if _, err := io.WriteString(w, strings.Join(fresh, "")); err != nil {
			return err
		}
		if err := transport.Sleep(ctx, cmp.Or(p.cfg.Pace, time.Second)); err != nil {
			return err
		}
	}
}

// newLines returns what follows the longest end of before with which now begins.
func newLines(before, now []string) []string {
	for n := min(len(before), len(now)); n > 0; n-- {
		if slices.Equal(before[len(before)-n:], now[:n]) {
			return now[n:]
		}
	}
	return now
}

func (c *client) logs(ctx context.Context, service string, tail int, follow bool) (io.ReadCloser, error) {
	if follow {
		ctx = transport.Streaming(ctx)
	}
	resp, err := c.request(ctx, http.MethodGet, fmt.Sprintf("%s/logs?tail=%d&follow=%t", servicePath(service), tail, follow), nil)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}
