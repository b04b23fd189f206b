package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
)

// A bundle is the desired state of one address.
type bundle struct {
	// The parts of its change that do not depend on the files.
	address resource.Address
	change  resource.Change

	files []file
	// private are folders to make for root alone.
	private []string
	entry   entry
	// service is set for a service's file. The list does not have those, since
	// their folder is ours whole.
	service string
	// described says that the Fields of change tell all that differs, so that its files need not.
	described bool
	// prepare, if set, comes before the files are written, and activate brings them into effect.
	prepare, activate func(ctx context.Context, w *writer) error
}

// A file is one that a bundle wants.
type file struct {
	path string
	remote.Attributes
	data []byte
	// The controller's binary has a checksum and a way to fetch it, instead of data.
	checksum string
	fetch    func(ctx context.Context, w *writer, draft string) error
	// shared marks a file that has others' entries too. It is never removed.
	shared bool
	// shown is what a plan may say of the content.
	shown string
}

func plainFile(path string, mode fs.FileMode, text string) file {
	return file{path: path, Attributes: remote.Attributes{Mode: mode}, data: []byte(text)}
}

func (f file) sameContent(have *found) bool {
	return have != nil && have.checksum == cmp.Or(f.checksum, checksumOf(f.data))
}

func (f file) inPlace(have *found) bool {
	return f.sameContent(have) && have.Attributes == f.Attributes
}

// bundles returns all that a host is to have. What is wrong with one goes to d.
func (p *Provider) bundles(h *host, d *resource.Diff) []bundle {
	all := slices.Concat(p.mountsBundle(h, d), p.controllerBundle(h, d), p.registryBundle(h, d), p.rulesBundle(h, d), p.fileBundles(h, d))
	owners := map[string]resource.Address{}
	for i := range all {
		b := &all[i]
		old := h.listed[b.address]
		for _, f := range b.files {
			if other, taken := owners[f.path]; taken {
				d.Block(b.address, fmt.Sprintf("%s is written by %s too", f.path, other), "Remove it from [vm.files].")
			}
			owners[f.path] = b.address
			if f.shared {
				continue
			}
			b.entry.Files = append(b.entry.Files, f.path)
			takenOver := b.address.Kind() == resource.KindFile && h.files[f.path] != nil && !slices.Contains(old.Files, f.path)
			if slices.Contains(old.Adopted, f.path) || takenOver {
				b.entry.Adopted = append(b.entry.Adopted, f.path)
			}
		}
	}
	return all
}

// fill returns a text with its holes filled, each value as escape gives it. What
// is missing becomes an obstacle, or a need of the bundle's change.
func (p *Provider) fill(d *resource.Diff, b *bundle, text resource.Text, escape func(string) string) string {
	text, missing := fill.IPs(text, &p.run.Facts)
	b.change.Needs, b.change.Lacks = append(b.change.Needs, missing...), append(b.change.Lacks, missing...)
	b.change.Secrets = append(b.change.Secrets, resource.SecretNames(text)...)
	filled, unknown := fill.Text(text, p.cfg.Secrets, escape)
	if !p.run.Facts.Withheld(b.address) {
		for _, name := range unknown {
			d.Block(b.address, fmt.Sprintf("secret %s is not in %s", name, p.run.Env.Secrets), "Add it there.")
		}
	}
	return filled.Reveal()
}

// A writer carries out changes on one host.
type writer struct {
	*Provider
	*host
	conn     *remote.Conn
	fs       *remote.Files
	progress func(string)
}

func (p *Provider) writer(ctx context.Context, h *host, progress func(string)) (*writer, error) {
	conn, err := p.cfg.Pool.Conn(ctx, h.vm.Name)
	if err != nil {
		return nil, err
	}
	files, err := conn.Files()
	return &writer{Provider: p, host: h, conn: conn, fs: files, progress: progress}, err
}

