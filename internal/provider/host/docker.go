package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"yourplatform.com/orca/internal/guest"
	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// Docker gives a bridge an MTU of 1500 whatever the server's network carries, and
// a bridge keeps the one that it was made with. The controller asks for none, and
// before Docker 24 there is no default to set. But it takes a network that exists
// as it is, so on a smaller network each is made here first.

const (
	dockerMTU = 1500
	mtuOption = "com.docker.network.driver.mtu"
	// layersPath is empty unless containerd keeps the images. Its store of blobs is not: any Docker has manifests there.
	layersPath = guest.ContainerdRoot + "/io.containerd.snapshotter.v1.overlayfs/snapshots"
)

// A link is the part of `ip -json address` that matters here.
type link struct {
	Name      string `json:"ifname"`
	MTU       int    `json:"mtu"`
	State     string `json:"operstate"`
	Addresses []struct {
		Local netip.Addr `json:"local"`
	} `json:"addr_info"`
}

// readLinks returns a VM's links and the MTU of its private network, which is Docker's if nothing tells.
func readLinks(ctx context.Context, conn *remote.Conn, vm *resource.VM) (links []link, mtu int, err error) {
	out, err := conn.Run(ctx, "ip", "-json", "address")
	if remote.Failed(err) {
		return nil, dockerMTU, nil
	} else if err != nil {
		return nil, 0, err
	}
	if err := json.Unmarshal([]byte(out), &links); err != nil {
		return nil, 0, fmt.Errorf("ip address: %w", err)
	}
	for _, l := range links {
		for _, address := range l.Addresses {
			if address.Local == vm.PrivateIP {
				return links, l.MTU, nil
			}
		}
	}
	return links, dockerMTU, nil
}

// readDocker finds where the images are, and the bridges in use that are too wide for the network.
func (r *reader) readDocker(ctx context.Context) error {
	layers, err := r.fs.ReadDir(layersPath)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %w", layersPath, err)
	}
	r.containerdImages = len(layers) > 0
	links, mtu, err := readLinks(ctx, r.conn, r.vm)
	if err != nil {
		return err
	}
	r.mtu = mtu
	wide := func(bridge string) bool {
		return slices.ContainsFunc(links, func(l link) bool { return l.Name == bridge && l.State == "UP" && l.MTU > mtu })
	}
	if wide("docker0") {
		r.wideNetworks = []string{"bridge"}
	}
	if !slices.ContainsFunc(links, func(l link) bool { return strings.HasPrefix(l.Name, "br-") && wide(l.Name) }) {
		return nil
	}
	networks, err := r.conn.Run(ctx, "docker", "network", "ls", "--format", "{{.ID}} {{.Name}}")
	if err != nil && !remote.Failed(err) {
		return err
	}
	for line := range strings.Lines(networks) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); wide("br-" + id) {
			r.wideNetworks = append(r.wideNetworks, name)
		}
	}
	return nil
}

// noticeDocker tells of what cannot be set right without restarting containers.
func (h *host) noticeDocker(d *resource.Diff, env string) {
	a := resource.KindRegistry.Address(h.vm.Name)
	for _, name := range h.wideNetworks {
		remedy := fmt.Sprintf("stop its services (`orca stop --env %s SERVICE`), run `docker network rm %s` there, and apply",
			env, name)
		if name == "bridge" {
			remedy = fmt.Sprintf(`set "mtu" in %s, and restart Docker`, daemonPath)
		}
		d.Noticef(a, "Docker's network %s has a larger MTU than the VM's %d, so large packets can get lost; to mend it, %s",
			name, h.mtu, remedy)
	}
	mounted := func(path string) bool { return strings.Contains(h.text("/proc/mounts"), " "+path+" ") }
	if h.containerdImages && mounted(guest.DockerRoot) && !mounted(guest.ContainerdRoot) {
		d.Noticef(a, "Docker's images are on the root disk, in %s; a server that orca builds anew has them on the volume",
			guest.ContainerdRoot)
	}
}

// MakeNetworks makes the networks that a service joins, where the controller
// would give them too large an MTU. It needs no Read.
func (p *Provider) MakeNetworks(ctx context.Context, spec *resource.Spec) error {
	vm := p.run.Env.VM(spec.Node())
	if vm == nil {
		return nil
	}
	conn, err := p.cfg.Pool.Conn(ctx, vm.Name)
	if err != nil {
		return err
	}
	return makeNetworks(ctx, conn, vm, spec.Networks(), hasJobs(p.run.Env, vm))
}

// makeAllNetworks is for a node that is about to start. The controller may have
// services on record for it, and does not wait for us to send those.
func (w *writer) makeAllNetworks(ctx context.Context) error {
	var names []string
	for _, a := range w.run.Env.ServicesOn(w.vm.Name) {
		names = union(names, w.run.Env.Service(a.Name()).Networks())
	}
	return makeNetworks(ctx, w.conn, w.vm, names, hasJobs(w.run.Env, w.vm))
}

func hasJobs(env *resource.Environment, vm *resource.VM) bool {
	return slices.ContainsFunc(env.Jobs, func(j resource.Job) bool { return j.Node() == vm.Name })
}

// makeNetworks leaves them to the controller if its MTU will do, unless they are shared with jobs, which need them earlier.
func makeNetworks(ctx context.Context, conn *remote.Conn, vm *resource.VM, names []string, shared bool) error {
	_, mtu, err := readLinks(ctx, conn, vm)
	if err != nil || mtu >= dockerMTU && !shared {
		return err
	}
	option := mtuOption + "=" + strconv.Itoa(min(mtu, dockerMTU))
	for _, name := range names {
		// Docker before 25 lets two that are made at once have the same name, hence the lock.
		_, err := conn.Run(ctx, "flock", "/run/orca-networks.lock", "docker", "network", "create", "--opt", option, name)
		if err != nil && !strings.Contains(err.Error(), "already exists") {
			return fmt.Errorf("making the network %s on %s: %w", name, vm.Name, err)
		}
	}
	return nil
}
