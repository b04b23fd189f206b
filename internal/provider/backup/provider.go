// Package backup keeps the restic repository, and on each VM a timer for each of its services' data.
// So no laptop or pipeline has to be awake for a backup.
package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/restic"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/storage"
)

// Config is what a Provider takes from the other parts of a run.
type Config struct {
	Pool    *remote.Pool
	Fleet   *runner.Fleet
	Secrets fill.Secrets
	Homes   Homes
	// Repository is nil without [backup].
	Repository storage.Opener
}

// Homes knows where the controller has its own.
type Homes interface {
	// Home does no I/O.
	Home(vm string) string
}

// Provider is the resource.Provider for backups.
type Provider struct {
	cfg Config
	run *resource.Run

	// What Read found.
	sites      runner.Inventory
	repository *storage.Repository
	wanted     map[string]timer
	exists     bool
	// trouble is why the repository could not be read, or opened.
	trouble error
}

// A timer is the task that a VM is to have.
type timer struct {
	runner.Task
	vm string
}

// New returns a provider for an environment that has SSH. It contacts nothing.
func New(cfg Config, run *resource.Run) *Provider { return &Provider{cfg: cfg, run: run} }

// Read asks the VMs for their timers, and the bucket whether it has the repository. That one cannot be
// read stops only the changes to backups: a deploy in an emergency should not wait for a bucket.
func (p *Provider) Read(ctx context.Context) (err error) {
	p.wanted, p.trouble = map[string]timer{}, nil
	p.sites, err = p.cfg.Fleet.Inventory(ctx, &p.run.Facts, resource.KindBackup)
	if err != nil || p.cfg.Repository == nil {
		return err
	}
	p.repository, err = p.cfg.Repository(ctx)
	if err != nil {
		return err
	}
	env := p.run.Env
	for _, s := range env.BackedUp() {
		places := storage.PlacesOf(&s.Spec, s.Saving.Mounts)
		p.want(s.Node(), storage.Backup(s.Name, s.Count(), places, *s.Saving, p.repository))
	}
	if master := env.Master(); master != "" {
		home := []storage.Place{{Path: p.cfg.Homes.Home(master) + "/.orca", Saved: "/home"}}
		how := resource.Saving{Method: resource.ByFiles, Schedule: env.Backups.Schedule, Keep: env.Backups.Keep}
		p.want(master, storage.Backup(resource.ControllerHome, 1, home, how, p.repository))
	}
	p.exists, p.trouble = p.repository.Exists(ctx)
	writes := slices.ContainsFunc(p.Diff().Changes, func(c resource.Change) bool { return c.Action != resource.Delete })
	if p.exists && writes { // opening it takes a moment, by design
		if _, err := p.repository.Snapshots(ctx); !errors.Is(err, restic.ErrDamaged) {
			p.trouble = err
		}
	}
	return nil
}

func (p *Provider) want(vm string, t runner.Task) {
	t.Cluster = p.run.Env.Cluster
	p.wanted[t.Address.Name()] = timer{t, vm}
}

// Skip implements resource.Provider.
func (p *Provider) Skip(resource.State) { p.sites, p.wanted = nil, nil }

// Complete implements resource.Provider.
func (*Provider) Complete(context.Context) {}

// Finish implements resource.Provider.
func (*Provider) Finish(context.Context) error { return nil }

func (p *Provider) match(name string) runner.Match {
	if t, wanted := p.wanted[name]; wanted {
		return p.sites.Match(name, p.sites[t.vm])
	}
	return p.sites.Match(name, nil)
}

// initiator returns the VM on which the repository is made: always the same, which locks two attempts apart.
func (p *Provider) initiator() string {
	env := p.run.Env
	if len(env.VMs) == 0 {
		return ""
	}
	return cmp.Or(env.Master(), env.VMs[0].Name)
}

