package host

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// Probe says why a container does not answer, or returns "". It goes to the container
// itself: Docker's proxy on a published port accepts a connection even if nothing is behind it.
func (p *Provider) Probe(ctx context.Context, spec *resource.Spec, c resource.Container) (why string) {
	check := cmp.Or(spec.Readiness, &resource.Probe{Path: spec.Health})
	port := cmp.Or(check.Port, spec.Port)
	if port == 0 {
		return ""
	}
	conn, err := p.cfg.Pool.Conn(ctx, c.VM)
	if err != nil {
		return err.Error()
	}
	address := net.JoinHostPort(cmp.Or(c.IP, "127.0.0.1"), strconv.Itoa(int(port)))
	ctx, cancel := context.WithTimeout(ctx, time.Duration(max(*cmp.Or(check.TimeoutSecs, new(3)), 1))*time.Second)
	defer cancel()
	if check.Path == "" {
		socket, err := conn.Dial(ctx, "tcp", address)
		if err != nil {
			return fmt.Sprintf("nothing answers on port %d", port)
		}
		_ = socket.Close()
		return ""
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+check.Path, nil)
	if err != nil {
		return "its probe's path is not one"
	}
	// Some applications refuse a request for any host but their domain, and some have their probe only outside it.
	hosts := append([]string{address}, spec.Hostnames()...)
	for _, req.Host = range hosts[:min(len(hosts), 2)] {
		resp, err := (&http.Transport{DialContext: conn.Dial, DisableKeepAlives: true}).RoundTrip(req.Clone(ctx))
		if err != nil {
			return fmt.Sprintf("nothing answers GET %s on port %d", check.Path, port)
		}
		if _ = resp.Body.Close(); resp.StatusCode < http.StatusBadRequest {
			return ""
		}
		why = fmt.Sprintf("GET %s answers %d", check.Path, resp.StatusCode)
	}
	return why
}
