package host

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A container is the part of `docker inspect` that matters here.
type container struct {
	Name         string
	RestartCount int
	State        struct{ Status string }
	Mounts       []mount
	// The probe goes to the container itself. Docker's proxy on a published
	// port would accept a connection even if nothing listens behind it.
	NetworkSettings struct {
		Networks map[string]struct{ IPAddress string }
	}
}

type mount struct{ Source string }

// inspect returns the containers, running or not, whose name has the text in it.
func inspect(ctx context.Context, conn *remote.Conn, name string) ([]container, error) {
	ids, err := conn.Run(ctx, "docker", "ps", "--all", "--quiet", "--filter", "name="+regexp.QuoteMeta(name))
	if err != nil || strings.TrimSpace(ids) == "" {
		return nil, err
	}
	// If one has gone since, the command fails and still prints the others.
	out, err := conn.Run(ctx, append([]string{"docker", "inspect"}, strings.Fields(ids)...)...)
	var containers []container
	if jsonErr := json.Unmarshal([]byte(out), &containers); jsonErr != nil || len(containers) == 0 && !strings.Contains(strings.ToLower(fmt.Sprint(err)), "no such") {
		return nil, cmp.Or(err, errors.New("docker inspect printed no list of containers"))
	}
	return containers, nil
}

// containers returns those of a service, and the connection to its VM.
func (p *Provider) containers(ctx context.Context, spec *resource.Spec) (*remote.Conn, []container, error) {
	conn, err := p.cfg.Pool.Conn(ctx, spec.Node())
	if err != nil {
		return nil, nil, err
	}
	all, err := inspect(ctx, conn, "orca-"+spec.Name)
	replica := regexp.MustCompile(`^` + regexp.QuoteMeta(spec.Name) + `-\d+$`)
	return conn, slices.DeleteFunc(all, func(c container) bool {
		name := strings.TrimPrefix(c.Name, "/orca-")
		return name != spec.Name && (!replica.MatchString(name) || p.run.Env.Service(name) != nil)
	}), err
}

// Health looks at a service from its VM. One on a machine that is not ours to
// log in to, or that is no container, counts as healthy.
func (p *Provider) Health(ctx context.Context, spec *resource.Spec) (health resource.Health, err error) {
	if p.run.Env.VM(spec.Node()) == nil || spec.Runtime == "wasm" || spec.Count() == 0 {
		return health, nil
	}
	conn, containers, err := p.containers(ctx, spec)
	if len(containers) == 0 {
		health.Unready = "Docker has no container for it"
	}
	for _, c := range containers {
		if health.Restarts += c.RestartCount; c.State.Status != "running" {
			health.Unready = "its container is " + c.State.Status
		} else if health.Unready == "" {
			health.Unready = probe(ctx, conn, spec, c)
		}
	}
	return health, err
}

// probe says why a container does not answer, or returns "".
func probe(ctx context.Context, conn *remote.Conn, spec *resource.Spec, c container) string {
	check := cmp.Or(spec.Readiness, &resource.Probe{Path: spec.Health})
	port := cmp.Or(check.Port, spec.Port)
	if port == 0 {
		return ""
	}
	var ip string
	for _, name := range slices.Sorted(maps.Keys(c.NetworkSettings.Networks)) {
		ip = cmp.Or(ip, c.NetworkSettings.Networks[name].IPAddress)
	}
	address := net.JoinHostPort(cmp.Or(ip, "127.0.0.1"), strconv.Itoa(int(port)))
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
	resp, err := (&http.Transport{DialContext: conn.Dial, DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return fmt.Sprintf("nothing answers GET %s on port %d", check.Path, port)
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return fmt.Sprintf("GET %s answers %d", check.Path, resp.StatusCode)
	}
	return ""
}

// Logs returns the last lines of a service's container, or "" if they cannot be
// had. They may hold secrets.
func (p *Provider) Logs(ctx context.Context, spec *resource.Spec) string {
	if p.run.Env.VM(spec.Node()) == nil {
		return ""
	}
	conn, containers, _ := p.containers(ctx, spec)
	if len(containers) == 0 {
		return ""
	}
	worst := slices.MaxFunc(containers, func(a, b container) int { return a.RestartCount - b.RestartCount })
	logs, _ := conn.Output(ctx, "docker", "logs", "--tail", "20", strings.TrimPrefix(worst.Name, "/"))
	return strings.TrimRight(logs, "\n")
}
