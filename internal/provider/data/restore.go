package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/storage"
)

// A Restore is a resource.Provider that replaces the data of services as they run. The
// snapshots are made ready first, so that most of what can fail does while they still serve.
type Restore struct {
	*Provider
	Services []string
	// ID, if set, is the start of a snapshot's. Otherwise the newest is taken that is not after At, unless that is zero.
	ID string
	At time.Time
	// From is where the snapshots are, which may be this environment.
	From Source

	own     *storage.Repository // nil without [backup]
	fetches map[string]storage.Request
	errs    map[string]error
}

// A Source is an environment with backups.
type Source struct {
	Env        *resource.Environment
	Secrets    fill.Secrets
	Repository storage.Opener
}

// Read implements resource.Provider.
func (r *Restore) Read(ctx context.Context) error {
	if err := r.cfg.Services.Look(ctx); err != nil {
		return err
	}
	from, err := r.From.Repository(ctx)
	if err == nil && r.cfg.Repository != nil {
		r.own, err = r.cfg.Repository(ctx)
	}
	if err != nil {
		return err
	}
	all, err := from.Snapshots(ctx)
	if err != nil && (r.ID == "" || len(all) == 0) { // with one that is damaged, the newest is not known
		return err
	}
	r.Skip(resource.Up)
	r.fetches, r.errs = map[string]storage.Request{}, map[string]error{}
	for _, name := range r.Services {
		s := r.run.Env.Service(name)
		if err := r.readSite(ctx, s.Node()); err != nil {
			return err
		}
		r.fetches[name], r.errs[name] = r.choose(s, all, from)
	}
	return nil
}

func (r *Restore) choose(s *resource.Service, all storage.Snapshots, from *storage.Repository) (storage.Request, error) {
	snapshot := all.Newest(s, r.At)
	if r.ID != "" {
		whole := all.Of(s.Name, s.RenamedFrom)
		whole = slices.DeleteFunc(whole, func(s resource.Snapshot) bool { return !strings.HasPrefix(s.ID, r.ID) })
		if snapshot = nil; len(whole) == 1 {
			snapshot = &whole[0]
		}
	}
	apply := "Run `orca apply --env " + r.run.Env.Name + "` first."
	switch present, _ := r.cfg.Services.Presence(s.Name); {
	case snapshot == nil:
		hint := fmt.Sprintf("`orca backup list --env %s %s` shows what there is.", r.From.Env.Name, s.Name)
		return storage.Request{}, resource.Hint(errors.New("it has no such snapshot"), hint)
	case present == nil:
		return storage.Request{}, resource.Hint(errors.New("the controller has no such service"),
			"To start it with its data, apply with --restore.")
	case present.VM != s.Node() || present.HasVolume && !present.Settled:
		return storage.Request{}, resource.Hint(errors.New("the tree has its data in another place than the controller does"), apply)
	case r.sites[s.Node()].journal(s.Name).Moves && !r.cfg.Services.Matches(s.Name) && present.Paused:
		return storage.Request{}, resource.Hint(errors.New("a move of its data is unfinished"), apply)
	case present.Obstacle != "":
		return storage.Request{}, errors.New(present.Obstacle)
	case len(storage.In(snapshot, r.placesOf(s))) == 0:
		return storage.Request{}, fmt.Errorf("%s has %s, and the service has none of that", storage.Describe(snapshot),
			strings.Join(snapshot.Paths, ", "))
	default:
		runs := *s
		runs.Image = cmp.Or(present.Image, s.Image) // which is what will start on the data
		if err := r.checkStranger(s, snapshot); err != nil {
			return storage.Request{}, err
		}
		return r.fetching(&runs, snapshot, storage.In(snapshot, r.placesOf(s)), from)
	}
}

