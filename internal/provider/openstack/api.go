package openstack

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"yourplatform.com/orca/internal/resource"
)

const (
	// novaVersion is the first in which a server tells its flavor's name and size.
	novaVersion = "2.47"
	// patience bounds one wait. A resize copies a whole disk.
	patience = 45 * time.Minute
	// searches is how often a create whose answer was lost is looked for.
	searches = 8
)

// A session is what all calls of one login share.
type session struct {
	project, cluster string
	poll             time.Duration
}

// An api is the services of one region.
type api struct {
	session
	nova, neutron, cinder, glance *gophercloud.ServiceClient

	networks collection[network]
	subnets  collection[subnet]
	routers  collection[router]
	groups   collection[group]
	ports    collection[port]
	ips      collection[floatingIP]
	servers  collection[server]
	volumes  collection[volume]
}

func newAPI(client *gophercloud.ProviderClient, where gophercloud.EndpointOpts, s session) (*api, error) {
	// Neutron and Glance have one version each. Asking them for it would cost
	// two round trips that cannot be cancelled.
	locate := client.EndpointLocator
	client.EndpointLocator = func(opts gophercloud.EndpointOpts) (string, error) {
		if opts.Type == "network" || opts.Type == "image" {
			opts.Version = 0
		}
		endpoint, err := locate(opts)
		if err != nil {
			return "", fmt.Errorf("finding the %s service of region %q: %w", opts.Type, opts.Region, err)
		}
		return endpoint, nil
	}

	a := &api{session: s}
	var err error
	if a.nova, err = openstack.NewComputeV2(client, where); err != nil {
		return nil, err
	}
	if a.neutron, err = openstack.NewNetworkV2(client, where); err != nil {
		return nil, err
	}
	if a.cinder, err = openstack.NewBlockStorageV3(client, where); err != nil {
		return nil, err
	}
	if a.glance, err = openstack.NewImageV2(client, where); err != nil {
		return nil, err
	}
	a.nova.Microversion = novaVersion

	// Neutron also lists what other projects share, and all of it to an admin.
	own := "?project_id=" + url.QueryEscape(s.project)
	a.networks = collection[network]{s, a.neutron, "networks", "", "network"}
	a.subnets = collection[subnet]{s, a.neutron, "subnets", own, "subnet"}
	a.routers = collection[router]{s, a.neutron, "routers", own, "router"}
	a.groups = collection[group]{s, a.neutron, "security-groups", own, "security_group"}
	a.ports = collection[port]{s, a.neutron, "ports", own, "port"}
	a.ips = collection[floatingIP]{s, a.neutron, "floatingips", own, "floatingip"}
	a.servers = collection[server]{s, a.nova, "servers", "/detail", "server"}
	a.volumes = collection[volume]{s, a.cinder, "volumes", "/detail", "volume"}
	return a, nil
}

// A collection is the objects of one type.
type collection[T marked] struct {
	session
	service *gophercloud.ServiceClient
	path    string
	query   string // follows path in the URL of the list
	key     string // wraps one object in JSON; with an s, a list of them
}

func (c collection[T]) list(ctx context.Context) (listing[T], error) {
	all, err := list[T](ctx, c.service, c.path+c.query, c.key+"s")
	return index(all, c.session), err
}

func (c collection[T]) get(ctx context.Context, id string) (*T, error) {
	o, _, err := fetch[T](ctx, c.service, c.service.ServiceURL(c.path, id), c.key)
	if err == nil && (*o).id() != id {
		return nil, fmt.Errorf("asked for %s %s and got something else", c.key, id)
	}
	return o, err
}

// create returns the object for which a create call was sent. If the answer
// was lost the call may have worked, and a second one would double the object,
// so it is looked for by its mark.
func (c collection[T]) create(ctx context.Context, a resource.Address, sent gophercloud.Result) (*T, error) {
	var answer map[string]T
	err := explain(sent.ExtractInto(&answer))
	if o := answer[c.key]; err == nil && o.id() != "" {
		return &o, nil
	}
	if err == nil {
		err = fmt.Errorf("the answer holds no %s", c.key)
	}
	var o *T
	err = c.confirm(ctx, err, func() (bool, error) {
		found, err := c.list(ctx)
		o = found.ours[a]
		return o != nil, err
	})
	if err != nil {
		return nil, fmt.Errorf("creating the %s: %w", strings.ReplaceAll(c.key, "_", " "), err)
	}
	return o, nil
}

// delete succeeds if the object is already gone.
func (c collection[T]) delete(ctx context.Context, id string) error {
	_, err := c.service.Delete(ctx, c.service.ServiceURL(c.path, id), nil)
	return unlessGone(explain(err))
}

// await returns the object once ready accepts it.
func (c collection[T]) await(ctx context.Context, id string, ready func(*T) (bool, error)) (o *T, err error) {
	err = c.until(ctx, func() (bool, error) {
		if o, err = c.get(ctx, id); err != nil {
			return false, err
		}
		return ready(o)
	})
	return o, err
}

