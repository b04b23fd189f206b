// Package images has each VM pull what a round is about to run, before any service is changed and
// outside the controller's lock. It keeps each service's last versions for a rollback, and removes the rest.
package images

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

const kind resource.Kind = "image" // image/<vm>/<reference>

// Config is what a Provider takes from the other parts of a run.
type Config struct {
	Pool     *remote.Pool
	Services Services
}

// Services is the controller, as far as images go. Neither method does I/O.
type Services interface {
	// Presence returns nil for a service that the controller lacks, and says whether that has been read.
	Presence(service string) (p *resource.Presence, known bool)
	// Matches reports whether a service has passed its gate as the tree has it.
	Matches(service string) bool
}

// Provider is a resource.Preparer. It has nothing for a plan.
type Provider struct {
	cfg Config
	run *resource.Run
}

// New returns a provider for an environment that has SSH. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider { return &Provider{cfg, run} }

// Read implements resource.Provider.
func (*Provider) Read(context.Context) error { return nil }

// Skip implements resource.Provider.
func (*Provider) Skip(resource.State) {}

// Complete implements resource.Provider.
func (*Provider) Complete(context.Context) {}

// Diff implements resource.Provider.
func (*Provider) Diff() resource.Diff { return resource.Diff{} }

// A need is what a round takes from one VM's images.
type need struct {
	// users has, by image, the changes that run it. Those of fresh are pulled even if they are there.
	users map[string][]resource.Address
	fresh map[string]bool
	// outgoing has, by service, the image of the healthy version that the round replaces.
	outgoing map[string]string
}

// Prepare returns a change for each image that has to be pulled.
func (p *Provider) Prepare(ctx context.Context, round []resource.Change) (pulls []resource.Change, err error) {
	var mu sync.Mutex
	var vms errgroup.Group
	for vm, n := range p.needs(round) {
		vms.Go(func() error {
			missing, err := p.stockUp(ctx, vm, n)
			if err != nil {
				return fmt.Errorf("%s: %w", vm, err)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, image := range missing {
				pulls = append(pulls, resource.Change{Address: kind.Address(vm, image), Action: resource.Pull, VM: vm, For: n.users[image]})
			}
			return nil
		})
	}
	err = vms.Wait()
	slices.SortFunc(pulls, func(a, b resource.Change) int { return strings.Compare(string(a.Address), string(b.Address)) })
	return pulls, err
}

func (p *Provider) needs(round []resource.Change) map[string]*need {
	env, needs := p.run.Env, map[string]*need{}
	unborn := p.unbornRegistries(round)
	add := func(by resource.Address, vm string, spec *resource.Spec) {
		host, _, _ := strings.Cut(spec.Image, "/")
		if spec.Image == "" || spec.PullPolicy == "never" || spec.Count() == 0 || unborn[host] || !p.answers(vm) {
			return
		}
		if needs[vm] == nil {
			needs[vm] = &need{map[string][]resource.Address{}, map[string]bool{}, map[string]string{}}
		}
		n := needs[vm]
		n.users[spec.Image], n.fresh[spec.Image] = append(n.users[spec.Image], by), n.fresh[spec.Image] || spec.AlwaysPulls()
	}
	for _, c := range round {
		s := env.Service(c.Address.Name())
		switch {
		case c.Action == resource.Execute:
			add(c.Address, c.VM, &env.Job(c.Address.Name()).Spec)
		case c.Address.Kind() != resource.KindService || s == nil:
		case c.Action == resource.Create || c.Restarts && c.Action != resource.Restart:
			add(c.Address, c.VM, &s.Spec)
			if was, _ := p.cfg.Services.Presence(s.Name); was != nil && was.Proven && was.VM == c.VM && needs[c.VM] != nil {
				needs[c.VM].outgoing[s.Name] = was.Image
			}
		}
		if c.Covered {
			add(c.Address, env.Service(s.Cover.Front).Node(), &resource.Spec{Image: s.Cover.Image})
		}
	}
	return needs
}

func (p *Provider) answers(vm string) bool {
	return p.run.Env.VM(vm) != nil && p.run.Facts.Missed(vm).State == resource.Up
}

// unbornRegistries returns the names and addresses of the services that do not run yet, or that a round
// updates, and so may give their name. If one is a registry, the controller pulls from it when its turn has come.
func (p *Provider) unbornRegistries(round []resource.Change) map[string]bool {
	env, hosts, updated := p.run.Env, map[string]bool{}, map[resource.Address]bool{}
	for _, c := range round {
		updated[c.Address] = c.Action != resource.Restart
	}
	runs := func(service string) bool {
		present, _ := p.cfg.Services.Presence(service)
		return present != nil && present.Runs && !updated[resource.KindService.Address(service)]
	}
	for i := range env.Services {
		s := &env.Services[i]
		if runs(s.Name) && (s.Behind == "" || runs(s.Behind)) {
			continue
		}
		for _, domain := range s.Hostnames() {
			hosts[domain] = true
		}
		for _, port := range s.Published() {
			if number, isTCP := strings.CutSuffix(port, "/tcp"); isTCP && env.VM(s.Node()) != nil {
				for _, host := range []string{env.VM(s.Node()).PrivateIP.String(), "localhost", "127.0.0.1"} {
					hosts[host+":"+number] = true
				}
			}
		}
	}
	return hosts
}

// stockUp enters a need in a VM's stock, and returns the images to pull.
func (p *Provider) stockUp(ctx context.Context, vm string, n *need) (missing []string, err error) {
	s, err := p.open(ctx, vm)
	if err != nil {
		return nil, err
	}
	wanted := slices.Sorted(maps.Keys(n.users))
	ids, err := s.ids(ctx, wanted)
	if err != nil {
		return nil, err
	}
	for _, image := range wanted {
		if s.know(image); ids[image] == "" || n.fresh[image] {
			missing = append(missing, image)
		}
		if ids[image] != "" && n.fresh[image] {
			s.know(ids[image]) // which the pull may leave without a name
		}
	}
	for service, image := range n.outgoing {
		s.retire(service, image)
	}
	return missing, s.save()
}

// Apply pulls one image.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	vm, image, _ := strings.Cut(changes[0].Address.Name(), "/")
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	if err != nil {
		return err
	}
	err = pull(ctx, conn, p.run.Env, vm, image, progress)
	if exit, failed := errors.AsType[*remote.ExitError](err); failed {
		return resource.Hint(fmt.Errorf("%s has failed to pull %s: %s", vm, image, exit.Stderr),
			"Check its name and tag, and the login in [registry]. "+
				"To apply the rest meanwhile, add --exclude "+string(changes[0].For[0])+".")
	}
	return err
}