// checkStranger refuses another environment's data that has other passwords or names inside. A dump of a
// known database is loaded under this environment's passwords, so there only the names count.
func (r *Restore) checkStranger(s *resource.Service, snapshot *resource.Snapshot) error {
	theirs := cmp.Or(r.From.Env.Service(s.Name), r.From.Env.Service(snapshot.Service))
	if theirs == nil || r.From.Env == r.run.Env {
		return nil
	}
	variables := []string{"POSTGRES_USER", "POSTGRES_DB", "MARIADB_DATABASE", "MARIADB_USER", "MYSQL_DATABASE", "MYSQL_USER"}
	hint := "Give it the same value in both."
	if !snapshot.Method.Dumps() || snapshot.Method == resource.ByCommand {
		variables = slices.Concat(variables, s.InitOnly, theirs.InitOnly)
		for _, password := range []string{
			"POSTGRES_PASSWORD", "MARIADB_ROOT_PASSWORD", "MARIADB_PASSWORD", "MYSQL_ROOT_PASSWORD", "MYSQL_PASSWORD",
			"MONGO_INITDB_ROOT_PASSWORD",
		} {
			if _, isDatabase := resource.DatabaseOf(s.Image); isDatabase {
				variables = append(variables, password, password+"_FILE")
			}
		}
		hint = "Give it the same value in both, or back " + s.Name + " up by a database's own method, " +
			"whose dump is loaded under the passwords here."
	}
	for _, name := range variables {
		if valueOf(s, name, r.cfg.Secrets) != valueOf(theirs, name, r.From.Secrets) {
			return resource.Hint(fmt.Errorf("%s has another value in %s, which is inside that data", name, r.From.Env.Name), hint)
		}
	}
	return nil
}

// valueOf digests a variable, or the file that it names.
func valueOf(s *resource.Service, variable string, secrets fill.Secrets) string {
	text := s.Env[variable]
	for _, f := range s.Files {
		if f.Path == string(text) {
			text = f.Content + resource.Text(resource.Digest(string(f.Bytes)))
		}
	}
	value, _ := fill.Text(text, secrets, fill.AsIs)
	return resource.Digest(value.Reveal())
}

// Complete implements resource.Provider.
func (*Restore) Complete(context.Context) {}

// Finish implements resource.Provider.
func (*Restore) Finish(context.Context) error { return nil }

// Diff returns one batch, since none of its services may start before all have their data.
func (r *Restore) Diff() (d resource.Diff) {
	const batch = "the restore"
	var others []string
	for _, name := range r.Services {
		st := step{Service: r.run.Env.Service(name)}
		if err := r.errs[name]; err != nil {
			st.block(err)
			d.Obstacles = append(d.Obstacles, st.said.Obstacles...)
			continue
		}
		fetch := r.fetches[name]
		c := resource.Change{Address: st.owner(), Action: resource.Replace, VM: st.Node(), Restarts: true, Batch: batch}
		c.Fields = []resource.Field{resource.Added("data", describe(fetch.Snapshot)+", from "+r.From.Env.Name)}
		c.DataLoss = "its data is replaced. What it has now is saved first, as a snapshot"
		if r.own == nil {
			c.DataLoss = "its data is replaced. What it has now is set aside on " + st.Node()
		}
		for _, place := range storage.NotIn(fetch.Snapshot, storage.BackedUp(st.Service)) {
			d.Noticef(st.owner(), "%s stays as it is, since %s", place, hasOnly(fetch.Snapshot))
		}
		for _, other := range r.affected(&d, name, fetch.Places) {
			c.Disrupts, others = append(c.Disrupts, resource.KindService.Address(other)), append(others, other)
		}
		d.Add(c)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(others))) {
		present, _ := r.cfg.Services.Presence(name)
		c := resource.Change{
			Address: resource.KindService.Address(name), Action: resource.Restart, VM: present.VM, Restarts: true, Batch: batch,
		}
		if c.Reason = "it is stopped meanwhile"; present.Obstacle != "" {
			d.Block(c.Address, "it has to be stopped meanwhile, but "+present.Obstacle, "")
		}
		d.Add(c)
	}
	return d
}