func (w *writer) apply(ctx context.Context, b bundle) error {
	old := w.listed[b.address]
	if b.service != "" {
		if err := w.saveSalt(); err != nil {
			return err
		}
		return w.write(ctx, b)
	}
	// Until it is settled, both what was ours and what is to be count as ours.
	pending := entry{
		Pending: true, Files: union(old.Files, b.entry.Files), Adopted: union(old.Adopted, b.entry.Adopted),
		Logins: union(old.Logins, b.entry.Logins), Mirrors: union(old.Mirrors, b.entry.Mirrors),
	}
	if err := w.record(b.address, &pending); err != nil {
		return err
	}
	if b.prepare != nil {
		if err := b.prepare(ctx, w); err != nil {
			return err
		}
	}
	if b.address.Kind() == resource.KindController {
		if err := errors.Join(w.makeAllNetworks(ctx), w.Data.Reserve(ctx, w.vm.Name)); err != nil {
			return err
		}
	}
	if err := w.write(ctx, b); err != nil {
		return err
	}
	if err := w.delete(slices.DeleteFunc(old.made(), func(name string) bool { return slices.Contains(b.entry.Files, name) })); err != nil {
		return err
	}
	if b.activate != nil {
		if err := b.activate(ctx, w); err != nil {
			return err
		}
	}
	if b.address.Kind() == resource.KindNftables {
		var err error
		b.entry.Loaded, err = loadedRules(ctx, w.conn)
		if err != nil {
			return err
		}
	}
	if len(b.entry.Files)+len(b.entry.Logins)+len(b.entry.Mirrors) == 0 {
		return w.record(b.address, nil)
	}
	return w.record(b.address, &b.entry)
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (w *writer) write(ctx context.Context, b bundle) error {
	for _, dir := range b.private {
		if err := w.fs.MkdirPrivate(dir); err != nil {
			return err
		}
	}
	for _, f := range b.files {
		if f.inPlace(w.files[f.path]) {
			continue
		} else if b.service != "" && w.files[f.path] == nil {
			_ = w.fs.RemoveDirectory(f.path) // if Docker has made one
		}
		if err := w.fs.Install(f.path, f.Attributes, func(draft string) error {
			if f.fetch != nil {
				return f.fetch(ctx, w, draft)
			}
			return w.fs.Upload(draft, bytes.NewReader(f.data))
		}); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) delete(names []string) error {
	for _, name := range names {
		if err := w.fs.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("removing %s: %w", name, err)
		}
	}
	return nil
}

// remove takes away a bundle that the tree no longer has.
func (w *writer) remove(ctx context.Context, a resource.Address) error {
	if a.Kind() == resource.KindNftables {
		if err := w.unloadRules(ctx); err != nil {
			return err
		}
	}
	if err := w.delete(w.listed[a].made()); err != nil {
		return err
	}
	return w.record(a, nil)
}

// record sets or, for nil, drops an entry of the list.
func (w *writer) record(a resource.Address, e *entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.list.Bundles, a)
	if e != nil {
		w.list.Bundles[a] = *e
	}
	return w.saveList()
}

// saveSalt makes sure that the salt is on the VM before a file is named by it.
func (w *writer) saveSalt() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.saved {
		return nil
	}
	return w.saveList()
}

func (w *writer) saveList() error {
	if err := w.fs.MkdirPrivate(resource.HostDir); err != nil {
		return err
	}
	upload := func(draft string) error { return w.fs.Upload(draft, bytes.NewReader(store.Encode(w.list))) }
	err := w.fs.Install(listPath, remote.Attributes{Mode: 0o600}, upload)
	w.saved = w.saved || err == nil
	return err
}

// commands runs one after the other, until one fails.
func (w *writer) commands(ctx context.Context, commands ...[]string) error {
	for _, words := range commands {
		if _, err := w.conn.Run(ctx, words...); err != nil {
			return err
		}
	}
	return nil
}
