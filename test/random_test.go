package test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A randomTree is the files of a tree, which random edits keep valid.
type randomTree struct {
	*rand.Rand
	vms      map[string]*randomVM
	services map[string]randomService
	records  map[string]string // by name
	largest  map[string]int
}

type randomVM struct {
	flavor, image string
	host          int
	public        bool
	volumes       map[string]int
	rules         map[string]string
}

type randomService struct{ vm, keys string }

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (t *randomTree) edit() {
	name := pick(t.Rand, "edge", "a", "b")
	vm := t.vms[name]
	if vm == nil {
		t.vms[name] = &randomVM{
			flavor: "m2.tiny", image: "Ubuntu Noble 24.04", host: 10 * int(name[0]-'a'+1), public: name == "edge",
			volumes: map[string]int{}, rules: map[string]string{},
		}
		return
	}
	part, service, record := pick(t.Rand, "x", "y"), t.IntN(4), pick(t.Rand, "one", "TWO", "*.wild", "bücher")
	switch t.IntN(16) {
	case 0:
		if name != "edge" {
			delete(t.vms, name)
			maps.DeleteFunc(t.services, func(_ string, s randomService) bool { return s.vm == name })
		}
	case 1:
		vm.flavor = pick(t.Rand, "m2.tiny", "m2c.tiny", "m2c.small")
	case 2:
		vm.image = pick(t.Rand, "Ubuntu Noble 24.04", "Ubuntu Jammy 22.04")
	case 3:
		vm.public = name == "edge" || !vm.public
	case 4:
		vm.host ^= 1
	case 5, 6:
		t.largest[name+part]++ // one that is removed and added again must not shrink
		vm.volumes[part] = t.largest[name+part]
	case 7:
		delete(vm.volumes, part)
		delete(vm.rules, part)
	case 8, 9:
		vm.rules[part] = pick(t.Rand, `ports = [22, "30000-30100"], source = ["198.51.100.7", "edge"]`,
			`ports = ["1-65535"], source = ["0.0.0.0/0"]`,
			`protocol = "icmp", source = ["10.0.0.0/8"]`, `protocol = "udp", ports = [53], source = ["2001:db8::/32"]`)
	case 10, 11:
		keys := fmt.Sprintf("image = \"app:%d\"\nport = %d\n", t.IntN(2), 8000+service)
		t.services[fmt.Sprint("s", service)] = randomService{name, keys + pick(t.Rand,
			fmt.Sprintf(`domain = "s%d.${var.zone}"`, service), fmt.Sprintf(`public_ports = ["%d/udp"]`, 2000+service),
			`volume.path = "/data"`, "depends_on = [\"db\"]\nenv.DB = \"${service.db.address} ${secrets.KEY}\"",
			`env.PUBLIC = "${vm.edge.public_ip}"`)}
	case 12:
		delete(t.services, fmt.Sprint("s", service))
		delete(t.records, record)
	default:
		t.records[record] = pick(t.Rand, "A ${vm.edge.public_ip}", "60 A 192.0.2.1", "CNAME Elsewhere.example.test.",
			"AAAA ::ffff:192.0.2.1", "AAAA 2001:0DB8:0:0:0:0:0:1", `TXT "a \"b\"; c\\d ü"`,
			`TXT "v=DKIM1; p=`+strings.Repeat("k", 400)+`"`, "MX 10 mail", `CAA 0 issue "ca.example.test"`,
			"SRV 0 5 443 target", "SSHFP 4 2 "+strings.Repeat("AB", 32), "TLSA 3 1 1 "+strings.Repeat("CD", 32),
			`HTTPS 1 . port=8443 alpn="h2,h3"`)
	}
}

func (t *randomTree) write(w *world) {
	for _, dir := range []string{"vms", "manifests"} {
		w.check(os.RemoveAll(filepath.Join(w.dir, dir)))
	}
	for name, vm := range t.vms {
		text := fmt.Sprintf("[vm]\nflavor = %q\nimage = %q\nprivate_ip = \"10.0.1.%d\"\npublic_ip = %t\n",
			vm.flavor, vm.image, vm.host, vm.public)
		if name == "edge" {
			text += "role = \"master\"\n"
		}
		for volume, size := range vm.volumes {
			text += fmt.Sprintf("volumes.%s = { size_gb = %d, mount = \"/%[1]s\" }\n", volume, size)
		}
		for rule, keys := range vm.rules {
			text += fmt.Sprintf("firewall.%s = { %s }\n", rule, keys)
		}
		w.write("vms/"+name+".toml", text)
	}
	for name, s := range t.services {
		w.write("manifests/"+s.vm+"/"+name+".toml", fmt.Sprintf("name = %q\nplacement.node = %q\n%s\n", name, s.vm, s.keys))
	}
	var template strings.Builder
	for name, record := range t.records {
		fmt.Fprintln(&template, name, record)
	}
	w.write("zone", template.String())
}

