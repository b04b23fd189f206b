// Package standin runs the second container of a service that is deployed blue-green. It is
// started as a job's is, by a task of its VM, and goes on running. The controller does not know of it.
package standin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"yourplatform.com/orca/internal/remote"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/secret"
)

// Kind is that of the tasks, which no plan names.
const Kind resource.Kind = "standin"

// Container returns the name of a service's stand-in.
func Container(service string) string { return runner.Container(Kind.Address(service)) }

// A StandIn is a container to start. As JSON it is the Details of its task.
type StandIn struct {
	// Spec has no holes. Its Env is not used.
	Spec resource.Spec           `json:"spec"`
	Env  map[string]secret.Value `json:"-"`
	// At is where its VM publishes the Spec's port.
	At netip.AddrPort `json:"at"`
}

// A Fleet starts and ends the stand-ins of an environment.
type Fleet struct {
	machines *runner.Fleet
	pool     *remote.Pool
	cluster  string
}

// New contacts nothing.
func New(machines *runner.Fleet, pool *remote.Pool, cluster string) *Fleet {
	return &Fleet{machines, pool, cluster}
}

// On returns the services of which a VM has a stand-in, or what is left of one.
func (f *Fleet) On(ctx context.Context, vm string) ([]string, error) {
	m, err := f.machines.Machine(ctx, vm)
	if err != nil {
		return nil, err
	}
	return m.Names(Kind)
}

// Start returns once a stand-in has been started, in place of any that its service had on the VM.
func (f *Fleet) Start(ctx context.Context, vm string, s StandIn, timeout time.Duration) error {
	m, err := f.machines.Machine(ctx, vm)
	if err != nil {
		return err
	}
	t := runner.Task{Address: Kind.Address(s.Spec.Name), Timeout: timeout}
	t.Cluster, t.Fingerprint = f.cluster, string(Kind)
	s.Spec.Env = nil
	t.Details, _ = json.Marshal(s) // it holds only text and numbers
	j := new(resource.Job)
	j.Spec, j.Env = s.Spec, map[string]resource.Text{}
	for name, value := range s.Env {
		j.Env[name] = resource.Text(value.Reveal())
	}
	// Whatever the service's restart policy, one that a killed run has left serving has to outlive a reboot, as its signpost does.
	options := runner.Quote("--publish="+s.At.String()+":"+strconv.Itoa(int(s.Spec.Port)), "--restart=unless-stopped",
		"--log-opt=max-size=10m")
	t.Work, err = runner.Start(j, resource.Text.String, options)
	if err == nil {
		err = m.Install(ctx, t, nil)
	}
	if err != nil {
		return err
	}
	run, err := m.Run(ctx, t.Address, runner.Now, nil)
	if err != nil || run.Outcome == resource.Succeeded {
		return err
	}
	trouble, _ := m.Trouble(t.Address, run)
	return errors.New(cmp.Or(trouble, "its start has "+run.Ending()))
}

// End stops a service's stand-in on a VM as the controller would, and removes all of it.
func (f *Fleet) End(ctx context.Context, vm, service string) error {
	m, err := f.machines.Machine(ctx, vm)
	if err != nil {
		return err
	}
	at := Kind.Address(service)
	if _, err := m.Await(ctx, at); err != nil && !remote.Failed(err) { // a killed run's start may still be under way
		return err
	}
	if err := m.Stop(ctx, at); err != nil && !remote.Failed(err) { // it may have no container
		return err
	}
	return m.Remove(ctx, at)
}

// Twin returns the stand-in that is what a container is. So it needs neither the spec nor the secrets of that.
func (f *Fleet) Twin(ctx context.Context, c resource.Container, like resource.Spec) (s StandIn, err error) {
	conn, err := f.pool.Conn(ctx, c.VM)
	if err != nil {
		return s, err
	}
	out, err := conn.Run(ctx, "docker", "inspect", c.ID)
	if err != nil {
		return s, err
	}
	var found []struct {
		Config struct {
			Image  string
			Cmd    []resource.Text
			Env    []string
			Labels map[string]string
		}
		HostConfig struct{ Binds []string }
	}
	if err := json.Unmarshal([]byte(out), &found); err != nil || len(found) != 1 {
		return s, errors.New("docker inspect printed no container")
	}
	config := found[0].Config
	s.Spec, s.Env = like, map[string]secret.Value{}
	s.Spec.Image, s.Spec.Cmd, s.Spec.Mounts, s.Spec.PullPolicy = config.Image, config.Cmd, found[0].HostConfig.Binds, "ifnotpresent"
	if port, err := strconv.Atoi(config.Labels["orca.port"]); err == nil {
		s.Spec.Port = resource.Port(port)
	}
	for _, entry := range config.Env {
		name, value, _ := strings.Cut(entry, "=")
		s.Env[name] = secret.New(value)
	}
	return s, nil
}

// Reaches reports whether one VM can connect to an address, which a firewall may not let it.
func (f *Fleet) Reaches(ctx context.Context, vm string, at netip.AddrPort) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	conn, err := f.pool.Conn(ctx, vm)
	if err != nil {
		return false
	}
	socket, err := conn.Dial(ctx, "tcp", at.String())
	return err == nil && socket.Close() == nil
}
