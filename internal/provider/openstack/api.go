package openstack

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
)

const (
	// novaVersion is the first in which a server tells its flavor's name and size.
	novaVersion = "2.47"
	// patience bounds one wait. A resize copies a whole disk.
	patience = 45 * time.Minute
	// searches is how often a write with an open outcome is looked for. That takes
	// eight seconds at least, and on a cloud that is slow to answer up to searchTime.
	searches   = 24
	searchTime = time.Minute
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

	networks *collection[network]
	subnets  *collection[subnet]
	routers  *collection[router]
	groups   *collection[group]
	ports    *collection[port]
	ips      *collection[floatingIP]
	servers  *collection[server]
	volumes  *collection[volume]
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
	a.nova, err = openstack.NewComputeV2(client, where)
	if err != nil {
		return nil, err
	}
	a.neutron, err = openstack.NewNetworkV2(client, where)
	if err != nil {
		return nil, err
	}
	a.cinder, err = openstack.NewBlockStorageV3(client, where)
	if err != nil {
		return nil, err
	}
	a.glance, err = openstack.NewImageV2(client, where)
	if err != nil {
		return nil, err
	}
	a.nova.Microversion = novaVersion

	// Neutron also lists what other projects share, and all of it to an admin.
	own := "?project_id=" + url.QueryEscape(s.project)
	a.networks = &collection[network]{session: s, service: a.neutron, path: "networks", query: "", key: "network"}
	a.subnets = &collection[subnet]{session: s, service: a.neutron, path: "subnets", query: own, key: "subnet"}
	a.routers = &collection[router]{session: s, service: a.neutron, path: "routers", query: own, key: "router"}
	a.groups = &collection[group]{session: s, service: a.neutron, path: "security-groups", query: own, key: "security_group"}
	a.ports = &collection[port]{session: s, service: a.neutron, path: "ports", query: own, key: "port"}
	a.ips = &collection[floatingIP]{session: s, service: a.neutron, path: "floatingips", query: own, key: "floatingip"}
	a.servers = &collection[server]{session: s, service: a.nova, path: "servers", query: "/detail", key: "server"}
	a.volumes = &collection[volume]{session: s, service: a.cinder, path: "volumes", query: "/detail", key: "volume"}
	return a, nil
}

// until calls done at intervals, until it reports true or fails. A cloud that is
// slow to answer is asked less often, since each look takes from the work itself.
func (s session) until(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("OpenStack has not finished after %v", patience))
	defer cancel()
	for start := time.Now(); ; {
		asked := time.Now()
		if ok, err := done(); ok || err != nil {
			return err
		}
		pause := s.poll
		if pause == 0 {
			pause = min(max(time.Since(start)/10, 2*time.Since(asked), 200*time.Millisecond), 5*time.Second)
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
	if ok, _ := s.search(ctx, happened); ok {
		return nil
	}
	return err
}

// search reports whether a write that the cloud may still be working on takes effect.
func (s session) search(ctx context.Context, happened func() (bool, error)) (ok bool, err error) {
	tries, start := 0, time.Now()
	err = s.until(ctx, func() (_ bool, err error) {
		tries++
		ok, err = happened()
		return ok || tries == searches || time.Since(start) > searchTime, err
	})
	return ok && err == nil, err
}