// drift does one thing by hand to what is ours.
func (p *project) drift(r *rand.Rand, zone string) {
	some := func(all []doc, f func(doc)) {
		if len(all) > 0 {
			f(pick(r, all...))
		}
	}
	switch r.IntN(8) {
	case 0:
		some(p.ours("security-groups"), func(g doc) {
			port := 40000 + r.IntN(20000)
			p.create("security-group-rules", doc{
				"security_group_id": g["id"], "direction": "ingress", "protocol": "6", "port_range_min": port, "port_range_max": port,
			})
		})
	case 1:
		some(p.ours("security-groups"), func(g doc) {
			for _, rule := range g["security_group_rules"].([]any) {
				p.call(http.MethodDelete, "security-group-rules/"+doc(rule.(map[string]any)).text("id"), nil)
			}
		})
	case 2:
		some(p.ours("floatingips"), func(ip doc) {
			p.call(http.MethodPut, "floatingips/"+ip.text("id"), doc{"floatingip": doc{"port_id": nil}})
		})
	case 3:
		some(p.ours("ports"), func(port doc) { p.call(http.MethodDelete, "ports/"+port.text("id"), nil) })
	case 4:
		some(slices.DeleteFunc(p.ours("servers"), func(s doc) bool { return s["status"] != "ACTIVE" }), func(s doc) {
			p.call(http.MethodPost, "servers/"+s.text("id")+"/action", doc{"os-stop": nil})
			p.await("servers", s.text("id"), "SHUTOFF")
		})
	case 5:
		some(slices.DeleteFunc(p.ours("volumes"), func(v doc) bool { return v["status"] != "in-use" }), func(v doc) {
			server := doc(v["attachments"].([]any)[0].(map[string]any)).text("server_id")
			p.call(http.MethodDelete, "servers/"+server+"/os-volume_attachments/"+v.text("id"), nil)
			p.await("volumes", v.text("id"), "available")
		})
	default:
		ours := slices.DeleteFunc(p.recordSets(zone), func(set doc) bool {
			return !strings.Contains(fmt.Sprint(set["comments"]), "cluster="+p.env.Cluster+" ")
		})
		some(ours, func(set doc) {
			content := map[string]string{"A": "192.0.2.99", "TXT": `"by hand"`}[set.text("type")]
			p.setRecord(zone, set.text("name"), set.text("type"), pick(r, "", content))
		})
	}
}

// allowAll returns --allow-destroy for each loss of data that a command would show.
func (w *world) allowAll(command string, args ...string) []string {
	w.t.Helper()
	return w.parsePlan(w.run(command, append(args, "--format=json")...)).consents()
}

func (w *world) destroy() {
	w.t.Helper()
	w.must("destroy", append(w.allowAll("destroy"), "--confirm", w.env.Cluster)...)
}

// randomLife takes a random tree through edits and drift. After each apply the
// plan is empty and all that is not ours is as it was, and after destroy so is
// the whole project. The neighbours are a cluster whose name starts like ours,
// a hand-made server on the same addresses, and an ACME challenge.
func randomLife(w *world, seed uint64, rounds int, use func(env string)) {
	cluster := fmt.Sprint("r", seed)
	zone := cluster + ".test"
	overlay := `[env]
cluster = %q
ingress = "edge"
[vars]
zone = %q
[controller]
settle = "0s"
[defaults]
resources.memory = "64Mi"
[cloud]
cidr = "10.0.1.0/24"
[dns.zone.%q]
`
	w.write("overlays/prod/overlay.toml", fmt.Sprintf(overlay+"template = \"zone\"\n", cluster, zone, zone))
	w.write("overlays/stage/overlay.toml", fmt.Sprintf(overlay, cluster+"-stage", "stage."+zone, zone))
	t := &randomTree{
		Rand: rand.New(rand.NewPCG(seed, 0)), vms: map[string]*randomVM{}, records: map[string]string{}, largest: map[string]int{},
	}
	t.services = map[string]randomService{
		"db": {"edge", "image = \"db:1\"\nport = 5432\ndomain = \"db.${var.zone}\"\nenv.KEY = \"${secrets.KEY}\""},
	}
	t.vms["edge"] = &randomVM{
		flavor: "m2.tiny", image: "Ubuntu Noble 24.04", host: 50, public: true, volumes: map[string]int{}, rules: map[string]string{},
	}
	t.write(w)
	use("stage")
	w.must("apply", "--yes")
	use("prod")
	w.controller.Join("a")
	w.controller.Join("b")
	p := w.project()
	p.handMade(cluster+"-theirs", "10.0.1.0/24", "10.0.1.50")
	p.setRecord(zone, "_acme-challenge."+zone+".", "TXT", `"token"`)
	before := p.snapshot(zone)

	for round := range rounds {
		for range 4 + t.IntN(12) {
			t.edit()
		}
		t.write(w)
		for range t.IntN(4) {
			p.drift(t.Rand, zone)
		}
		w.converge(append(w.allowAll("plan", "--prune"), "--prune")...)
		now := p.snapshot(zone)
		for key, was := range before {
			if now[key] != was {
				w.t.Fatalf("round %d changed %s from %q to %q", round, key, was, now[key])
			}
		}
	}
	w.destroy()
	after := p.snapshot(zone)
	if !maps.Equal(after, before) {
		maps.DeleteFunc(after, func(key, now string) bool { return before[key] == now })
		w.t.Fatalf("after destroy, the project differs in %v", after)
	}
	if keys, containers := w.controller.Secrets(), w.controller.Containers(); len(keys)+len(containers) > 0 {
		w.t.Fatalf("after destroy, the controller has %v and %v", slices.Collect(maps.Keys(keys)), containers)
	}
	use("stage")
	w.destroy()
}

func TestRandomTrees(t *testing.T) {
	t.Parallel()
	for seed := range seeds(t, 20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := emptyWorld(t)
			randomLife(w, seed, 5, w.use)
		})
	}
}

// seeds returns how many seeds to try: SEEDS, if that is set.
func seeds(t *testing.T, n uint64) uint64 {
	if text := os.Getenv("SEEDS"); text != "" {
		if _, err := fmt.Sscan(text, &n); err != nil {
			t.Fatal(err)
		}
	}
	return n
}
