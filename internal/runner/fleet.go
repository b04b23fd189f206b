package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"sync"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
)

// Home is the folder of a VM that holds its tasks.
const Home = resource.HostDir + "/.tasks"

// Config is what a Fleet takes from the process.
type Config struct {
	// Pool is nil in a local environment, whose tasks lie below StateDir and find docker by Path.
	Pool           *remote.Pool
	StateDir, Path string
	// Pace, if set, is the pause between two looks at a run.
	Pace time.Duration
}

// A Fleet is the machines of an environment.
type Fleet struct {
	cfg   Config
	env   *resource.Environment
	turns sync.Map // VM → chan struct{}
}

// NewFleet contacts nothing.
func NewFleet(cfg Config, env *resource.Environment) *Fleet { return &Fleet{cfg: cfg, env: env} }

// VMs returns the name of each machine.
func (f *Fleet) VMs() (names []string) {
	if f.env.Local {
		return []string{""}
	}
	for _, vm := range f.env.VMs {
		names = append(names, vm.Name)
	}
	return names
}

// unborn returns a machine that is yet to be built. It can only Compare.
func (f *Fleet) unborn(name string) *Machine {
	turns, _ := f.turns.LoadOrStore(name, make(chan struct{}, 4))
	m := &Machine{system: vm{}, VM: name, cluster: f.env.Cluster, home: Home, turns: turns.(chan struct{})}
	m.pace = cmp.Or(f.cfg.Pace, 200*time.Millisecond)
	m.logins = Logins(f.env, name)
	return m
}

// Logins returns shell text by which docker finds the logins that the controller has on a VM.
func Logins(env *resource.Environment, vm string) (text string) {
	if described := env.VM(vm); described != nil {
		for _, home := range append(described.Homes(), path.Join("/home", env.SSH.User)) {
			text += fmt.Sprintf("[ -n \"$DOCKER_CONFIG\" ] || [ ! -f %s/config.json ] || export DOCKER_CONFIG=%[1]s\n",
				Quote(home+"/.docker"))
		}
	}
	return text
}

// Machine connects to one.
func (f *Fleet) Machine(ctx context.Context, name string) (*Machine, error) {
	m := f.unborn(name)
	if f.env.Local {
		if f.cfg.StateDir == "" {
			return nil, resource.Hint(errors.New("there is no folder for the results of jobs"), "Set HOME, or XDG_STATE_HOME.")
		}
		m.system, m.home = local{path: f.cfg.Path}, filepath.Join(f.cfg.StateDir, "orca", f.env.Cluster)
		return m, nil
	}
	conn, err := f.cfg.Pool.Conn(ctx, name)
	if err != nil {
		return nil, err
	}
	files, err := conn.Files()
	m.system = vm{conn, files}
	return m, err
}
