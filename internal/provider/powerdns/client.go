package powerdns

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	pdns "github.com/joeig/go-powerdns/v3"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// defaultMaxBody is the default of the server's webserver-max-bodysize.
const defaultMaxBody = 2 << 20

// client is go-powerdns, made to doubt its answers.
type client struct {
	api *pdns.Client // nil if the URL is bad
	key secret.Value
}

func newClient(cfg Config, address string, key secret.Value) *client {
	base, err := url.Parse(address)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return &client{}
	}
	httpClient := *cmp.Or(cfg.HTTP, &http.Client{})
	httpClient.Transport = transport{
		prefix: strings.TrimSuffix(strings.TrimRight(base.Path, "/"), "/api/v1"),
		next:   cmp.Or(httpClient.Transport, http.DefaultTransport),
	}
	// A redirect would take the key to another host, and turn a PATCH into a GET that succeeds.
	httpClient.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	api := pdns.New(address, cfg.ServerID, pdns.WithHTTPClient(&httpClient), pdns.WithAPIKey(key.Reveal()),
		pdns.WithHeaders(map[string]string{"Accept": "application/json"}))
	return &client{api: api, key: key}
}

// transport mends two things in go-powerdns 3.23: it drops the path of the base
// URL, and it takes any 2xx, a proxy's login page included, for a PATCH that was applied.
type transport struct {
	prefix string
	next   http.RoundTripper
}

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Path = t.prefix + req.URL.Path
	resp, err := t.next.RoundTrip(req)
	oddSuccess := err == nil && resp.StatusCode < http.StatusMultipleChoices && resp.StatusCode != http.StatusNoContent
	if req.Method == http.MethodPatch && oddSuccess {
		resp.Body.Close()
		return nil, fmt.Errorf("the answer is %s, where PowerDNS gives 204", resp.Status)
	}
	return resp, err
}

// zoneID escapes the slash of a classless reverse zone in the server's own way.
func zoneID(name string) string { return strings.ReplaceAll(name, "/", "=2F") }

// zone returns the zone with all its records, or nil if it is certainly absent.
// It never filters by name, as the server then leaves out disabled records.
func (c *client) zone(ctx context.Context, name string) (live *liveZone, err error) {
	if c.api == nil {
		return nil, errors.New("PDNS_API_URL is not an http or https URL\n" +
			"Set it to the address of the PowerDNS web server, with its scheme and port")
	}
	z, err := c.api.Zones.Get(ctx, zoneID(name))
	switch {
	case err == nil:
		live, err = newLiveZone(name, z)
	case saysAbsent(err):
		err = c.confirmAbsent(ctx, name)
	}
	return live, c.explain("read zone "+name, err)
}

func saysAbsent(err error) bool {
	e, ok := errors.AsType[*pdns.Error](err)
	return ok && e.StatusCode == http.StatusNotFound && (e.Message == "Not Found" || strings.HasPrefix(e.Message, "Could not find domain"))
}

// confirmAbsent asks for the list of zones, because a wrong server id or path
// gets the very same 404 as an absent zone.
func (c *client) confirmAbsent(ctx context.Context, name string) error {
	zones, err := c.api.Zones.List(ctx)
	switch {
	case err != nil:
		return err
	case zones == nil || slices.ContainsFunc(zones, func(z pdns.Zone) bool { return z.Name == nil }):
		return errors.New("the answer is not a list of zones")
	case slices.ContainsFunc(zones, func(z pdns.Zone) bool { return sameName(z.Name, name) }):
		return errListed
	}
	return nil
}

var errListed = errors.New("the server lists the zone, but did not find it")

// create makes a zone that holds only the server's placeholder SOA.
func (c *client) create(ctx context.Context, name string) error {
	z, err := c.api.Zones.Add(ctx, &pdns.Zone{Name: &name, Kind: new(pdns.NativeZoneKind)})
	if err == nil && (z == nil || !sameName(z.Name, name)) {
		err = errors.New("the answer is not the new zone")
	}
	return c.explain("create zone "+name, err)
}

// patch applies all the changes, in order, or none.
func (c *client) patch(ctx context.Context, name string, rrsets []pdns.RRset) error {
	body := &pdns.RRsets{Sets: rrsets}
	err := c.explain("change zone "+name, c.api.Records.Patch(ctx, zoneID(name), body))
	if err == nil {
		return nil
	}
	// A body over the limit gets a bare 400, or a reset connection.
	if encoded, _ := json.Marshal(body); len(encoded) > defaultMaxBody {
		return fmt.Errorf("%w\nThe request has %d bytes. Raise webserver-max-bodysize on the server, or apply in parts with --only %s/GLOB",
			err, len(encoded), resource.KindDNS)
	}
	return err
}

// A refusal is an answer with an error status.
type refusal struct {
	status int
	text   string
}

func (r *refusal) Error() string { return r.text }

// explain says what failed and what to check, and keeps the key out of it.
func (c *client) explain(doing string, err error) error {
	if _, notJSON := errors.AsType[*json.SyntaxError](err); notJSON {
		err = errors.New("the answer is not JSON\nCheck that PDNS_API_URL leads to the API, and not to a login page")
	}
	if e, ok := errors.AsType[*pdns.Error](err); ok {
		message := strings.Join(strings.Fields(e.Message), " ")
		if key := c.key.Reveal(); key != "" {
			message = strings.ReplaceAll(message, key, secret.Hidden)
		}
		text := fmt.Sprintf("%d %s", e.StatusCode, http.StatusText(e.StatusCode))
		if message != "" && message != http.StatusText(e.StatusCode) && !strings.HasPrefix(message, "<") {
			text += fmt.Sprintf(": %.500s", message)
		}
		switch {
		case e.StatusCode == http.StatusUnauthorized:
			text += "\nCheck PDNS_API_KEY"
		case e.StatusCode == http.StatusNotFound || e.StatusCode < http.StatusBadRequest:
			text += fmt.Sprintf("\nCheck PDNS_API_URL, and that the server's id is %q", c.api.VHost)
		}
		err = &refusal{e.StatusCode, text}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return nil
}
