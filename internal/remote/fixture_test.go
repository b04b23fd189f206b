package remote

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"yourplatform.com/orca/internal/resource"
)

// A fixture is an environment of two VMs, edge and data, which one SSH server on loopback stands in for.
// Whatever address the pool asks for, nothing else is dialled.
type fixture struct {
	env   *resource.Environment
	facts *resource.Facts
	pool  *Pool
	keys  *HostKeys

	// login is the key that the operator offers. The pool asks for it once, so it is swapped in place.
	login   struct{ ssh.Signer }
	dialled []string
	logged  []string
	// beforeDial, if set, may fail an attempt or change what it will meet. They count from 1.
	beforeDial func(attempt int) error
}

const pause = 2 * time.Millisecond

var hostKey, operatorKey, otherKey = newKey(1), newKey(2), newKey(3)

func newKey(seed byte) ssh.Signer {
	signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{seed}, ed25519.SeedSize)))
	if err != nil {
		panic(err)
	}
	return signer
}

// line returns a key as known_hosts and cloud-init write it.
func line(key ssh.Signer) string { return string(ssh.MarshalAuthorizedKey(key.PublicKey())) }

// newPool is the only caller of the constructor.
func newPool(cfg Config, env *resource.Environment) (*Pool, *resource.Facts) {
	run := &resource.Run{Env: env}
	return NewPool(cfg, run), &run.Facts
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{env: &resource.Environment{
		Cluster:    "shop",
		SSH:        &resource.SSH{User: "ubuntu", Port: 22},
		Controller: resource.Controller{Timeout: time.Minute},
		VMs: []resource.VM{
			{Name: "data", PrivateIP: netip.MustParseAddr("10.0.1.30")},
			{Name: "edge", PrivateIP: netip.MustParseAddr("10.0.1.10"), PublicIP: true},
		},
	}}
	f.login.Signer = operatorKey
	log := func(line string) { f.logged = append(f.logged, line) }
	dir := t.TempDir()
	f.keys = &HostKeys{
		Cluster: "shop",
		File:    filepath.Join(dir, "known_hosts"),
		Others:  []string{filepath.Join(dir, "users_hosts")},
		Save:    func(text []byte) error { return os.WriteFile(f.keys.File, text, 0o600) },
		Ask:     func(context.Context, string) error { return errors.New("no") },
		Log:     log,
	}
	server := listen(t)
	f.pool, f.facts = newPool(Config{
		Keys:    f.keys,
		Pause:   pause,
		Log:     log,
		Signers: func() ([]ssh.Signer, error) { return []ssh.Signer{&f.login}, nil },
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			f.dialled = append(f.dialled, address)
			if f.beforeDial != nil {
				if err := f.beforeDial(len(f.dialled)); err != nil {
					return nil, err
				}
			}
			return new(net.Dialer).DialContext(ctx, network, server)
		},
	}, f.env)
	t.Cleanup(f.pool.Close)
	return f
}

// connect returns the error of connecting to edge as text, with files by their base names.
func (f *fixture) connect(t *testing.T) string {
	t.Helper()
	if _, err := f.pool.Conn(t.Context(), "edge"); err != nil {
		return strings.ReplaceAll(err.Error(), filepath.Dir(f.keys.File)+string(filepath.Separator), "")
	}
	return ""
}

func (f *fixture) knownHosts(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(f.keys.File)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return string(text)
}

// write leaves out a file that would be empty.
func write(t *testing.T, file, text string) {
	t.Helper()
	if text == "" {
		return
	}
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

// listen starts the SSH server, and returns its address.
func listen(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serve(conn, "operator")
		}
	}()
	return listener.Addr().String()
}

// serve speaks SSH to a client that has come by way. A tunnel to port 22 leads to the same server
// again, and one to any other port answers with the whole way there.
func serve(conn net.Conn, way string) {
	defer conn.Close()
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), operatorKey.PublicKey().Marshal()) {
			return nil, errors.New("unknown key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(hostKey)
	_, channels, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	for asked := range channels {
		var to struct {
			Host   string
			Port   uint32
			Origin []byte `ssh:"rest"`
		}
		if err := ssh.Unmarshal(asked.ExtraData(), &to); err != nil || to.Port == closedPort {
			_ = asked.Reject(ssh.ConnectionFailed, "refused")
			continue
		}
		channel, requests, err := asked.Accept()
		if err != nil {
			return
		}
		go ssh.DiscardRequests(requests)
		further := fmt.Sprintf("%s > %s:%d", way, to.Host, to.Port)
		if to.Port == 22 {
			go serve(channelConn{conn, channel}, further)
			continue
		}
		_, _ = io.WriteString(channel, further)
		_ = channel.Close()
	}
}

const closedPort = 9

// A channelConn is a tunnel, with the addresses of the connection that carries it.
type channelConn struct {
	net.Conn
	channel ssh.Channel
}

func (c channelConn) Read(p []byte) (int, error)  { return c.channel.Read(p) }
func (c channelConn) Write(p []byte) (int, error) { return c.channel.Write(p) }
func (c channelConn) Close() error                { return c.channel.Close() }
