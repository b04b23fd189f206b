package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"yourplatform.com/orca/internal/guest"
	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A script on the server mounts its volumes before Docker starts. Cloud-init writes
// it once, and from then on it is kept here, under the address of that file. It is
// changed only when a mount has to, and never so that anything restarts.
//
// A volume is mounted with the host's other changes, and so before any service. It
// is unmounted by the change that prunes it, and so after them all (Release).

const fstabPath = "/etc/fstab"

// A volume is one of the cluster's, as a host has it. Its ID is "" until it exists.
type volume struct {
	guest.Mount
	guest.State
	name   string
	sizeGB int // 0 if the tree lacks it
	// users are the containers that use the folder, while the volume is not mounted there.
	users []string
}

func (v volume) address(h *host) resource.Address {
	return resource.KindVolume.Address(h.vm.Name, v.name)
}

func mountsAddress(h *host) resource.Address {
	return h.vm.FileAddress(resource.File{Path: guest.ScriptPath})
}

func (r *reader) readVolumes(ctx context.Context) error {
	if r.run.Env.Cloud == nil {
		return nil
	}
	paths := []string{fstabPath}
	for _, f := range guest.MountFiles(guest.Script{}) {
		paths = append(paths, f.Path)
	}
	if err := r.readFiles(paths...); err != nil {
		return err
	}
	script, ids := guest.ParseScript(r.text(guest.ScriptPath)), r.run.Facts.Server(r.vm.Name).Volumes
	for _, v := range r.vm.Volumes {
		if v.Mount != "" {
			r.volumes = append(r.volumes, volume{Mount: guest.Mount{Volume: ids[v.Name], Path: v.Mount}, name: v.Name, sizeGB: v.SizeGB})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ids)) {
		inTree := slices.ContainsFunc(r.vm.Volumes, func(v resource.Volume) bool { return v.Name == name })
		if path := script.Mount(ids[name]); path != "" && !inTree {
			r.volumes = append(r.volumes, volume{Mount: guest.Mount{Volume: ids[name], Path: path}, name: name})
		}
	}
	slices.SortStableFunc(r.volumes, func(a, b volume) int { return guest.ByPath(a.Mount, b.Mount) })
	for i := range r.volumes {
		v := &r.volumes[i]
		err := v.inspect(ctx, r.conn, r.vm.Name)
		if err == nil && v.Folder != guest.Mounted && v.MiB > 0 && script.Mount(v.Volume) == v.Path {
			// A server that is booting lets us in before it has run the script.
			_, err = r.await(ctx, "timeout", "300", "systemctl", "is-system-running", "--wait")
			if err == nil || remote.Failed(err) {
				err = v.inspect(ctx, r.conn, r.vm.Name)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", v.address(r.host), err)
		}
	}
	return nil
}

func (v *volume) inspect(ctx context.Context, conn *remote.Conn, vm string) error {
	out, err := conn.Run(ctx, guest.InspectVolume.Command(v.Mount)...)
	if err != nil {
		return err
	}
	v.State, err = guest.ParseState(out)
	if err != nil || v.Folder != guest.Vacant {
		return err
	}
	v.users, err = usersOf(ctx, conn, vm, v.Mount)
	return err
}

// usersOf names the containers that have something in a folder mounted.
func usersOf(ctx context.Context, conn *remote.Conn, vm string, folder guest.Mount) (names []string, err error) {
	// Asking a Docker that is stopped would start it, by way of its socket.
	if _, err := conn.Run(ctx, "systemctl", "is-active", "--quiet", "docker"); remote.Failed(err) {
		return nil, nil
	}
	containers, err := containersOver(ctx, conn, vm, "orca-")
	for _, c := range containers {
		if c.State != "exited" && slices.ContainsFunc(c.Sources, folder.Holds) {
			names = append(names, c.Name)
		}
	}
	return names, err
}

// hindrance says why a volume that is not at its place cannot be mounted there, and what to do.
func (p *Provider) hindrance(h *host, v volume) (why, hint string) {
	rebuild := fmt.Sprintf("Or rebuild the server with --replace %s, which loses its root disk.", resource.KindVM.Address(h.vm.Name))
	switch {
	case v.At != "":
		return "it is mounted at " + v.At, "Stop what uses that folder, unmount it there, and apply again. " + rebuild
	case v.Folder == guest.Taken:
		return "another file system is mounted there", "Choose another folder, or first prune or unmount the other."
	case v.Folder == guest.Occupied:
		mount := fmt.Sprintf("`orca apply --env %s --only %s`", p.run.Env.Name, mountsAddress(h))
		return "it would hide the files that are there",
			"Stop what uses them, move them aside, run " + mount + ", and move them back. " + rebuild
	case len(v.users) > 0:
		return strings.Join(v.users, ", ") + " would go on writing to the folder under it",
			fmt.Sprintf("Run `orca stop --env %s SERVICE` for that first.", p.run.Env.Name)
	}
	return "", ""
}

func (h *host) inFstab(escapedPath string) bool {
	for line := range strings.Lines(h.text(fstabPath)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == escapedPath && !strings.HasPrefix(fields[0], "#") {
			return true
		}
	}
	return false
}

func (p *Provider) mountsBundle(h *host, d *resource.Diff) []bundle {
	b := bundle{address: mountsAddress(h), described: true}
	if slices.ContainsFunc(h.vm.Files, func(f resource.File) bool { return f.Path == guest.ScriptPath }) {
		return nil // the tree has a script of its own
	}
	server, script := p.run.Facts.Server(h.vm.Name), guest.ParseScript(h.text(guest.ScriptPath))
	for _, m := range script.Mounts {
		if !slices.ContainsFunc(server.ProjectVolumes, m.Of) {
			gone := resource.Removed("mount", m.Path)
			gone.Note = "its volume is gone, and Docker would wait for it"
			script, b.change.Fields = script.Without(m.Volume), append(b.change.Fields, gone)
		}
	}
	var toMount, toGrow []volume
	for _, v := range h.volumes {
		scripted := script.Mount(v.Volume) == v.Path
		why, hint := p.hindrance(h, v)
		field := resource.Added("mount", v.Path)
		field.Note = "volume " + v.name
		switch {
		case v.sizeGB == 0:
			p.checkPrune(h, d, v)
			continue
		case v.Folder == guest.Mounted && scripted && v.Below(v.sizeGB):
			field = resource.Changed("file system at "+v.Path, fmt.Sprintf("%.0f GB", float64(v.MiB)/1024), fmt.Sprintf("%d GB", v.sizeGB))
			toGrow = append(toGrow, v)
		case v.Folder == guest.Mounted && (scripted || h.inFstab(v.At)):
			continue
		case v.Folder == guest.Mounted:
			field.Note += ", from now on at every boot"
		case v.Folder == guest.Taken && !server.Built && v.Volume != "":
			continue // by a partition of it, for all we know
		case why != "":
			d.Block(b.address, fmt.Sprintf("%s cannot be mounted at %s: %s", v.address(h), v.Path, why), hint)
			continue
		default:
			toMount = append(toMount, v)
		}
		script = script.With(v.Mount)
		b.change.Fields, b.change.Needs = append(b.change.Fields, field), append(b.change.Needs, v.address(h))
	}
	if len(b.change.Fields) == 0 && !h.listed[b.address].Pending {
		return nil
	}
	for _, f := range guest.MountFiles(script) {
		b.files = append(b.files, sharedFile(f))
	}
	if h.files[guest.ScriptPath] != nil {
		b.change.Action = resource.Update
	}
	// A boot mounts whatever the script has, so that gets only what has been mounted safely.
	b.prepare = func(ctx context.Context, w *writer) error { return w.mount(ctx, toMount) }
	// If growing fails, the script is in place by then, and tries another way at the next boot.
	b.activate = func(ctx context.Context, w *writer) error {
		return errors.Join(w.commands(ctx, []string{"systemctl", "daemon-reload"}), w.grow(ctx, slices.Concat(toMount, toGrow)))
	}
	return []bundle{b}
}

func sharedFile(f guest.File) file {
	out := plainFile(f.Path, f.Mode, f.Text)
	out.shared = true
	return out
}

// checkPrune refuses to prune a volume that cannot be unmounted while the server is in use.
func (p *Provider) checkPrune(h *host, d *resource.Diff, v volume) {
	var user string
	switch {
	case !p.run.Options.Prune || v.Folder != guest.Mounted:
		return
	case v.Holds(guest.DockerRoot) || v.Holds(guest.ContainerdRoot):
		user = "Docker"
	case v.Holds(h.home) && h.files[tokenPath(h)] != nil:
		user = "the controller"
	default:
		return
	}
	d.Block(v.address(h), fmt.Sprintf("it cannot be unmounted, since %s has its data in %s", user, v.Path),
		fmt.Sprintf("To lose that, rebuild the server in the same run, with --replace %s.", resource.KindVM.Address(h.vm.Name)))
}

func (w *writer) mount(ctx context.Context, volumes []volume) error {
	for _, v := range volumes {
		if v.Volume == "" {
			return fmt.Errorf("%w: %s does not exist", resource.ErrConflict, v.address(w.host))
		}
		// The plan may have waited a long time for its answer.
		if err := v.inspect(ctx, w.conn, w.vm.Name); err != nil {
			return err
		}
		if why, hint := w.hindrance(w.host, v); why != "" && v.Folder != guest.Mounted {
			return resource.Hint(fmt.Errorf("%s cannot be mounted at %s: %s", v.address(w.host), v.Path, why), hint)
		}
		w.progress("mounting " + v.Path)
		if _, err := w.conn.Run(ctx, guest.MountVolume.Command(v.Mount)...); err != nil {
			return fmt.Errorf("mounting %s: %w", v.Path, err)
		}
	}
	return nil
}

func (w *writer) grow(ctx context.Context, volumes []volume) error {
	for _, v := range volumes {
		_, err := w.conn.Run(ctx, guest.GrowVolume.Command(v.Mount)...)
		if err == nil {
			err = v.inspect(ctx, w.conn, w.vm.Name)
		}
		if err == nil && v.Below(v.sizeGB) {
			err = errors.New("the server does not see a larger disk")
		}
		if err != nil {
			return resource.Hint(fmt.Errorf("the file system at %s has not grown to %d GB: %w", v.Path, v.sizeGB, err),
				"Reboot the server, which checks it and grows it while it is not mounted.")
		}
	}
	return nil
}

// Release unmounts a volume that is about to be detached, and has the server boot
// without it from then on. It works in a run that does not read the hosts.
func (p *Provider) Release(ctx context.Context, vm, id string) error {
	w, err := p.writer(ctx, newHost(p.run.Env.VM(vm), ""), func(string) {})
	if err != nil {
		return err
	}
	if err := (&reader{Provider: p, host: w.host, conn: w.conn, fs: w.fs}).readFiles(guest.ScriptPath, fstabPath); err != nil {
		return err
	}
	script := guest.ParseScript(w.text(guest.ScriptPath))
	v := volume{Mount: guest.Mount{Volume: id, Path: script.Mount(id)}}
	if err := w.unmount(ctx, v); err != nil || v.Path == "" {
		return err
	}
	return w.write(ctx, bundle{files: []file{sharedFile(guest.MountFiles(script.Without(id))[0])}})
}

func (w *writer) unmount(ctx context.Context, v volume) error {
	if err := v.inspect(ctx, w.conn, w.vm.Name); err != nil {
		return err
	}
	if v.At != "" {
		if w.inFstab(v.At) {
			return resource.Hint(fmt.Errorf("%s mounts it at %s, and the server would not boot without it", fstabPath, v.At),
				"Take it out of that file.")
		}
		users, err := usersOf(ctx, w.conn, w.vm.Name, guest.Mount{Path: strings.ReplaceAll(v.At, `\040`, " ")})
		if err != nil {
			return err
		} else if len(users) > 0 {
			return resource.Hint(fmt.Errorf("%s still uses %s", strings.Join(users, ", "), v.At),
				"Take that out of the service's mounts, or prune it too.")
		}
	}
	if _, err := w.conn.Run(ctx, guest.UnmountVolume.Command(v.Mount)...); err != nil {
		return resource.Hint(fmt.Errorf("it cannot be unmounted: %w", err), "Stop what uses it on "+w.vm.Name+", and apply again.")
	}
	return nil
}

// keepHome has the controller stay where it runs, although its volume has left the tree.
func (r *reader) keepHome() error {
	for _, name := range r.listed[resource.KindController.Address(r.vm.Name)].Files {
		before, _, found := strings.Cut(name, "/"+resource.HomeName+"/")
		if !found {
			continue
		}
		if _, err := r.fs.Stat(name); !errors.Is(err, fs.ErrNotExist) {
			r.home = before + "/" + resource.HomeName
			return err
		}
	}
	return nil
}
