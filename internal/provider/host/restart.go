package host

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// A restart of the controller takes its proxy away for a moment. The master then
// finds again only a container that is named orca-<service>, and makes all others
// anew. So a restart is planned, and is not made for a setting that can wait.

// master is what Read has found out about the master, beyond its files.
type master struct {
	containers []resource.Container
	served     map[string]*x509.Certificate // by domain
	hasRecords bool
}

func (p *Provider) readMaster(ctx context.Context, h *host) error {
	conn, err := p.cfg.Pool.Conn(ctx, h.vm.Name)
	if err != nil {
		return err
	}
	files, err := conn.Files()
	if err != nil {
		return err
	}
	_, err = files.Stat(h.home + "/.orca/cluster.db")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	p.master.hasRecords = err == nil
	p.master.containers, err = p.Containers(ctx, h.vm.Name, "orca-")
	if err != nil && !errors.Is(err, resource.ErrNoDocker) {
		return err
	}
	return (&reader{Provider: p, host: h, conn: conn, fs: files}).readCertificates(ctx)
}

// withoutLateSettings returns a file less the lines that can wait for the controller's next start.
func withoutLateSettings(text string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool {
		return strings.HasPrefix(line, "LimitNOFILE=") || strings.HasPrefix(line, "ORCA_ACME_EMAIL=")
	}), "")
}

// needsRestart reports whether a controller that runs has to restart for its files.
func needsRestart(h *host, files []file) bool {
	return slices.ContainsFunc(files, func(f file) bool {
		sameInEffect := f.fetch == nil && withoutLateSettings(string(f.data)) == withoutLateSettings(h.text(f.path))
		return !f.sameContent(h.files[f.path]) && !sameInEffect
	})
}

// planRestart decides whether a controller that runs is restarted by its bundle.
func (p *Provider) planRestart(h *host, b *bundle, outdated []*resource.Service) {
	if !h.active {
		return
	}
	for _, s := range outdated {
		// The controller loads what the service's record names, so that comes first.
		b.change.Reason = fmt.Sprintf("it does not serve %s, the certificate of %s", s.TLSCert, s.Name)
		b.change.After = append(b.change.After, resource.KindService.Address(s.Name))
		for _, name := range []string{s.TLSCert, s.TLSKey} {
			b.change.After = append(b.change.After, h.vm.FileAddress(resource.File{Path: certificatePath(h, name)}))
		}
	}
	switch {
	case len(outdated) > 0 || h.listed[b.address].Pending || needsRestart(h, b.files):
		p.describeRestart(h, &b.change)
	case slices.ContainsFunc(b.files, func(f file) bool { return !f.sameContent(h.files[f.path]) }):
		b.change.Reason, b.activate = "this takes effect when the controller next starts", reloadUnit
	default:
		b.activate = reloadUnit
	}
}

// describeRestart says what goes down with a controller that runs.
func (p *Provider) describeRestart(h *host, c *resource.Change) {
	c.Restarts = true
	var anew []string
	for _, at := range p.run.Env.ServicesOn(h.vm.Name) {
		s := p.run.Env.Service(at.Name())
		remade := h.vm.Master && p.master.remakes(s.Name)
		if remade || len(s.Hostnames()) > 0 {
			c.Disrupts = append(c.Disrupts, at)
		}
		if remade {
			anew = append(anew, s.Name)
		}
		if remade && s.Volume != nil && s.Count() == 1 {
			c.DataLoss = fmt.Sprintf("%s still runs on the volume of a replica, and starts again on orca-%[1]s-data", s.Name)
		}
	}
	for _, vm := range p.run.Env.VMs {
		if h.vm.Master || vm.Name == h.vm.Name {
			for _, service := range p.outdated[vm.Name] {
				anew, c.Disrupts = append(anew, service), append(c.Disrupts, resource.KindService.Address(service))
			}
		}
	}
	slices.Sort(c.Disrupts)
	c.Disrupts = slices.Compact(c.Disrupts)
	if len(anew) > 0 {
		c.Fields = append(c.Fields, resource.Field{Name: "containers made anew", New: new(strings.Join(anew, ", "))})
	}
}

