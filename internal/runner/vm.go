package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/schedule"
)

// maxScript is more than the files of any job take.
const maxScript = 256 << 20

// vm is the system of a machine with systemd, reached over SSH.
type vm struct {
	conn  *remote.Conn
	files *remote.Files
}

func (v vm) list(dir string) (names []string, err error) {
	entries, err := v.files.ReadDir(dir)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names, err
}

func (v vm) read(name string) ([]byte, error) { return v.files.ReadFile(name, maxScript) }

func (v vm) write(name, text string) error {
	for _, dir := range []string{resource.HostDir, path.Dir(name)} {
		if err := v.files.MkdirPrivate(dir); err != nil {
			return err
		}
	}
	return v.install(name, text, 0o600)
}

func (v vm) install(name, text string, mode fs.FileMode) error {
	upload := func(draft string) error { return v.files.Upload(draft, strings.NewReader(text)) }
	return v.files.Install(name, remote.Attributes{Mode: mode}, upload)
}

func (v vm) removeAll(name string) error {
	if err := v.files.RemoveAll(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing %s: %w", name, err)
	}
	return nil
}

func (v vm) exec(ctx context.Context, cmd remote.Command) error { return v.conn.Exec(ctx, cmd) }

// command is exec for a command whose complaints belong in its error.
func (v vm) command(ctx context.Context, words ...string) error {
	var stderr strings.Builder
	err := v.exec(ctx, remote.Command{Words: words, Stderr: &stderr})
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		exit.Stderr = stderr.String()
	}
	return err
}

// Unit returns the name of a task's timer and service, less the ending.
func Unit(dir string) string { return "orca-" + path.Base(dir) }

func (v vm) run(ctx context.Context, dir string, mode Mode, id string) error {
	return v.command(ctx, "systemd-run", "--quiet", "--wait", "--collect", "--property=After=docker.service",
		"--unit="+Unit(dir)+"-"+id+".service",
		"flock", "--no-fork", dir+"/lock", "sh", dir+"/run", string(mode), id)
}

func (v vm) free(ctx context.Context, dir string, wait bool) (bool, error) {
	const held = 75
	if wait {
		return true, v.command(ctx, "flock", dir+"/lock", "true")
	}
	err := v.command(ctx, "flock", "--nonblock", fmt.Sprint("--conflict-exit-code=", held), dir+"/lock", "true")
	if exit, ok := errors.AsType[*remote.ExitError](err); ok && exit.Status == held {
		return false, nil
	}
	return true, err
}

// Units are the files by which systemd runs a task on its schedule.
type Units struct{ Timer, Service string }

const unitDir = "/etc/systemd/system/"

// A run by the timer waits a moment for the lock, which a look at the task may hold. Persistent
// makes up once for the runs that a VM has missed while it was down. The script keeps its own timeout.
const (
	timerUnit = `[Unit]
Description=The schedule of %s, kept by orca

[Timer]
OnCalendar=%s
AccuracySec=1s
Persistent=true

[Install]
WantedBy=timers.target
`
	serviceUnit = `[Unit]
Description=%s, kept by orca
After=docker.service

[Service]
Type=oneshot
ExecStart=/usr/bin/flock --no-fork --wait=5 --conflict-exit-code=0 %s/lock sh %[2]s/run %s
`
)

func (vm) unitsFor(dir string, s resource.Schedule) Units {
	times, err := schedule.Parse(s)
	if err != nil { // it has none: a tree with a bad one does not render
		return Units{}
	}
	a := addressOf(path.Base(dir))
	return Units{fmt.Sprintf(timerUnit, a, strings.Join(times.Calendar(), "\nOnCalendar=")), fmt.Sprintf(serviceUnit, a, dir, Timer)}
}

func (v vm) timer(ctx context.Context, dir string) (units Units, active bool, err error) {
	for ending, text := range map[string]*string{".timer": &units.Timer, ".service": &units.Service} {
		data, err := v.read(unitDir + Unit(dir) + ending)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Units{}, false, err
		}
		*text = string(data)
	}
	if units.Timer == "" {
		return units, false, nil
	}
	err = v.command(ctx, "systemctl", "is-active", "--quiet", Unit(dir)+".timer")
	if remote.Failed(err) {
		return units, false, nil
	}
	return units, true, err
}

// setTimer stops the timer first and starts it last, so that one which runs has all else in place.
func (v vm) setTimer(ctx context.Context, dir string, units Units) error {
	timer, service := Unit(dir)+".timer", Unit(dir)+".service"
	if _, err := v.files.Stat(unitDir + timer); err == nil {
		if err := v.command(ctx, "systemctl", "disable", "--now", timer); err != nil {
			return err
		}
	}
	// With the time of its last run, a new schedule would make up for one that it has never missed.
	if err := v.removeAll("/var/lib/systemd/timers/stamp-" + timer); err != nil {
		return err
	}
	if units == (Units{}) {
		if err := errors.Join(v.removeAll(unitDir+timer), v.removeAll(unitDir+service)); err != nil {
			return err
		}
		return v.command(ctx, "systemctl", "daemon-reload")
	}
	if err := errors.Join(v.install(unitDir+service, units.Service, 0o644), v.install(unitDir+timer, units.Timer, 0o644)); err != nil {
		return err
	}
	return v.command(ctx, "systemctl", "enable", "--now", timer) // which reloads in between
}
