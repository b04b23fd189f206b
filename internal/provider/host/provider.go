// Package host keeps what lies on the VMs themselves: the controller and its
// agents, Docker's registry settings, nftables rules, and files.
//
// Each of those is a bundle: some files, and what it takes for them to come into
// effect. A list on the VM says which bundles are ours (list.go). A bundle is
// entered there as pending before its first file is written, and settled once it
// is in effect, so that a run that is killed in between is found out.
package host

import (
	"context"
	"crypto/x509"
	"io"
	"sync"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// Config is what a Provider takes from the other parts of a run.
type Config struct {
	Pool *remote.Pool
	// Secret looks up a value that has been fetched. It does no I/O.
	Secret func(name string) (secret.Value, bool)
	// Token is the token for a new cluster, unless the secret ORCA_TOKEN exists.
	Token secret.Value
	// OpenBinary opens the controller's binary, where that is a local file.
	OpenBinary func() (io.ReadCloser, error)
	// AwaitNode waits for a VM whose controller has started, and for the agents that it had.
	AwaitNode func(ctx context.Context, vm string, agents []string) error
}

// Provider is the resource.Provider for hosts.
type Provider struct {
	cfg Config
	run *resource.Run

	// What Read found.
	hosts    map[string]*host // without those that cannot be looked at yet
	master   master
	outdated map[string][]string // by agent, the services that it replaces when it reconnects
	checksum string              // of the controller's binary
	claimed  []*host
}

// New returns a provider for a run whose environment has SSH. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider { return &Provider{cfg: cfg, run: run} }

// Read looks at every VM that is up. One that is yet to be built counts as blank.
func (p *Provider) Read(ctx context.Context) (err error) {
	if p.checksum, err = p.wantedChecksum(); err != nil {
		return err
	}
	p.hosts, p.master = map[string]*host{}, master{served: map[string]*x509.Certificate{}}
	p.outdated = map[string][]string{}
	var mu sync.Mutex
	var reads multierror.Group
	for i := range p.run.Env.VMs {
		vm := &p.run.Env.VMs[i]
		reads.Go(func() (err error) {
			h := newHost(vm, p.run.Env.Cluster)
			var outdated []string
			switch {
			case p.run.Facts.State(vm.Name) == resource.Unborn:
				h.unborn = true
			case p.cfg.Pool.Reachable(vm.Name):
				err = p.read(ctx, h)
				if err == nil && vm.Master {
					err = p.readMaster(ctx, h)
				} else if err == nil {
					outdated, err = p.readOutdated(ctx, vm.Name)
				}
			default:
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			p.hosts[vm.Name], p.outdated[vm.Name] = h, outdated
			return err
		})
	}
	return reads.Wait().ErrorOrNil()
}

// Unseen returns the VMs that Read could not look at, because they or the jump
// VM are not up yet.
func (p *Provider) Unseen() (vms []string) {
	for _, vm := range p.run.Env.VMs {
		if h := p.hosts[vm.Name]; h == nil || h.unborn {
			vms = append(vms, vm.Name)
		}
	}
	return vms
}

// Controller reports whether the master has a controller, and whether that runs. One
// whose records have outlived the server counts, although it is yet to be installed again.
func (p *Provider) Controller() (exists, running bool) {
	h := p.hosts[p.run.Env.Master()]
	if h == nil || h.unborn && p.run.Facts.KeepsDisks(h.vm.Name) {
		return true, false
	}
	return h.files[unitPath(h.vm)] != nil || p.master.hasRecords, h.active
}

// Apply carries out one change.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	c := changes[0]
	h := p.hosts[c.VM]
	w, err := p.writer(ctx, h, progress)
	if err != nil {
		return err
	}
	for _, b := range p.bundles(h, new(resource.Diff)) {
		if b.address == c.Address {
			return w.apply(ctx, b)
		}
	}
	return w.remove(ctx, c.Address)
}
