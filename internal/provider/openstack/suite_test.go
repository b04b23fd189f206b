package openstack

import (
	"context"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/portsecurity"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"yourplatform.com/orca/internal/resource"
)

// The tests in this file run against the simulator and, with the build tag real,
// against the lab. Making a cluster there is slow, so each test is a long story.

func quiet(string) {}

func TestSuiteEdits(t *testing.T) {
	t.Parallel()
	w := target(t)
	w.declare(db(), edge())
	w.env.Services = []resource.Service{{Spec: resource.Spec{Name: "pg", Placement: &resource.Placement{Node: "db"}}}}
	diff, first := w.expect("create network", "create firewall/db", "create port/db", "create volume/db/data", "create vm/db",
		"create firewall/edge", "create port/edge", "create ip/edge", "create vm/edge")
	w.equal(fields(diff, "vm/db"), []string{"flavor: -> m2.tiny", "image: -> Ubuntu Noble 24.04 (2025-09-01)"})
	w.equal(fields(diff, "firewall/edge"), []string{"allow: -> tcp 443 from 0.0.0.0/0 # vms/x.toml:1"})
	w.equal(w.happened("await"), []string{})
	w.equal(first.found.server("db").Name, w.env.Cluster+"-db")

	t.Log("a plan without changes is one login and eight lists")
	w.read()
	if len(w.happened("POST")) != 1 || len(w.events) != 9 {
		t.Errorf("requests: %q", w.events)
	}

	t.Log("VMs go down one at a time, the master last")
	w.declare(edge(), db())
	w.env.VM("edge").Flavor, w.env.VM("db").Flavor = "m2c.tiny", "m2c.tiny"
	w.env.VM("db").Volumes[0].SizeGB = 3
	diff, _ = w.expect("update vm/edge restarts", "update volume/db/data restarts", "update vm/db restarts")
	w.equal(w.happened("await"), []string{"await db", "await db", "await edge"})
	w.equal(changeAt(diff, "vm/edge").After, []string{"vm/db", "volume/db/data"})
	w.equal(changeAt(diff, "vm/db").Disrupts, []string{"service/pg"})

	t.Log("a new private address keeps the public one, and frees the old for another VM")
	w.env.VM("edge").PrivateIP, w.env.VM("db").PrivateIP = address(11), address(10)
	w.expect("update port/edge restarts", "update ip/edge", "update port/db restarts")

	t.Log("a new server keeps the port, the floating IP and the volume")
	w.env.VM("db").Image, w.env.VM("db").Volumes[0].SizeGB = "Ubuntu Jammy 22.04", 4
	w.options.Replace = []resource.Address{"vm/edge"}
	_, now := w.expect("replace vm/edge restarts loses", "update volume/db/data", "replace vm/db restarts loses")
	kept := func(p *Provider) []string {
		return []string{p.found.port("db").ID, p.found.ip("edge").Address, p.found.volumes.ours["volume/db/data"].ID}
	}
	w.equal(kept(now), kept(first))
	if now.found.server("edge").ID == first.found.server("edge").ID {
		t.Error("--replace kept the server")
	}

	t.Log("a volume joins a running server")
	w.env.VM("edge").Volumes = []resource.Volume{{Name: "logs", SizeGB: 1, Mount: "/srv"}}
	_, now = w.expect("create volume/edge/logs")
	w.equal(noticed(now.Diff()), []string{"vm/edge"})

	t.Log("what the tree lacks goes only with --prune")
	w.env.VM("edge").Volumes = nil
	w.env.VMs = w.env.VMs[:1]
	w.equal(summary(w.read().Diff()), []string{})
	w.options.Prune = true
	w.expect("delete vm/db loses", "delete volume/db/data loses", "delete volume/edge/logs loses", "delete port/db", "delete firewall/db")
	w.destroy()
}

