package openstack

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"yourplatform.com/orca/internal/resource"
)

func TestObstacles(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	for _, test := range []struct {
		at   resource.Address
		says string
		edit func(*world, *Provider)
	}{
		{"vm/db", `Did you mean "m2.small"?`, func(w *world, _ *Provider) { w.env.VM("db").Flavor = "m2.smal" }},
		{"vm/db", `Did you mean "Ubuntu Noble 24.04"?`, func(w *world, _ *Provider) { w.env.VM("db").Image = "Ubuntu Nobel 24.04" }},
		{"network/shop", `Did you mean "ext-net"?`, func(w *world, _ *Provider) { w.env.Cloud.ExternalNetwork = "extnet" }},
		{"network/shop", "cannot change while VMs are on it", func(w *world, _ *Provider) {
			w.env.Cloud.CIDR = netip.MustParsePrefix("10.0.0.0/16")
		}},
		{"vm/db", "type of storage", func(w *world, _ *Provider) { w.env.VM("db").Flavor = "l1.large" }},
		{"vm/db", "cannot shrink the root disk", func(w *world, _ *Provider) { w.env.VM("db").Flavor = "SCS-1V-2" }},
		{"vm/db", "(l1.tiny) cannot be resized", func(w *world, _ *Provider) {
			w.env.VM("db").Flavor, w.options.Replace = "l1.tiny", []resource.Address{"vm/db"}
			w.converge()
			w.env.VM("db").Flavor = "l1.small"
		}},
		{"volume/db/data", "cannot shrink from 2 GB to 1 GB", func(w *world, _ *Provider) { w.env.VM("db").Volumes[0].SizeGB = 1 }},
		{"port/db", "gateway's address", func(w *world, _ *Provider) { w.env.VM("db").PrivateIP = address(1) }},
		{"port/db", "apply that first", func(w *world, _ *Provider) {
			w.env.VM("db").PrivateIP, w.env.VM("edge").PrivateIP = address(10), address(20)
		}},
		{"port/store", "--prune", func(w *world, _ *Provider) { w.env.VM("db").Name = "store" }},
		{"", `Did you mean "vm/edge"?`, func(w *world, _ *Provider) { w.options.Replace = []resource.Address{"vm/egde"} }},
		{"", "quota of 4 cores does not suffice: 2 in use, and the plan needs 3 more", func(w *world, _ *Provider) {
			w.sim.SetQuota("cores", 4)
			w.env.VM("db").Flavor = "m2.small"
			w.env.VMs = append(w.env.VMs, machine("a", 30), machine("b", 40))
		}},
		{"", "1 floating IPs", func(w *world, _ *Provider) { w.sim.SetQuota("floatingip", 1); w.env.VM("db").PublicIP = true }},
		{"", "1000 GB of volumes", func(w *world, _ *Provider) { w.env.VM("db").Volumes[0].SizeGB = 1001 }},
		{"vm/web", "orca import --env prod vm/web", func(w *world, _ *Provider) {
			w.env.VMs = append(w.env.VMs, machine("web", 30))
			p := w.read()
			opts := servers.CreateOpts{Name: "shop-web", FlavorRef: p.catalog.flavors[0].ID, ImageRef: p.catalog.images[0].ID}
			w.must(servers.Create(ctx, p.api.nova, opts, nil).Err)
		}},
		{"ip/db", "orca import --env prod ip/db", func(w *world, p *Provider) {
			w.env.VM("db").PublicIP = true
			opts := floatingips.CreateOpts{FloatingNetworkID: p.externalID(), PortID: p.found.port("db").ID}
			w.must(floatingips.Create(ctx, p.api.neutron, opts).Err)
		}},
		{"volume/db/data", "two objects carry its mark", func(w *world, p *Provider) {
			opts := volumes.CreateOpts{Size: 2, Metadata: p.found.volumes.ours["volume/db/data"].Metadata}
			w.must(volumes.Create(ctx, p.api.cinder, opts, nil).Err)
		}},
		{"volume/db/data", `attached to server "shop-edge"`, func(w *world, p *Provider) {
			v := p.found.volumes.ours["volume/db/data"]
			w.must(p.detach(ctx, p.found.server("db"), v, quiet))
			w.must(p.attach(ctx, p.found.server("edge"), v, quiet))
		}},
		{"firewall/db", `a rule of security group "theirs"`, func(w *world, p *Provider) {
			g, err := groups.Create(ctx, p.api.neutron, groups.CreateOpts{Name: "theirs"}).Extract()
			w.must(err)
			opts := rules.CreateOpts{SecGroupID: g.ID, Direction: "ingress", EtherType: "IPv4", RemoteGroupID: p.found.group("db").ID}
			w.must(rules.Create(ctx, p.api.neutron, opts).Err)
			w.env.VMs, w.options.Prune = nil, true
		}},
	} {
		t.Run(test.says, func(t *testing.T) {
			w := simulate(t)
			w.declare(db(), edge())
			_, p := w.converge()
			test.edit(w, p)
			w.refuses(test.at, test.says)
		})
	}
}

