package host

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
)

const daemonPath = "/etc/docker/daemon.json"

// The controller reads logins from this file itself, and asks no credential store.
func loginsPath(h *host) string { return h.home + "/.docker/config.json" }

func certsPath(host, name string) string { return "/etc/docker/certs.d/" + host + "/" + name }

// mirrorHost returns the host of a registry's mirror, or "" unless that has a certificate.
func mirrorHost(r resource.Registry) string {
	if u, err := url.Parse(r.Mirror); err == nil && u.Scheme == "https" {
		return u.Host
	}
	return ""
}

// authorities returns the CAs to trust, by host. That of a registry counts for its mirror too.
func authorities(registries []resource.Registry) map[string][]string {
	all := map[string][]string{}
	for _, r := range registries {
		for _, host := range []string{r.Host, mirrorHost(r)} {
			if host != "" && r.CA != "" && !slices.Contains(all[host], r.CA) {
				all[host] = append(all[host], r.CA)
			}
		}
	}
	return all
}

// hostsFile tells containerd of a mirror. Where a folder has this file, containerd
// no longer looks for certificates in it, so the file has to name them.
func hostsFile(r resource.Registry, cas map[string][]string) file {
	trust := func(host string) string {
		if cas[host] == nil {
			return ""
		}
		return fmt.Sprintf("ca = \"%s\"\n", fill.EscapeTOML(certsPath(host, "ca.crt")))
	}
	mirror := fmt.Sprintf("[host.\"%s\"]\ncapabilities = [\"pull\", \"resolve\"]\n", fill.EscapeTOML(r.Mirror))
	f := plainFile(certsPath(r.Host, "hosts.toml"), 0o644, trust(r.Host)+mirror+trust(mirrorHost(r)))
	f.shown = "the mirror " + r.Mirror
	return f
}

func (p *Provider) registryPaths(h *host) []string {
	paths := []string{daemonPath, loginsPath(h)}
	for _, r := range p.run.Env.Registries {
		paths = append(paths, certsPath(r.Host, "hosts.toml"))
	}
	for host := range authorities(p.run.Env.Registries) {
		paths = append(paths, certsPath(host, "ca.crt"))
	}
	return paths
}

// object is a JSON object whose other members stay as they are written.
type object map[string]json.RawMessage

func (p *Provider) registryBundle(h *host, d *resource.Diff) []bundle {
	b := bundle{address: resource.KindRegistry.Address(h.vm.Name)}
	old, listed := h.listed[b.address]
	logins, cas := map[string]string{}, authorities(p.run.Env.Registries)
	for _, host := range slices.Sorted(maps.Keys(cas)) {
		ca := plainFile(certsPath(host, "ca.crt"), 0o644, strings.Join(cas[host], "\n"))
		ca.shown = "the CA of " + host
		b.files = append(b.files, ca)
	}
	for _, r := range p.run.Env.Registries {
		if r.Password != "" {
			b.entry.Logins = append(b.entry.Logins, r.Host)
			logins[r.Host] = base64.StdEncoding.EncodeToString([]byte(p.fill(d, &b, r.Username+":"+r.Password, fill.AsIs)))
		}
		// Docker's own setting mirrors Docker Hub alone.
		if r.Mirror != "" && r.Host == resource.DockerHub {
			b.entry.Mirrors = append(b.entry.Mirrors, r.Mirror)
		} else if r.Mirror != "" {
			b.files = append(b.files, hostsFile(r, cas))
		}
	}

	if len(old.Logins)+len(logins) > 0 {
		f := merged(h, d, b.address, loginsPath(h), "auths", func(auths map[string]object) map[string]object {
			next := map[string]object{}
			maps.Copy(next, auths)
			maps.DeleteFunc(next, func(host string, _ object) bool { return slices.Contains(old.Logins, host) })
			for host, auth := range logins {
				next[host] = object{"auth": encode(auth)}
			}
			return next
		})
		f.shown = "logins for " + cmp.Or(strings.Join(b.entry.Logins, ", "), "none")
		if h.files[f.path] == nil && !p.run.Env.Installs() {
			f.UID, f.GID, _ = h.owner(p.run.Env.SSH.User)
		}
		f.Mode = 0o600
		b.files = append(b.files, f)
	}
	if len(old.Mirrors)+len(b.entry.Mirrors) > 0 {
		f := merged(h, d, b.address, daemonPath, "registry-mirrors", func(mirrors []string) []string {
			dropped := func(m string) bool { return slices.Contains(old.Mirrors, m) && !slices.Contains(b.entry.Mirrors, m) }
			next := slices.DeleteFunc(append([]string{}, mirrors...), dropped)
			for _, m := range b.entry.Mirrors {
				if !slices.Contains(next, m) {
					next = append(next, m)
				}
			}
			return next
		})
		f.shown = "mirrors " + cmp.Or(strings.Join(b.entry.Mirrors, ", "), "none")
		b.files = append(b.files, f)
		if old.Pending || !f.sameContent(h.files[daemonPath]) {
			// Docker takes new mirrors without a restart.
			b.activate = func(ctx context.Context, w *writer) error {
				return w.commands(ctx, []string{"systemctl", "reload", "docker"})
			}
		}
	}
	if len(b.files) == 0 && !listed {
		return nil
	}
	if listed && (!slices.Equal(old.Logins, b.entry.Logins) || !slices.Equal(old.Mirrors, b.entry.Mirrors)) {
		b.change.Reason = "the registries have changed"
	}
	return []bundle{b}
}

// merged returns a JSON file of which edit has changed one member. If that
// changes nothing, the file stays byte for byte.
func merged[T any](h *host, d *resource.Diff, a resource.Address, name, key string, edit func(T) T) file {
	f, document := plainFile(name, 0o644, h.text(name)), object{}
	f.shared = true
	if h.files[name] != nil {
		f.Attributes = h.files[name].Attributes
	}
	var member T
	err := json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(h.text(name)), "{}")), &document)
	if err == nil && document[key] != nil {
		err = json.Unmarshal(document[key], &member)
	}
	if err != nil || document == nil {
		why := fmt.Sprintf("%s on %s is not the JSON that Docker reads", name, h.vm.Name)
		d.Block(a, why, "Mend it there. It may hold others' settings, so it is not replaced.")
		return f
	}
	if next := encode(edit(member)); !bytes.Equal(next, encode(member)) {
		document[key] = next
		f.data, _ = json.MarshalIndent(document, "", "\t")
		f.data = append(f.data, '\n')
	}
	return f
}

func encode[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // it was decoded from JSON, or is text
	return data
}