// affected returns the other services that run and use a service's data: through it, or by mounting the same.
func (r *Restore) affected(d *resource.Diff, name string, places []storage.Place) (others []string) {
	queue, seen := []string{name}, map[string]bool{}
	for _, s := range r.run.Env.Services {
		shares := slices.ContainsFunc(places, func(p storage.Place) bool { return mountsPlace(&s, p) })
		if shares && s.Node() == r.run.Env.Service(name).Node() {
			queue = append(queue, s.Name)
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		present, _ := r.cfg.Services.Presence(queue[0])
		if present == nil || seen[queue[0]] {
			continue
		}
		seen[queue[0]], queue = true, append(queue, present.Dependents...)
		switch {
		case slices.Contains(r.Services, queue[0]):
		case present.Paused:
			d.Noticef(resource.KindService.Address(queue[0]), "it is paused, and stays so until `orca start` or an apply")
		case present.Replicas > 0:
			others = append(others, queue[0])
		}
	}
	return others
}

// Apply implements resource.Provider.
func (r *Restore) Apply(ctx context.Context, changes []resource.Change, progress func(string)) error {
	if err := r.prepare(ctx, progress); err != nil {
		return errors.Join(fmt.Errorf("nothing was stopped or changed: %w", err), r.clearAll(ctx))
	}
	order := r.inOrder(changes)
	var err error
	for _, name := range slices.Backward(order) {
		if err == nil {
			err = r.pause(ctx, name, progress)
		}
	}
	swaps := map[string]*storage.Request{}
	for _, name := range r.Services {
		if err == nil {
			swaps[name], err = r.save(ctx, name, progress)
		}
	}
	if err != nil {
		return errors.Join(fmt.Errorf("the data is as it was: %w", err), r.clearAll(ctx), r.resume(ctx, order, progress))
	}
	// All journals come first, so that a run which is killed leaves few of these services to be mended alone.
	for _, name := range r.Services {
		if err := r.siteOf(name).record(name, storage.Journal{Phase: storage.Swapping, Swap: swaps[name]}); err != nil {
			return err
		}
	}
	for _, name := range r.Services {
		if err := r.siteOf(name).swap(ctx, r.siteOf(name).journal(name)); err != nil {
			return err
		}
	}
	return r.resume(ctx, order, progress)
}

func (r *Restore) siteOf(service string) *site { return r.sites[r.run.Env.Service(service).Node()] }

func (r *Restore) prepare(ctx context.Context, progress func(string)) error {
	for _, name := range r.Services {
		on := r.siteOf(name)
		if j := on.journal(name); j.Phase == storage.Swapping {
			if err := on.swap(ctx, j); err != nil {
				return err
			}
		}
		if r.own != nil { // which also shows that what is there can be saved
			if _, err := on.Do(ctx, storage.Request{Op: storage.Init, Service: name, Repository: r.own}); err != nil {
				return err
			}
		}
		if on.journal(name).Phase == "" { // so that an apply finds what a kill leaves
			if err := on.record(name, storage.Journal{Phase: storage.Fetching, Swap: swapOf(name, r.fetches[name].Places)}); err != nil {
				return err
			}
		}
		if err := on.fetch(ctx, r.fetches[name], progress); err != nil {
			return err
		}
	}
	return nil
}

func (r *Restore) clearAll(ctx context.Context) (err error) {
	for _, name := range r.Services {
		switch on := r.siteOf(name); {
		case ctx.Err() != nil || on.journal(name).Phase == storage.Swapping:
		case on.journal(name).Phase == storage.Fetching:
			err = errors.Join(err, on.giveUp(ctx, name, on.journal(name)))
		default:
			err = errors.Join(err, on.clear(ctx, name, r.fetches[name].Places))
		}
	}
	return err
}

// save takes the files of a stopped service, which works for a database that no longer starts too. It
// returns the request that replaces them.
func (r *Restore) save(ctx context.Context, name string, progress func(string)) (*storage.Request, error) {
	s, on, swap := r.run.Env.Service(name), r.siteOf(name), swapOf(name, r.fetches[name].Places)
	_, empty, err := on.inspect(ctx, s, swap.Places)
	full := slices.DeleteFunc(slices.Clone(swap.Places), func(p storage.Place) bool { return slices.Contains(empty, p) })
	if err != nil || r.own == nil || len(full) == 0 {
		return swap, err
	}
	progress("saving what " + name + " has now")
	present, _ := r.cfg.Services.Presence(name)
	_, err = on.Do(ctx, storage.Request{
		Op: storage.Take, Service: name, Places: full, Method: resource.ByFiles, Image: present.Image, Reason: resource.Replaced,
		Repository: r.own,
	})
	swap.Discard = true
	return swap, err
}

// inOrder returns the services of some changes, each after those that it depends on.
func (r *Restore) inOrder(changes []resource.Change) (order []string) {
	seen := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		present, _ := r.cfg.Services.Presence(name)
		if seen[name] || present == nil {
			return
		}
		seen[name] = true
		for _, dependent := range present.Dependents {
			visit(dependent)
		}
		if slices.ContainsFunc(changes, func(c resource.Change) bool { return c.Address.Name() == name }) {
			order = slices.Insert(order, 0, name)
		}
	}
	for _, c := range changes {
		visit(c.Address.Name())
	}
	return order
}

func (r *Restore) resume(ctx context.Context, order []string, progress func(string)) (errs error) {
	for _, name := range order {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		progress("starting " + name)
		if err := r.cfg.Services.Resume(ctx, name, func(note string) { progress(name + ": " + note) }); err != nil {
			errs = errors.Join(errs, fmt.Errorf("%s has not come back: %w", name, err))
		}
	}
	return errs
}
