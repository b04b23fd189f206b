package openstack

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"strings"
	"sync"

	"github.com/gophercloud/gophercloud/v2"

	"yourplatform.com/orca/internal/resource"
)

// A collection is the objects of one type.
type collection[T marked] struct {
	session
	service *gophercloud.ServiceClient
	path    string
	query   string // follows path in the URL of the list
	key     string // wraps one object in JSON; with an s, a list of them

	mu   sync.Mutex
	made map[resource.Address]string // IDs of what this session has created
}

func (c *collection[T]) list(ctx context.Context) (listing[T], error) {
	all, err := list[T](ctx, c.service, c.path+c.query, c.key+"s")
	return index(all, c.session), err
}

func (c *collection[T]) get(ctx context.Context, id string) (*T, error) {
	o, _, err := fetch[T](ctx, c.service, c.service.ServiceURL(c.path, id), c.key)
	if err == nil && (*o).id() != id {
		return nil, fmt.Errorf("asked for %s %s and got something else", c.key, id)
	}
	return o, err
}

// create returns the object for which a create call was sent. If the answer
// was lost the call may have worked, and a second one would double the object,
// so it is looked for by its mark.
func (c *collection[T]) create(ctx context.Context, a resource.Address, sent gophercloud.Result) (*T, error) {
	var answer map[string]T
	err := explain(sent.ExtractInto(&answer))
	if o := answer[c.key]; err == nil && o.id() != "" {
		c.remember(a, o.id())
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
	c.remember(a, (*o).id())
	return o, nil
}

func (c *collection[T]) remember(a resource.Address, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		c.made = map[resource.Address]string{}
	}
	c.made[a] = id
}

// idAt returns the ID of the object at an address, be it new or found earlier.
func (c *collection[T]) idAt(found listing[T], a resource.Address) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id, ok := c.made[a]; ok {
		return id, nil
	}
	if o := found.ours[a]; o != nil {
		return (*o).id(), nil
	}
	return "", fmt.Errorf("%s does not exist yet: apply it first", a)
}

// delete succeeds if the object is already gone.
func (c *collection[T]) delete(ctx context.Context, id string) error {
	_, err := c.service.Delete(ctx, c.service.ServiceURL(c.path, id), nil) //nolint:bodyclose // gophercloud closes it
	return unlessGone(explain(err))
}

// await returns the object once ready accepts it.
func (c *collection[T]) await(ctx context.Context, id string, ready func(*T) (bool, error)) (o *T, err error) {
	err = c.until(ctx, func() (bool, error) {
		o, err = c.get(ctx, id)
		if err != nil {
			return false, err
		}
		return ready(o)
	})
	return o, err
}

// fetch returns the value under key in a JSON answer, and the whole answer.
// Gophercloud's own readers take a missing key for an empty result.
func fetch[T any](ctx context.Context, service *gophercloud.ServiceClient, from, key string) (*T, map[string]json.RawMessage, error) {
	var body map[string]json.RawMessage
	if _, err := service.Get(ctx, from, &body, nil); err != nil { //nolint:bodyclose // gophercloud closes it
		err = explain(err)
		if statusOf(err) == 0 {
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