// until calls done at intervals, until it reports true or fails.
func (s session) until(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("OpenStack has not finished after %v", patience))
	defer cancel()
	for start := time.Now(); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		pause := s.poll
		if pause == 0 {
			pause = min(max(time.Since(start)/10, 200*time.Millisecond), 5*time.Second)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// confirm returns the error of a write, unless that leaves the outcome open and
// happened then finds that the write took effect.
func (s session) confirm(ctx context.Context, err error, happened func() (bool, error)) error {
	if code := statusOf(err); err == nil || code >= 400 && code < 500 {
		return err
	}
	var ok bool
	tries := 0
	failed := s.until(ctx, func() (_ bool, err error) {
		tries++
		ok, err = happened()
		return ok || tries == searches, err
	})
	if failed != nil || !ok {
		return err
	}
	return nil
}

// fetch returns the value under key in a JSON answer, and the whole answer.
// Gophercloud's own readers take a missing key for an empty result.
func fetch[T any](ctx context.Context, service *gophercloud.ServiceClient, from, key string) (*T, map[string]json.RawMessage, error) {
	var body map[string]json.RawMessage
	if _, err := service.Get(ctx, from, &body, nil); err != nil {
		if err = explain(err); statusOf(err) == 0 {
			err = fmt.Errorf("no usable answer from %s: %w", from, err)
		}
		return nil, nil, err
	}
	var value *T
	if err := json.Unmarshal(body[key], &value); err != nil || value == nil {
		return nil, nil, fmt.Errorf("the answer from %s holds no valid %q", from, key)
	}
	return value, body, nil
}

// list returns all pages of a list.
func list[T interface{ id() string }](ctx context.Context, service *gophercloud.ServiceClient, path, key string) ([]T, error) {
	at, err := url.Parse(service.ServiceURL(path))
	if err != nil {
		return nil, err
	}
	var all []T
	seen := map[string]bool{}
	for {
		page, body, err := fetch[[]T](ctx, service, at.String(), key)
		if err != nil {
			return nil, err
		}
		for _, o := range *page {
			if o.id() == "" || seen[o.id()] {
				return nil, fmt.Errorf("the list at %s has an entry whose id is missing or repeated", at)
			}
			seen[o.id()] = true
		}
		all = append(all, *page...)

		next, err := nextPage(body, key)
		switch {
		case err != nil, next != nil && len(*page) == 0:
			return nil, fmt.Errorf("the list at %s breaks off", at)
		case next == nil:
			return all, nil
		}
		query := at.Query()
		maps.Copy(query, next)
		at.RawQuery = query.Encode()
	}
}

// nextPage returns the query of the next page, or nil. The rest of the link is
// not used: behind a proxy it names a host that only the cloud can reach.
func nextPage(body map[string]json.RawMessage, key string) (url.Values, error) {
	var next string
	var links []struct{ Rel, Href string }
	var err error
	if glance, ok := body["next"]; ok {
		err = json.Unmarshal(glance, &next)
	} else if others, ok := body[key+"_links"]; ok {
		err = json.Unmarshal(others, &links)
	}
	for _, link := range links {
		if link.Rel == "next" {
			next = link.Href
		}
	}
	if err != nil || next == "" {
		return nil, err
	}
	_, query, _ := strings.Cut(next, "?")
	return url.ParseQuery(query)
}

// A refusal is an answer with an unexpected status, cut down to what is safe
// and useful to show.
type refusal struct {
	request string
	status  int
	message string
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %d %s: %s", r.request, r.status, http.StatusText(r.status), r.message), ": ")
}

// explain replaces gophercloud's errors that quote a whole answer.
func explain(err error) error {
	if _, ok := errors.AsType[*gophercloud.ErrUnableToReauthenticate](err); ok {
		return &refusal{"renewing the token", http.StatusUnauthorized, "the credentials no longer work"}
	}
	answer, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err)
	if !ok {
		return err
	}
	r := &refusal{request: answer.Method + " " + answer.URL, status: answer.Actual}
	// Each service wraps its message in one key, whose name varies.
	var faults map[string]struct{ Message string }
	if json.Unmarshal(answer.Body, &faults) == nil {
		for _, fault := range faults {
			r.message += discreet(fault.Message)
		}
	}
	return r
}

// discreet withholds a message that repeats user data or a password, as
// Nova's does when it rejects a request.
func discreet(message string) string {
	const encodedHeader = "I2Nsb3VkLWNvbmZp" // "#cloud-confi" in base64
	for _, sign := range []string{"user_data", "adminPass", "#cloud-config", encodedHeader} {
		if strings.Contains(message, sign) {
			return "the message is withheld, because it quotes the server's user data or password"
		}
	}
	return strings.Join(strings.Fields(message), " ")
}

// statusOf returns the HTTP status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func unlessGone(err error) error {
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