func TestSuiteDrift(t *testing.T) {
	t.Parallel()
	w, ctx := target(t), context.Background()
	vm := edge()
	vm.Volumes = db().Volumes
	w.declare(vm)

	t.Log("what a killed run has made too is removed")
	w.intercept = func(r *http.Request, next roundTrip) (*http.Response, error) {
		collections := []string{"networks", "routers", "security-groups", "volumes"}
		if r.Method == http.MethodPost && slices.Contains(collections, path.Base(r.URL.Path)) {
			w.land(r)
		}
		return next(r)
	}
	_, p := w.converge()
	w.intercept = nil
	w.equal(p.found.spares(), []object{})
	public := p.found.ip("edge").Address

	t.Log("rules added and removed by hand, a detached floating IP, no gateway, an open port")
	g := p.found.group("edge")
	for _, r := range g.Rules {
		if r.EtherType == "IPv6" || r.Direction == "ingress" {
			w.must(rules.Delete(ctx, p.api.neutron, r.ID).Err)
		}
	}
	w.must(rules.Create(ctx, p.api.neutron, rules.CreateOpts{
		SecGroupID: g.ID, Direction: "ingress", EtherType: "IPv4", Protocol: "6", PortRangeMin: 22, PortRangeMax: 22,
	}).Err)
	w.must(p.associate(ctx, p.found.ip("edge").ID, "", ""))
	w.must(routers.Update(ctx, p.api.neutron, p.topology().Router.ID, routers.UpdateOpts{GatewayInfo: &routers.GatewayInfo{}}).Err)
	subnet := routers.RemoveInterfaceOpts{SubnetID: p.topology().Subnet.ID}
	w.must(routers.RemoveInterface(ctx, p.api.neutron, p.topology().Router.ID, subnet).Err)
	w.must(ports.Update(ctx, p.api.neutron, p.found.port("edge").ID, portsecurity.PortUpdateOptsExt{
		UpdateOptsBuilder: ports.UpdateOpts{SecurityGroups: &[]string{}}, PortSecurityEnabled: new(false),
	}).Err)
	diff, p := w.expect("update network", "update firewall/edge", "update port/edge", "update ip/edge")
	w.equal(fields(diff, "firewall/edge"), []string{
		"allow: -> tcp 443 from 0.0.0.0/0 # vms/x.toml:1",
		"allow: -> outbound any to ::/0",
		"allow: tcp 22 from 0.0.0.0/0 -> # added by hand",
	})
	onRules := slices.DeleteFunc(w.events, func(e string) bool { return !strings.Contains(e, "security-group-rules") })
	if len(onRules) != 2 || !strings.HasPrefix(onRules[0], "POST") {
		t.Errorf("want one batch of new rules and then a delete, got %q", onRules)
	}

	t.Log("a deleted port")
	w.must(p.api.ports.delete(ctx, p.found.port("edge").ID))
	if w.read().run.Facts.VMState("edge") == resource.Up {
		t.Error("a VM without its port counts as running")
	}
	_, p = w.expect("create port/edge restarts", "update ip/edge")

	t.Log("a stopped server with a detached volume and a new flavor")
	s := p.found.server("edge")
	w.must(p.detach(ctx, s, p.found.volumes.ours["volume/edge/data"], quiet))
	w.must(servers.Stop(ctx, p.api.nova, s.ID).Err)
	_, err := p.reach(ctx, s.ID, "SHUTOFF", quiet)
	w.must(err)
	w.env.VM("edge").Flavor = "m2c.tiny"
	w.expect("update volume/edge/data", "update vm/edge")

	t.Log("a resize left unconfirmed")
	w.env.VM("edge").Flavor = "m2.tiny"
	w.must(servers.Resize(ctx, p.api.nova, s.ID, servers.ResizeOpts{FlavorRef: w.read().catalog.flavor("m2.tiny").ID}).Err)
	_, err = p.api.servers.await(ctx, s.ID, func(s *server) (bool, error) { return s.Status == "VERIFY_RESIZE", nil })
	w.must(err)
	diff, _ = w.expect("update vm/edge")
	w.equal(diff.Changes[0].Reason, "a resize waits to be confirmed")

	t.Log("a server that is suspended, shelved, and deleted")
	w.must(servers.Suspend(ctx, p.api.nova, s.ID).Err)
	_, err = p.reach(ctx, s.ID, "SUSPENDED", quiet)
	w.must(err)
	w.expect("update vm/edge")
	w.must(servers.Shelve(ctx, p.api.nova, s.ID).Err)
	_, err = p.reach(ctx, s.ID, "SHELVED_OFFLOADED", quiet)
	w.must(err)
	w.converge()
	w.must(p.removeServer(ctx, s, quiet))
	w.equal(summary(w.read().Diff()), []string{"create vm/edge"})

	t.Log("a server that a killed run has asked for is not made again")
	looks := 0
	w.fails(w.overtake(w.killDuring(1), func(*http.Request) bool {
		looks++
		return looks == 3
	}, false), "an earlier run has created the server")
	_, p = w.converge()
	w.equal(p.found.ip("edge").Address, public)
}