// remakes reports whether a restart replaces the containers of a service.
func (m *master) remakes(service string) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(m.containers, func(c resource.Container) bool { return c.Name == name && c.Runs() })
	}
	return has("orca-"+service+"-0") && !has("orca-"+service)
}

func reloadUnit(ctx context.Context, w *writer) error {
	return w.commands(ctx, []string{"systemctl", "daemon-reload"})
}

// startController restarts the unit, and returns when the node, and those that
// a master had, are back.
func startController(ctx context.Context, w *writer) error {
	unit := path.Base(unitPath(w.vm))
	if err := w.commands(ctx, []string{"systemctl", "daemon-reload"}, []string{"systemctl", "enable", unit}); err != nil {
		return err
	}
	if err := w.switchCA(ctx, unit); err != nil {
		return err
	}
	if err := w.commands(ctx, []string{"systemctl", "restart", unit}); err != nil {
		return err
	}
	w.progress("waiting for the node")
	if err := w.Nodes.AwaitRestart(ctx, w.vm.Name, w.returningAgents(w.host)); err != nil {
		return resource.Hint(err, fmt.Sprintf("See `journalctl -u %s` on %s.", unit, w.vm.Name))
	}
	return nil
}

// returningAgents returns the agents that come back by themselves to a master that has restarted.
func (p *Provider) returningAgents(restarted *host) (agents []string) {
	for _, vm := range p.run.Env.VMs {
		h := p.hosts[vm.Name]
		if restarted.vm.Master && !vm.Master && h != nil && h.active && h.text(tokenPath(h)) == p.Token().Reveal() {
			agents = append(agents, vm.Name)
		}
	}
	return agents
}

// switchCA has the controller start afresh with another CA. It would otherwise
// stay with the one that its account is from, and serve that one's certificates
// until they expire. Both are put aside, so that going back needs no new order.
func (w *writer) switchCA(ctx context.Context, unit string) error {
	dir := w.home + "/.orca/"
	was, err := w.fs.ReadFile(dir+"acme-directory", maxRead)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	now := w.run.Env.Controller.ACMEDirectory
	if string(was) == now {
		return nil
	}
	aside := func(directory string) string { return dir + "ca-" + resource.Digest(directory) + "-" }
	if err := w.commands(ctx, []string{"systemctl", "stop", unit}); err != nil {
		return err
	}
	if err := w.moveAccount(dir, aside(string(was))); err != nil {
		return err
	}
	err = w.fs.Install(dir+"acme-directory", remote.Attributes{Mode: 0o600}, func(draft string) error {
		return w.fs.Upload(draft, strings.NewReader(now))
	})
	if err != nil {
		return err
	}
	return w.moveAccount(aside(now), dir)
}

// moveAccount renames the ACME account and its certificates from one prefix to another.
func (w *writer) moveAccount(from, to string) error {
	for _, name := range []string{"acme-account.json", "certs"} {
		if _, err := w.fs.Stat(from + name); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := w.fs.RemoveAll(to + name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := w.fs.PosixRename(from+name, to+name); err != nil {
			return fmt.Errorf("moving %s: %w", from+name, err)
		}
	}
	return nil
}

// Uptime returns for how long the controller has run on a VM, and whether it runs.
func (p *Provider) Uptime(ctx context.Context, vm string) (time.Duration, bool) {
	conn, err := p.cfg.Pool.Conn(ctx, vm)
	if err != nil {
		return 0, false
	}
	out, _ := conn.Run(ctx, "ps", "-C", path.Base(binaryPath), "-o", "etimes=")
	first, _, _ := strings.Cut(strings.TrimSpace(out), "\n")
	seconds, err := strconv.Atoi(first)
	return time.Duration(seconds) * time.Second, err == nil
}