// Finish removes from each VM the images that are neither in use nor among a service's last versions.
func (p *Provider) Finish(ctx context.Context) error {
	if _, known := p.cfg.Services.Presence(""); !known {
		return nil
	}
	var vms errgroup.Group
	for _, vm := range p.run.Env.VMs {
		if !p.answers(vm.Name) {
			continue
		}
		vms.Go(func() error {
			s, err := p.open(ctx, vm.Name)
			if err == nil {
				err = s.thin(ctx, p.kept(vm.Name, s))
			}
			if err != nil {
				return fmt.Errorf("%s: %w", vm.Name, err)
			}
			return nil
		})
	}
	return vms.Wait()
}

// kept returns the images that a VM is to keep. It drops the versions of services that have left it.
func (p *Provider) kept(vm string, s *stock) map[string]bool {
	env, keep := p.run.Env, map[string]bool{}
	for _, w := range env.Workloads() {
		keep[w.Image] = keep[w.Image] || w.Node() == vm
		if w.Cover != nil {
			keep[w.Cover.Image] = true
		}
	}
	names := slices.Collect(maps.Keys(s.Earlier))
	for _, l := range p.run.Facts.Leftovers() {
		names = append(names, l.Name)
	}
	for _, name := range names {
		var current string
		switch present, _ := p.cfg.Services.Presence(name); {
		case p.cfg.Services.Matches(name):
			if service := env.Service(name); service.Node() == vm {
				current = service.Image
			}
		case present != nil && present.VM == vm && (env.Service(name) != nil || p.run.Facts.MayStay(name)):
			current = present.Image
		}
		if current == "" {
			delete(s.Earlier, name)
			continue
		}
		for _, image := range latest(current, s.Earlier[name]) {
			keep[image] = true
		}
	}
	return keep
}
