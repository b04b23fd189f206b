// Package openstack makes an OpenStack project hold an environment's VMs, each
// with its port, firewall, floating IP and volumes, on one private network.
//
// Each kind of resource has a file, with a diff function that compares and an
// apply function that converges. An apply function looks at the object as it
// is now and does only what is left, and every step leaves something that the
// next diff can see. That is what makes a killed run safe to repeat.
//
// Remarks on how the APIs behave were seen on OpenStack Zed. Those on SysEleven
// come from its documentation of September 2025.
package openstack

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/resource"
)

// Config is what a Provider takes from the process.
type Config struct {
	// Getenv looks up the OS_* variables, HOME and XDG_CONFIG_HOME.
	Getenv func(string) string
	// HTTP sends every request. Timeouts and the retrying of reads are its job.
	HTTP *http.Client
	// HTTPWithTLS returns a client to use instead, when the credentials come
	// with TLS settings such as a CA. If it is nil, such settings are an error.
	HTTPWithTLS func(*tls.Config) *http.Client
	// Poll is the pause between looks at something that takes time. With 0,
	// it starts at 200 ms and grows.
	Poll time.Duration
	// AwaitNode, if set, waits for a VM's node to be back on the controller. It
	// is called when an existing server has been started again, and never for
	// a new one.
	AwaitNode func(ctx context.Context, vm string) error
	// Unmount, if set, has a server that runs and stays let go of a volume that is to be removed.
	Unmount func(ctx context.Context, vm, volumeID string) error
}

// A Provider is the resource.Provider for OpenStack.
type Provider struct {
	cfg Config
	run *resource.Run

	// Read sets these, and nothing else changes them.
	api     *api
	found   *inventory
	catalog *catalog // nil if nothing has to change

	claims []claim // see Claim

	mu       sync.Mutex
	machines map[string]*sync.Mutex // see lockServer
}

// New returns a provider for a run whose environment has a Cloud. It does no I/O.
func New(cfg Config, run *resource.Run) *Provider {
	return &Provider{cfg: cfg, run: run}
}

// Read logs in and lists what the project holds. Flavors, images and quotas
// are fetched only if something has to change.
func (p *Provider) Read(ctx context.Context) error {
	if err := p.read(ctx); err != nil {
		return err
	}
	for _, vm := range p.run.Env.VMs {
		var public string
		if ip := p.found.ip(vm.Name); ip != nil {
			public = ip.Address
		}
		p.run.Facts.SetPublicIP(vm.Name, public)
		state := resource.Up
		if p.found.server(vm.Name) == nil || p.host(&vm) == nil && p.run.Options.Selects(resource.KindVM.Address(vm.Name)) {
			state = resource.Unborn
		} else if !p.found.running(vm.Name) || !p.found.port(vm.Name).has(vm.PrivateIP) || vm.PublicIP && (public == "" || p.found.ip(vm.Name).PortID == "") {
			state = resource.Down
		}
		p.run.Facts.SetState(vm.Name, state)
		p.run.Facts.SetServer(vm.Name, p.describe(vm.Name))
		if state == resource.Unborn && slices.ContainsFunc(vm.Volumes, func(v resource.Volume) bool {
			found := p.found.volumes.ours[resource.KindVolume.Address(vm.Name, v.Name)]
			return v.Mount != "" && found != nil && found.attachedTo(p.found.server(vm.Name))
		}) {
			p.run.Facts.SetKeepsDisks(vm.Name)
		}
	}
	return nil
}

// describe returns what the provider of hosts needs to know of a VM.
func (p *Provider) describe(vm string) resource.Server {
	s := p.found.server(vm)
	out := resource.Server{Built: s != nil && s.Metadata[cloudInitKey] != "", Volumes: map[string]string{}}
	for i := range p.found.volumes.all {
		out.ProjectVolumes = append(out.ProjectVolumes, p.found.volumes.all[i].ID)
	}
	for a, v := range p.found.volumes.ours {
		if name, ok := strings.CutPrefix(a.Name(), vm+"/"); ok {
			out.Volumes[name] = v.ID
		}
	}
	return out
}

func (p *Provider) read(ctx context.Context) (err error) {
	p.catalog, p.machines = nil, map[string]*sync.Mutex{}
	if p.api, err = login(ctx, p.cfg, p.run.Env.Cloud.Name, p.run.Env.Cluster); err != nil {
		return err
	}
	if p.found, err = p.api.inventory(ctx); err != nil {
		return err
	}
	// The Facts may still be incomplete, but they only decide on the removal
	// of rules, which needs no catalog.
	if len(p.Diff().Changes) > 0 {
		p.catalog, err = p.api.catalog(ctx)
	}
	return err
}

// Apply carries out changes from Diff.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	if progress == nil {
		progress = func(string) {}
	}
	for _, c := range changes {
		if err := p.apply(ctx, c, progress); err != nil {
			return err
		}
	}
	return nil
}

func (p *Provider) apply(ctx context.Context, c resource.Change, progress func(string)) error {
	if c.Action == resource.Delete {
		return p.remove(ctx, c.Address, progress)
	}
	vm := p.run.Env.VM(c.VM)
	switch c.Address.Kind() {
	case resource.KindNetwork:
		return p.applyNetwork(ctx)
	case resource.KindFirewall:
		return p.applyFirewall(ctx, vm)
	case resource.KindPort:
		return p.applyPort(ctx, vm, progress)
	case resource.KindIP:
		return p.applyIP(ctx, vm)
	case resource.KindVolume:
		return p.applyVolume(ctx, vm, c, progress)
	case resource.KindVM:
		return p.applyServer(ctx, vm, c, progress)
	}
	return fmt.Errorf("%s is not an OpenStack resource", c.Address)
}

func (p *Provider) remove(ctx context.Context, a resource.Address, progress func(string)) error {
	if err := p.removeSpares(ctx, p.found, func(at resource.Address) bool { return at == a }); err != nil {
		return err
	}
	switch a.Kind() {
	case resource.KindNetwork:
		return p.removeNetwork(ctx)
	case resource.KindFirewall:
		if g := p.found.groups.ours[a]; g != nil {
			return p.api.groups.delete(ctx, g.ID)
		}
		return p.removeRules(ctx, a, p.found.group(vmOf(a)))
	case resource.KindPort:
		return p.api.ports.delete(ctx, p.found.ports.ours[a].ID)
	case resource.KindIP:
		return p.api.ips.delete(ctx, p.found.ips.ours[a].ID)
	case resource.KindVolume:
		return p.removeVolume(ctx, vmOf(a), p.found.volumes.ours[a].ID, progress)
	case resource.KindVM:
		return p.removeServer(ctx, p.found.servers.ours[a], progress)
	}
	return fmt.Errorf("%s is not an OpenStack resource", a)
}

// lockServer keeps a VM's changes from acting on its server at the same time,
// which Nova would refuse.
func (p *Provider) lockServer(vm string) (unlock func()) {
	p.mu.Lock()
	if p.machines[vm] == nil {
		p.machines[vm] = new(sync.Mutex)
	}
	m := p.machines[vm]
	p.mu.Unlock()
	m.Lock()
	return m.Unlock
}