func TestQuotaCountsWhatIsSelected(t *testing.T) {
	w := simulate(t)
	w.declare(db(), edge())
	w.sim.SetQuota("instances", 1)
	w.sim.SetQuota("floatingip", 0)
	w.options.Only = []string{"vm/db"}
	w.equal(w.read().Diff().Obstacles, []string{})
	w.options.Only = []string{"vm/edge"}
	w.refuses("", "floating IPs")
}

func TestRenamedVMTakesOverItsAddress(t *testing.T) {
	w := simulate(t)
	w.declare(edge())
	w.converge()
	w.env.VMs[0].Name, w.options.Prune = "front", true
	diff, _ := w.converge()
	w.equal(changeAt(diff, "port/front").Needs, []string{"network/shop", "firewall/front", "port/edge"})
}

func TestAnEmptySubnetTakesAnotherRange(t *testing.T) {
	w := simulate(t)
	w.declare(machine("a", 10))
	p := w.read()
	w.must(p.Apply(t.Context(), p.Diff().Changes[:1], nil))
	w.env.Cloud.CIDR = netip.MustParsePrefix("10.0.0.0/16")
	diff, _ := w.converge()
	w.equal(fields(diff, "network/shop"), []string{"cidr: 10.0.1.0/24 -> 10.0.0.0/16"})
}

func TestImages(t *testing.T) {
	w := simulate(t)
	w.declare(machine("a", 10))
	w.converge()

	w.sim.UploadImage("Ubuntu Noble 24.04 (2026-01-05)")
	w.sim.UploadImage("Ubuntu Noble 24.04 (2025-12-01)")
	w.sim.UploadImage("Ubuntu Noble 24.04 (minimal)")
	w.sim.HideImage("Ubuntu Noble 24.04 (2025-09-01)")
	w.expect()
	w.env.VMs[0].Image = "Ubuntu Noble 24.04 (2025-09-01)"
	w.expect()

	w.declare(machine("a", 10), machine("b", 20))
	diff, _ := w.converge()
	w.equal(fields(diff, "vm/b")[1], "image: -> Ubuntu Noble 24.04 (2026-01-05)")
	w.sim.UploadImage("Ubuntu Noble 24.04")
	w.env.VMs = append(w.env.VMs, machine("c", 30))
	diff, p := w.converge()
	w.equal(fields(diff, "vm/c")[1], "image: -> Ubuntu Noble 24.04")

	t.Log("a server that was rebuilt by hand is judged by the image it has now")
	id := p.found.server("a").ID
	for image, want := range map[string][]string{"Ubuntu Noble 24.04 (2026-02-02)": nil, "Debian 13": {"replace vm/a restarts loses"}} {
		w.must(servers.Rebuild(t.Context(), p.api.nova, id, servers.RebuildOpts{ImageRef: w.sim.UploadImage(image)}).Err)
		_, err := p.settle(t.Context(), id, quiet)
		w.must(err)
		w.equal(summary(w.read().Diff()), want)
	}
}

func TestChangedCloudInitIsANotice(t *testing.T) {
	w := simulate(t)
	w.declare(db())
	_, p := w.converge()
	w.equal(noticed(p.Diff()), []string{})
	w.env.Cloud.SSHKeys = []string{"ssh-ed25519 BBBB new"}
	diff, _ := w.expect()
	w.equal(noticed(diff), []string{"vm/db"})
}

func TestWhatTheTreeLacksStays(t *testing.T) {
	w := simulate(t)
	w.declare(db(), edge())
	w.converge()
	w.declare()
	diff, _ := w.expect()
	w.equal(noticed(diff), []string{"network/shop", "vm/db", "vm/edge", "volume/db/data"})
}