// Diff compares each timer with its script and its units.
func (p *Provider) Diff() (d resource.Diff) {
	env, at := p.run.Env, resource.KindRepository.Address(p.run.Env.Cluster)
	if s := p.sites[p.initiator()]; env.Backups != nil && !p.exists && p.trouble == nil && s != nil {
		fields := []resource.Field{resource.Added("url", env.Backups.URL)}
		d.Add(resource.Change{Address: at, Action: resource.Create, Forecast: s.Unborn, Fields: fields})
	}
	var writing []resource.Address
	for _, name := range p.sites.Names(slices.Collect(maps.Keys(p.wanted))...) {
		m, c := p.match(name), resource.Change{Address: resource.KindBackup.Address(name)}
		t, wanted := p.wanted[name]
		switch s := env.Service(name); {
		case !wanted && env.Backups != nil && (s == nil || s.Held != "") && p.run.Facts.MayStay(name):
			// A service that stays keeps its backups.
		case !wanted:
			c.Action, c.VM, c.Found, c.Reason = resource.Delete, m.Elsewhere[0].VM, m.Found(), "its snapshots stay in the bucket"
			d.Add(c)
		case m.Home != nil && (m.Home.Compare(t.Task, m.Have) != runner.Drift{} || len(m.Elsewhere) > 0):
			c.VM, c.Forecast, c.Found, c.Secrets = t.vm, m.Home.Unborn, m.Found(), env.Backups.Secrets()
			c.Needs, c.After = []resource.Address{at}, []resource.Address{resource.KindService.Address(name)}
			describe(&c, m, t)
			d.Add(c)
			writing = append(writing, c.Address)
		}
	}
	if p.trouble != nil {
		why, hint, _ := strings.Cut(p.trouble.Error(), "\n")
		d.Obstacles = append(d.Obstacles, resource.Obstacle{
			Message: why, Hint: hint + " To apply the rest meanwhile, add --exclude backup,repository.", Among: append(writing, at),
		})
		if len(writing) == 0 {
			d.Noticef(at, "%s", why)
		}
	}
	return d
}

func describe(c *resource.Change, m runner.Match, t timer) {
	c.Action = resource.Create
	was, now := map[string]string{}, settings(t.Description, t.vm)
	if copies := m.Copies(); len(copies) > 0 && copies[0].Details != nil {
		c.Action, was = resource.Update, settings(copies[0].Description, t.vm)
		if m.Have == nil {
			was["vm"] = m.Elsewhere[0].VM
		}
	}
	for _, key := range []string{"vm", "method", "takes", "schedule", "keep", "url"} {
		if _, had := was[key]; !had && key != "vm" && key != "url" && key != "takes" && key != "keep" {
			c.Fields = append(c.Fields, resource.Added(key, now[key]))
		} else if had && was[key] != now[key] {
			c.Fields = append(c.Fields, resource.Changed(key, was[key], now[key]))
		}
	}
	if len(c.Fields) == 0 {
		c.Reason = "a credential has a new value, or its script or timer differs on the VM"
	}
}

func settings(t runner.Description, vm string) map[string]string {
	var timed storage.Timed
	_ = json.Unmarshal(t.Details, &timed) // what is missing shows as changed
	return map[string]string{
		"vm": vm, "method": string(timed.Method), "takes": strings.Trim(fmt.Sprint(timed.Places), "[]"), "schedule": t.Schedule.String(),
		"keep": timed.Keep.String(), "url": timed.URL,
	}
}

// Apply carries out one change.
func (p *Provider) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	at := changes[0].Address
	if at.Kind() == resource.KindRepository {
		vm, err := storage.Connect(ctx, p.cfg.Pool, p.run.Env, p.initiator())
		if err == nil {
			_, err = vm.Do(ctx, storage.Request{Op: storage.Init, Service: "_repository", Repository: p.repository})
		}
		return err
	}
	m := p.match(at.Name())
	if err := m.Withdraw(ctx, progress); err != nil || m.Home == nil {
		return err
	}
	return m.Home.Install(ctx, p.wanted[at.Name()].Task, m.Have)
}
