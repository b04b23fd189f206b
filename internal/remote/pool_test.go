package remote

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"yourplatform.com/orca/internal/resource"
)

func TestRoute(t *testing.T) {
	type route struct{ address, jump, err string }
	for _, tt := range []struct {
		name, vm, jump, publicIP string
		cloud                    bool
		want                     route
	}{
		{name: "without a cloud", vm: "edge", want: route{address: "10.0.1.10:2222"}},
		{name: "public", vm: "edge", cloud: true, publicIP: "192.0.2.1", want: route{address: "192.0.2.1:2222"}},
		{name: "not public yet", vm: "edge", cloud: true, want: route{err: "edge has no public address yet"}},
		{name: "private", vm: "data", cloud: true, want: route{address: "10.0.1.30:2222"}},
		{name: "behind the jump VM", vm: "data", jump: "edge", cloud: true, want: route{address: "10.0.1.30:2222", jump: "edge"}},
		{name: "the jump VM", vm: "edge", jump: "edge", cloud: true, publicIP: "192.0.2.1", want: route{address: "192.0.2.1:2222"}},
		{name: "public, behind the jump VM", vm: "edge", jump: "data", cloud: true, want: route{address: "10.0.1.10:2222", jump: "data"}},
		{name: "unknown", vm: "mail", want: route{err: "mail is not a VM of this environment"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(t)
			f.env.SSH.Jump, f.env.SSH.Port = tt.jump, 2222
			if tt.cloud {
				f.env.Cloud = &resource.Cloud{}
			}
			f.facts.SetPublicIP("edge", tt.publicIP)
			address, jump, err := f.pool.Route(tt.vm)
			got := route{address: address, jump: jump}
			if err != nil {
				got.err = err.Error()
			}
			equal(t, "route", got, tt.want)
		})
	}
}

func TestReachable(t *testing.T) {
	for _, tt := range []struct {
		name, jump string
		edge, data resource.State
		want       bool
	}{
		{"both up", "edge", resource.Up, resource.Up, true},
		{"it is down", "edge", resource.Up, resource.Down, false},
		{"the jump VM is down", "edge", resource.Down, resource.Up, false},
		{"another VM is down", "", resource.Down, resource.Up, true},
	} {
		f := newFixture(t)
		f.env.SSH.Jump = tt.jump
		f.facts.SetState(resource.KindVM.Address("edge"), tt.edge)
		f.facts.SetState(resource.KindVM.Address("data"), tt.data)
		equal(t, tt.name, f.pool.Reachable("data"), tt.want)
	}
}

func TestTunnel(t *testing.T) {
	for _, tt := range []struct {
		name, jump, address string
		// first is what the pool dials itself, and way what follows. Both are empty where there is no tunnel.
		first, way string
	}{
		{"a VM's address", "", "10.0.1.30:80", "10.0.1.30:22", "operator > 10.0.1.30:80"},
		{"a VM's name", "", "data:80", "10.0.1.30:22", "operator > 10.0.1.30:80"},
		{"a VM behind the jump VM", "edge", "data:80", "10.0.1.10:22", "operator > 10.0.1.30:22 > 10.0.1.30:80"},
		{"another private address", "edge", "10.0.1.99:80", "10.0.1.10:22", "operator > 10.0.1.99:80"},
		{"the same without a jump VM", "", "10.0.1.99:80", "", ""},
		{"a public address", "edge", "192.0.2.1:80", "", ""},
		{"loopback", "edge", "127.0.0.1:80", "", ""},
		{"another name", "edge", "example.test:80", "", ""},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(t)
			f.env.SSH.Jump = tt.jump
			write(t, f.keys.File, "shop-edge "+line(hostKey)+"shop-data "+line(hostKey))
			equal(t, "tunnelled", f.pool.Tunnels(tt.address), tt.way != "")
			if tt.way == "" {
				return
			}
			for range 2 { // both over one connection
				conn, err := f.pool.Tunnel(t.Context(), tt.address)
				if err != nil {
					t.Fatal(err)
				}
				way, _ := io.ReadAll(conn)
				equal(t, "way", string(way), tt.way)
			}
			equal(t, "dialled", strings.Join(f.dialled, " "), tt.first)
		})
	}
}

func TestRefusedTunnelNamesItsVM(t *testing.T) {
	f := newFixture(t)
	f.keys.AcceptNew = true
	_, err := f.pool.Tunnel(t.Context(), "data:9")
	if err == nil {
		t.Fatal("the tunnel is open")
	}
	equal(t, "error", err.Error(), `from data: ssh: rejected: connect failed ("refused")`)
}

func TestClosedPoolConnectsAnew(t *testing.T) {
	f := newFixture(t)
	write(t, f.keys.File, "shop-edge "+line(hostKey))
	equal(t, "first error", f.connect(t), "")
	f.pool.Close()
	equal(t, "second error", f.connect(t), "")
	equal(t, "attempts", len(f.dialled), 2)
}

const (
	noAnswer = "SSH to edge: it does not answer: no answer\n" +
		"Check that the VM's firewall lets you in. `--only firewall` applies a rule without SSH."
	noLogin = "SSH to edge: it takes none of your keys for the user ubuntu\nA VM gets the keys in [cloud] ssh_keys when it is created."
	waiting = "vm/edge: waiting for it to boot"
)

func TestWaitForBoot(t *testing.T) {
	const longer = 2 * doubtfulPauses
	for _, tt := range []struct {
		name    string
		started bool
		timeout time.Duration
		// The first attempts get no answer, and those after them no login.
		silent, refused int
		attempts        int
		err, logged     string
	}{
		{name: "an old VM is silent", timeout: time.Minute, silent: 1, attempts: 1, err: noAnswer},
		{name: "an old VM refuses", timeout: time.Minute, refused: 1, attempts: 1, err: noLogin},
		{name: "a new VM answers at once", started: true, timeout: time.Minute, attempts: 1},
		{name: "a new VM is long silent", started: true, timeout: time.Minute, silent: longer, attempts: longer + 1, logged: waiting},
		{name: "its user is late", started: true, timeout: time.Minute, silent: longer, refused: 1, attempts: longer + 2, logged: waiting},
		{name: "the time is up", started: true, silent: 1, attempts: 1, err: noAnswer},
	} {
		t.Run(tt.name, func(t *testing.T) {
			f := newFixture(t)
			write(t, f.keys.File, "shop-edge "+line(hostKey))
			f.env.Controller.Timeout = tt.timeout
			if tt.started {
				f.facts.SetStarted("edge")
			}
			f.beforeDial = func(attempt int) error {
				if attempt <= tt.silent {
					return errors.New("no answer")
				}
				f.login.Signer = operatorKey
				if attempt <= tt.silent+tt.refused {
					f.login.Signer = otherKey
				}
				return nil
			}
			equal(t, "error", f.connect(t), tt.err)
			equal(t, "attempts", len(f.dialled), tt.attempts)
			equal(t, "log", strings.Join(f.logged, "\n"), tt.logged)
		})
	}
}

func TestRefusedLoginIsBorneBriefly(t *testing.T) {
	f := newFixture(t)
	write(t, f.keys.File, "shop-edge "+line(hostKey))
	f.facts.SetStarted("edge")
	f.login.Signer = otherKey
	equal(t, "error", f.connect(t), noLogin)
	// The wait is by the clock, so a slow machine makes fewer attempts.
	if least, most := 2, doubtfulPauses+2; len(f.dialled) < least || len(f.dialled) > most {
		t.Errorf("%d attempts, want %d to %d", len(f.dialled), least, most)
	}
}