func TestWhatGoesWithARule(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name   string
		rule   resource.Rule
		dropDB bool
		change string
		takes  []resource.Asset
	}{
		{"a public port", tcp(25, "0.0.0.0/0", "mail"), false, "delete firewall/edge/mail",
			[]resource.Asset{resource.WiringOf("mail"), resource.PortOf("edge", "", 0), resource.PortOf("edge", "tcp", 25)}},
		{"a client", tcp(5432, "10.0.1.20/32", "pg"), false, "delete firewall/edge/pg",
			[]resource.Asset{resource.WiringOf("pg"), resource.PortOf("edge", "", 0), resource.ServerOf("db")}},
		{"spelled out", tcp(22, "10.0.1.20/32", ""), false, "update firewall/edge", nil},
		{"an agent that has left", tcp(6880, "10.0.1.20/32", ""), true, "delete firewall/edge/db",
			[]resource.Asset{resource.WiringOf(""), resource.PortOf("edge", "", 0), resource.ServerOf("db")}},
	} {
		t.Run(test.name, func(t *testing.T) {
			w := simulate(t)
			w.declare(edge(), db())
			w.env.VMs[0].Rules = []resource.Rule{test.rule}
			w.converge()
			w.env.VMs[0].Rules = nil
			if test.dropDB {
				w.env.VMs = w.env.VMs[:1]
			}
			diff, _ := w.expect(test.change)
			if got := diff.Changes[0].Takes; !slices.Equal(got, test.takes) {
				t.Errorf("it takes %q, want %q", got, test.takes)
			}
		})
	}
}

func TestHeldRulesAndOrigins(t *testing.T) {
	w := simulate(t)
	w.declare(edge())
	w.converge()
	w.env.VMs[0].Rules[0].Origin = resource.Origin{For: "portal", Cause: "elsewhere:2"}
	w.expect()
	w.env.VMs[0].Rules = append(w.env.VMs[0].Rules, tcp(25, "0.0.0.0/0", "mail"))
	w.env.VMs[0].Rules[0].Held, w.env.VMs[0].Rules[1].Held = true, true
	w.expect()
}

func TestRuleSpellings(t *testing.T) {
	for want, r := range map[string]rule{
		"tcp from 0.0.0.0/0":            {Protocol: "6", Min: new(1), Max: new(65535)},
		"udp 53 from 10.0.0.0/24":       {Protocol: "UDP", Min: new(53), Max: new(53), Prefix: "10.0.0.5/24"},
		"icmp from ::/0":                {Protocol: "ipv6-icmp", EtherType: "IPv6"},
		"icmp from 0.0.0.0/0 of type 0": {Protocol: "1", Min: new(0)},
		"any from 0.0.0.0/0 in group g": {RemoteGroup: "g"},
		"outbound any to 0.0.0.0/0":     {Direction: "egress"},
	} {
		if got := r.flow().String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMarkFormat(t *testing.T) {
	for text, m := range map[string]mark{
		`orca/1 cluster="shop" address="volume/db/data"`:         {"shop", "volume/db/data", ""},
		`orca/1 cluster="shop" address="firewall/db" for="mail"`: {"shop", "firewall/db", "mail"},
	} {
		if m.String() != text || parseMark(text) != m {
			t.Errorf("%s is written as %s and read as %#v", text, m, parseMark(text))
		}
	}
	for _, text := range []string{"", "shop", `orca/2 cluster="shop" address="vm/db"`, `orca/1 cluster="shop"`} {
		if parseMark(text) != (mark{}) {
			t.Errorf("%q counts as a mark", text)
		}
	}

	w := simulate(t)
	w.declare(machine("a", 10))
	w.converge()
	w.equal(w.sim.Servers()[0].Metadata, map[string]string{
		"orca": `orca/1 cluster="shop" address="vm/a"`, "orca-cloud-init": resource.Digest("ssh-ed25519 AAAA ops"),
		"orca-image": "Ubuntu Noble 24.04 (2025-09-01)", "orca-image-id": w.read().found.server("a").Image.ID,
	})
}

func TestSubnetSettings(t *testing.T) {
	w := simulate(t)
	w.equal(fmt.Sprint(pool(w.env.Cloud.CIDR, []resource.VM{machine("a", 2), machine("b", 200)})), "[{10.0.1.3 10.0.1.199}]")
	w.equal(fmt.Sprint(pool(w.env.Cloud.CIDR, []resource.VM{machine("a", 10)})), "[{10.0.1.11 10.0.1.254}]")
	w.equal(resolvers("https://keystone.cloud.syseleven.net:5000/v3/"), []string{"37.123.105.116", "37.123.105.117"})
	w.equal(resolvers("http://127.0.0.1/v3/"), []string{})
}

func TestAnAddressIsReleasedOnlyByPrune(t *testing.T) {
	w := simulate(t)
	w.declare(edge())
	_, p := w.converge()
	address := p.found.ip("edge").Address

	w.env.VM("edge").PublicIP = false
	_, p = w.converge()
	w.equal(p.found.ip("edge").PortID, "")
	w.equal(p.run.Facts.PublicIP("edge"), "")
	w.equal(len(p.Diff().Notices), 1)

	w.env.VM("edge").PublicIP = true
	_, p = w.converge()
	w.equal(p.run.Facts.PublicIP("edge"), address)

	w.env.VM("edge").PublicIP, w.options.Prune = false, true
	_, p = w.converge()
	w.equal(len(p.found.ips.ours), 0)
}
