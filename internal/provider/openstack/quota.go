package openstack

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gophercloud/gophercloud/v2"
	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/resource"
)

// A quota is something of which a project may have only so much, as messages name it.
type quota string

const (
	quotaServers   quota = "servers"
	quotaCores     quota = "cores"
	quotaRAM       quota = "MiB of memory"
	quotaVolumes   quota = "volumes"
	quotaGigabytes quota = "GB of volumes"
	quotaNetworks  quota = "networks"
	quotaSubnets   quota = "subnets"
	quotaRouters   quota = "routers"
	quotaPorts     quota = "ports"
	quotaIPs       quota = "floating IPs"
	quotaGroups    quota = "security groups"
	quotaRules     quota = "security group rules"
)

type amounts map[quota]int

type usage struct {
	Limit int `json:"limit"` // negative for none
	Used  int `json:"used"`
}

func (a *api) quotas(ctx context.Context) (map[quota]usage, error) {
	var nova, cinder, neutron map[quota]usage
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		nova, err = limits(ctx, a.nova, map[quota][2]string{
			quotaServers: {"maxTotalInstances", "totalInstancesUsed"},
			quotaCores:   {"maxTotalCores", "totalCoresUsed"},
			quotaRAM:     {"maxTotalRAMSize", "totalRAMUsed"},
		})
		return err
	})
	g.Go(func() (err error) {
		cinder, err = limits(ctx, a.cinder, map[quota][2]string{
			quotaVolumes:   {"maxTotalVolumes", "totalVolumesUsed"},
			quotaGigabytes: {"maxTotalVolumeGigabytes", "totalGigabytesUsed"},
		})
		return err
	})
	g.Go(func() (err error) {
		neutron, err = a.networkQuotas(ctx)
		return err
	})
	if err := g.Wait(); err != nil {
		return nil, err
	}
	maps.Copy(nova, cinder)
	maps.Copy(nova, neutron)
	return nova, nil
}

// limits reads quotas from Nova or Cinder, given the keys of each one's limit and use.
func limits(ctx context.Context, service *gophercloud.ServiceClient, keys map[quota][2]string) (map[quota]usage, error) {
	from := service.ServiceURL("limits")
	answer, _, err := fetch[struct{ Absolute map[string]int }](ctx, service, from, "limits")
	if err != nil {
		return nil, err
	}
	all := map[quota]usage{}
	for q, key := range keys {
		limit, ok := answer.Absolute[key[0]]
		if !ok {
			return nil, fmt.Errorf("the answer from %s lacks a limit", from)
		}
		all[q] = usage{limit, answer.Absolute[key[1]]}
	}
	return all, nil
}

func (a *api) networkQuotas(ctx context.Context) (map[quota]usage, error) {
	from := a.neutron.ServiceURL("quotas", a.project, "details.json")
	answer, _, err := fetch[map[string]usage](ctx, a.neutron, from, "quota")
	if err != nil {
		return nil, err
	}
	all := map[quota]usage{}
	for q, key := range map[quota]string{
		quotaNetworks: "network", quotaSubnets: "subnet", quotaRouters: "router", quotaPorts: "port",
		quotaIPs: "floatingip", quotaGroups: "security_group", quotaRules: "security_group_rule",
	} {
		u, ok := (*answer)[key]
		if !ok {
			return nil, fmt.Errorf("the answer from %s lacks a limit", from)
		}
		all[q] = u
	}
	return all, nil
}

// checkQuota blocks a run that would exceed a quota. What the run frees does
// not count, since nothing makes a delete come before a create.
func (d *planner) checkQuota() {
	if d.catalog == nil {
		return
	}
	total := amounts{}
	for a := range d.selected() {
		for q, n := range d.uses[a] {
			total[q] += max(n, 0)
		}
	}
	for _, q := range slices.Sorted(maps.Keys(total)) {
		if u := d.catalog.quotas[q]; total[q] > 0 && u.Limit >= 0 && u.Used+total[q] > u.Limit {
			why := fmt.Sprintf("the project's quota of %d %s does not suffice: %d in use, and the plan needs %d more",
				u.Limit, q, u.Used, total[q])
			d.out.Block("", why, "Free some first, or ask the cloud's operator for more.")
		}
	}
}

// selected returns the changes that the run selects, and those that they need.
func (d *planner) selected() map[resource.Address]bool {
	needs := map[resource.Address][]resource.Address{}
	var queue []resource.Address
	for _, c := range d.out.Changes {
		needs[c.Address] = c.Needs
		if d.run.Options.Selects(c.Address) {
			queue = append(queue, c.Address)
		}
	}
	selected := map[resource.Address]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if a := queue[0]; !selected[a] && !d.run.Options.Excludes(a) {
			selected[a] = true
			queue = append(queue, needs[a]...)
		}
	}
	return selected
}