func TestSuiteNeighbours(t *testing.T) {
	t.Parallel()
	w, ctx := target(t), context.Background()
	// Both servers have the name <cluster>-stage-web.
	stage := w.neighbour("-stage")
	t.Cleanup(stage.destroy)
	stage.declare(machine("web", 10))
	_, theirs := stage.converge()

	t.Log("a flavor without a disk, and rules of every form")
	vm := machine("stage-web", 10)
	vm.Flavor = "SCS-1V-2"
	for _, traffic := range []resource.Traffic{
		{Protocol: "icmp", Source: anyIPv4},
		{Protocol: "icmp", Source: anyIPv6},
		{Protocol: "udp", From: 1, To: 65535, Source: netip.MustParsePrefix("10.0.0.0/8")},
		{Protocol: "tcp", From: 30000, To: 30100, Source: netip.MustParsePrefix("2001:db8::/32")},
	} {
		vm.Rules = append(vm.Rules, resource.Rule{Traffic: traffic})
	}
	w.declare(vm)
	w.refuses("vm/stage-web", "has no disk", "root_gb")
	w.env.VMs[0].RootGB = 2
	_, p := w.converge()

	t.Log("such a server is resized in place, and replaced for another root_gb")
	w.env.VMs[0].Flavor = "SCS-2V-8"
	w.expect("update vm/stage-web restarts")
	w.env.VMs[0].RootGB = 3
	diff, _ := w.expect("replace vm/stage-web restarts loses")
	w.equal(fields(diff, "vm/stage-web"), []string{"root_gb: 2 -> 3"})

	t.Log("someone else's port is in the way")
	foreign, err := ports.Create(ctx, p.api.neutron, ports.CreateOpts{
		NetworkID: p.topology().Network.ID, FixedIPs: []ports.IP{{IPAddress: "10.0.1.30"}}, SecurityGroups: &[]string{},
	}).Extract()
	w.must(err)
	t.Cleanup(func() { w.must(p.api.ports.delete(ctx, foreign.ID)) })
	w.env.VMs[0].PrivateIP = address(30)
	w.refuses("port/stage-web", foreign.ID, "orca import --env prod port/stage-web")
	w.env.VMs, w.options.Prune = nil, true
	w.refuses(p.networkAddress(), "in use by port "+foreign.ID)
	w.must(p.api.ports.delete(ctx, foreign.ID))

	w.destroy()
	w.equal(fingerprint(stage.read()), fingerprint(theirs))
}

func TestSuiteResolvers(t *testing.T) {
	t.Parallel()
	w := target(t)
	w.declare(machine("a", 10))
	network := resource.KindNetwork.Address(w.env.Cluster)
	w.env.Cloud.DNSServers = []netip.Addr{address(54), address(53)}
	_, first := w.converge()
	w.equal(first.topology().Subnet.Resolvers, []string{"10.0.1.54", "10.0.1.53"})

	t.Log("their order counts, and they change in place")
	slices.Reverse(w.env.Cloud.DNSServers)
	diff, _ := w.expect("update network")
	w.equal(fields(diff, network), []string{
		"dns_servers: 10.0.1.54, 10.0.1.53 -> 10.0.1.53, 10.0.1.54 # a running server gets them when it renews its lease",
	})

	t.Log("without the key, they stay")
	w.env.Cloud.DNSServers = nil
	_, now := w.expect()
	w.equal(now.topology().Subnet.Resolvers, []string{"10.0.1.53", "10.0.1.54"})
	w.equal(now.topology().Subnet.ID, first.topology().Subnet.ID)
}
