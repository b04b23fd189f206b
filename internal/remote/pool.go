// Package remote reaches an environment's VMs over SSH: one connection for each,
// through the jump VM where there is one, and never with an unchecked host key.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/transport"
)

const (
	connectTimeout = 20 * time.Second
	// keepAlive is well within the 60 s after which SysEleven forgets an idle connection.
	keepAlive = 15 * time.Second
)

// Config is what a Pool takes from the process.
type Config struct {
	// Dial makes the connections that do not go through the jump VM.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Signers returns the operator's keys.
	Signers func() ([]ssh.Signer, error)
	Keys    *HostKeys
	// Pause is the time between attempts to reach a VM that is booting.
	Pause time.Duration
	// Log is told what the pool is waiting for.
	Log func(line string)
}

// A Pool holds the connections of one run.
type Pool struct {
	cfg Config
	run *resource.Run

	mu    sync.Mutex
	slots map[string]*slot
}

type slot struct {
	sync.Mutex
	conn *Conn
}

// NewPool returns a pool for an environment that has SSH. It contacts nothing.
func NewPool(cfg Config, run *resource.Run) *Pool {
	return &Pool{cfg: cfg, run: run, slots: map[string]*slot{}}
}

// Close ends all connections. The pool makes new ones if it is used again.
func (p *Pool) Close() {
	p.mu.Lock()
	slots := p.slots
	p.slots = map[string]*slot{}
	p.mu.Unlock()
	for _, s := range slots {
		s.Lock()
		if s.conn != nil {
			_ = s.conn.client.Close()
		}
		s.Unlock()
	}
}

// Route returns the address at which a VM's SSH is reached, and the VM through
// which, or "".
func (p *Pool) Route(name string) (address, jump string, err error) {
	vm, settings := p.run.Env.VM(name), p.run.Env.SSH
	if vm == nil {
		return "", "", fmt.Errorf("%s is not a VM of this environment", name)
	}
	host := vm.PrivateIP.String()
	switch {
	case settings.Jump != "" && settings.Jump != name:
		jump = settings.Jump
	case vm.PublicIP && p.run.Env.Cloud != nil:
		if host = p.run.Facts.PublicIP(name); host == "" {
			return "", "", fmt.Errorf("%s has no public address yet", name)
		}
	}
	return net.JoinHostPort(host, strconv.Itoa(settings.Port)), jump, nil
}

// Reachable reports whether the cloud has a VM up, and the way to it too.
func (p *Pool) Reachable(vm string) bool {
	return p.run.Facts.State(vm) == resource.Up && p.run.Facts.State(p.run.Env.SSH.Jump) == resource.Up
}

// Conn returns the connection to a VM.
func (p *Pool) Conn(ctx context.Context, vm string) (*Conn, error) {
	p.mu.Lock()
	if p.slots[vm] == nil {
		p.slots[vm] = new(slot)
	}
	s := p.slots[vm]
	p.mu.Unlock()

	s.Lock()
	defer s.Unlock()
	if s.conn == nil || s.conn.dead.Load() {
		client, err := p.connect(ctx, vm)
		if err != nil {
			return nil, fmt.Errorf("SSH to %s: %w", vm, err)
		}
		s.conn = newConn(client)
	}
	return s.conn, nil
}

// connect is patient with a VM that this run has started.
func (p *Pool) connect(ctx context.Context, vm string) (*ssh.Client, error) {
	address, jump, err := p.Route(vm)
	if err != nil {
		return nil, err
	}
	dial := p.cfg.Dial
	if jump != "" {
		via, err := p.Conn(ctx, jump)
		if err != nil {
			return nil, err
		}
		dial = via.Dial
	}
	signers, err := p.cfg.Signers()
	if err != nil {
		return nil, err
	}
	for start, told := time.Now(), false; ; {
		patient := p.run.Facts.Started(vm) && time.Since(start) < p.run.Env.Controller.Timeout
		client, err := p.handshake(ctx, dial, vm, address, signers)
		if unknown, ok := errors.AsType[*unknownKey](err); ok {
			if err = p.cfg.Keys.learn(ctx, vm, unknown.key, patient); err == nil {
				continue
			}
		}
		if _, final := errors.AsType[*refusedKey](err); err == nil || final || !patient {
			return client, err
		}
		if !told {
			p.cfg.Log(fmt.Sprintf("%s: waiting for it to boot", resource.KindVM.Address(vm)))
			told = true
		}
		if err := transport.Sleep(ctx, p.cfg.Pause); err != nil {
			return nil, err
		}
	}
}

func (p *Pool) handshake(ctx context.Context, dial func(context.Context, string, string) (net.Conn, error), vm, address string, signers []ssh.Signer) (*ssh.Client, error) {
	check, algorithms, err := p.cfg.Keys.checker(vm, address)
	if err != nil {
		return nil, &refusedKey{err}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	raw, err := dial(ctx, "tcp", address)
	if err != nil {
		return nil, resource.Hint(err, "Check that the VM's firewall lets you in. `--only firewall` applies a rule without SSH.")
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn, channels, requests, err := ssh.NewClientConn(raw, address, &ssh.ClientConfig{
		User: p.run.Env.SSH.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(signers...)}, HostKeyCallback: check, HostKeyAlgorithms: algorithms,
	})
	if err != nil && strings.Contains(err.Error(), "unable to authenticate") {
		return nil, resource.Hint(fmt.Errorf("it takes none of your keys for the user %s", p.run.Env.SSH.User), "A VM gets the keys in [cloud] ssh_keys when it is created.")
	} else if err != nil {
		return nil, err
	}
	return ssh.NewClient(conn, channels, requests), nil
}

// way returns the VM from which an address is dialled: the one that has it, or
// for another private one the jump VM. It returns "" for any other.
func (p *Pool) way(address string) (via, target string) {
	host, port, _ := net.SplitHostPort(address)
	ip, _ := netip.ParseAddr(host)
	if ip.IsPrivate() {
		via = p.run.Env.SSH.Jump
	}
	for _, vm := range p.run.Env.VMs {
		if vm.PrivateIP == ip && !ip.IsLoopback() || vm.Name == host {
			via, address = vm.Name, net.JoinHostPort(vm.PrivateIP.String(), port)
		}
	}
	return via, address
}

// Tunnels reports whether an address is reached over SSH.
func (p *Pool) Tunnels(address string) bool {
	via, _ := p.way(address)
	return via != ""
}

// Tunnel connects to such an address.
func (p *Pool) Tunnel(ctx context.Context, address string) (net.Conn, error) {
	via, address := p.way(address)
	conn, err := p.Conn(ctx, via)
	if err != nil {
		return nil, err
	}
	tunnel, err := conn.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("from %s: %w", via, err)
	}
	return tunnel, nil
}
