package host

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A service's file lies at
//
//	/var/lib/orca-tree/<service>/<path>-<content>-<attributes>
//
// where each part is a digest. So a change makes a new file and a new mount,
// which restarts the service, and the old file is there for as long as the old
// container may need it. The name shows in plans, so the digest of content with
// a secret is keyed by the VM's salt. A change to this form would restart every
// service that has a file.

func storedName(salt string, f resource.File, content []byte) string {
	if len(resource.SecretNames(f.Content)) == 0 {
		salt = ""
	}
	mac := hmac.New(sha256.New, []byte(salt))
	mac.Write(content)
	return fmt.Sprintf("%.8s-%.8x-%.4s", resource.Digest(f.Path), mac.Sum(nil), resource.Digest(fmt.Sprintf("%o", f.Mode), f.Owner))
}

func (p *Provider) fileBundles(h *host, d *resource.Diff) (all []bundle) {
	for _, f := range h.vm.Files {
		all = append(all, p.fileBundle(h, d, h.vm.FileAddress(f), f))
	}
	for i := range p.run.Env.Services {
		s := &p.run.Env.Services[i]
		at := resource.KindService.Address(s.Name)
		isNew := p.run.Facts.State(at) == resource.Absent || h.unborn
		for _, f := range s.Files {
			selected := p.run.Selects(at) || isNew && p.run.Options.Selects(at) || p.run.Options.AsksFor(s.FileAddress(f))
			if s.Node() == h.vm.Name && s.Held == "" && selected {
				all = append(all, p.serviceFileBundle(h, d, s, f))
			}
		}
	}
	return all
}

func (p *Provider) fileBundle(h *host, d *resource.Diff, a resource.Address, f resource.File) bundle {
	b := bundle{address: a, change: resource.Change{Cause: f.Cause}}
	uid, gid, err := h.owner(f.Owner)
	if err != nil {
		d.Block(a, err.Error(), "Give the owner by number.")
	}
	out := file{path: f.Path, Attributes: remote.Attributes{Mode: f.Mode, UID: uid, GID: gid}, data: f.Bytes}
	if f.Content != "" {
		out.data = []byte(p.fill(d, &b, f.Content, fill.AsIs))
	}
	// Not the size of the file, which would be that of a secret.
	out.shown = f.Content.String()
	if len(out.shown) > 60 || f.Bytes != nil {
		out.shown = fmt.Sprintf("as in .orca-out/%s/files", p.run.Env.Name)
	}
	b.files = []file{out}
	return b
}

func (p *Provider) serviceFileBundle(h *host, d *resource.Diff, s *resource.Service, f resource.File) bundle {
	b := p.fileBundle(h, d, s.FileAddress(f), f)
	name := storedName(h.list.Salt, f, b.files[0].data)
	b.service, b.files[0].path = s.Name, path.Join(resource.HostDir, s.Name, name)

	if h.hasVersion(s.Name, name, 1) {
		b.change.Action = resource.Update
	}
	return b
}

// hasVersion reports whether a service has a file whose name starts with the same n parts.
func (h *host) hasVersion(service, name string, n int) bool {
	prefix := strings.Join(strings.Split(name, "-")[:n], "-")
	return slices.ContainsFunc(h.stored[service], func(other string) bool {
		return strings.HasPrefix(other, prefix) && h.files[path.Join(resource.HostDir, service, other)] != nil
	})
}

// HasOtherContent reports whether a service has a file on its VM, and not with
// the content that it would get now. It does no I/O.
func (p *Provider) HasOtherContent(s *resource.Service, f resource.File) bool {
	h := p.hosts[s.Node()]
	if h == nil {
		return false
	}
	name := path.Base(p.serviceFileBundle(h, new(resource.Diff), s, f).files[0].path)
	return h.hasVersion(s.Name, name, 1) && !h.hasVersion(s.Name, name, 2)
}

// Mount returns the mount of a service's file, and whether that is known to be
// missing or different on the VM. It does no I/O.
func (p *Provider) Mount(s *resource.Service, f resource.File) (mount string, due bool) {
	h, read := p.hosts[s.Node()], true
	if h == nil {
		h, read = newHost(p.run.Env.VM(s.Node()), ""), false
	}
	stored := p.serviceFileBundle(h, new(resource.Diff), s, f).files[0]
	return stored.path + ":" + f.Path + ":ro", read && !stored.inPlace(h.files[stored.path])
}

// Finish removes the old versions of services' files that no container mounts.
// A service that stays although the tree does not ask for it keeps all of its.
func (p *Provider) Finish(ctx context.Context) error {
	for _, h := range p.hosts {
		var old []string
		for service, names := range h.stored {
			if p.run.Facts.MayStay(service) || !p.run.Selects(resource.KindService.Address(service)) {
				continue
			}
			for _, name := range names {
				old = append(old, path.Join(resource.HostDir, service, name))
			}
		}
		for _, b := range p.fileBundles(h, new(resource.Diff)) {
			old = slices.DeleteFunc(old, func(name string) bool { return name == b.files[0].path })
		}
		if len(old) > 0 {
			if err := p.sweep(ctx, h, old); err != nil {
				return fmt.Errorf("%s: %w", h.vm.Name, err)
			}
		}
	}
	return nil
}

func (p *Provider) sweep(ctx context.Context, h *host, old []string) error {
	w, err := p.writer(ctx, h, func(string) {})
	if err != nil {
		return err
	}
	containers, err := p.Containers(ctx, h.vm.Name, "orca-")
	if err != nil {
		return err
	}
	for _, name := range old {
		if !slices.ContainsFunc(containers, func(c resource.Container) bool { return slices.Contains(c.Sources, name) }) {
			if err := w.fs.RemoveAll(name); err != nil {
				return err
			}
			_ = w.fs.RemoveDirectory(path.Dir(name)) // it stays unless that was its last file
		}
	}
	return nil
}
