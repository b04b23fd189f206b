package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
)

func (w *world) expect(r result, status int, phrases ...string) {
	w.t.Helper()
	if r.status != status || slices.ContainsFunc(phrases, func(p string) bool { return !strings.Contains(r.String(), p) }) {
		w.t.Fatalf("want exit %d and %q; got exit %d\n%s", status, phrases, r.status, r)
	}
}

// importStory is the first day of a team that has made a VM and a zone by hand.
func importStory(w *world, use func(env string)) {
	const zone = "import.test"
	w.write("overlays/prod/overlay.toml", `[env]
cluster = "import"
[controller]
settle = "0s"
[cloud]
cidr = "10.0.7.0/24"
[dns.zone."import.test"]
`)
	w.write("vms/old.toml", `[vm]
flavor = "m2c.tiny"
image = "Ubuntu Noble 24.04"
private_ip = "10.0.7.7"
public_ip = true
role = "master"
volumes.data.size_gb = 1
`)
	w.write("manifests/old/web.toml", `name = "web"
image = "web:1"
port = 80
domain = "www.import.test"
placement.node = "old"
resources.memory = "64Mi"
`)
	use("prod")
	p := w.project()
	server, volume, floating := p.handMade("pet", "10.0.7.0/24", "10.0.7.7")
	p.dns(http.MethodPost, "", doc{"name": zone + ".", "kind": "Native", "nameservers": []string{"ns.example.test."}})
	p.setRecord(zone, "www.import.test.", "A", "192.0.2.1")
	p.setRecord(zone, "import.test.", "TXT", `"costs ${5}; \"really\""`)
	p.setRecord(zone, "_acme-challenge.import.test.", "TXT", `"token"`)
	w.expect(w.run("plan"), 1, "orca import --env prod dns/www.import.test/A")

	w.expect(w.run("import", "network"), 1, `network "pet-net"`, `"made by hand"`, `router "pet-router"`,
		"It matches the tree", "Add --yes")
	w.expect(w.run("import", "vm/new", "--yes"), 1, "does not ask for vm/new")
	w.expect(w.run("import", "vm/old", "nobody", "--yes"), 1, "no server that fits nobody")
	for _, collection := range []string{"networks", "subnets", "routers", "ports", "floatingips", "servers", "volumes"} {
		if marked := p.ours(collection); len(marked) > 0 {
			w.t.Fatalf("an import that was not confirmed has marked %v", marked)
		}
	}
	w.must("import", "network", "--yes")
	w.expect(w.run("import", "vm/old", "--yes"), 0, server, volume, floating, "flavor: m2.tiny -> m2c.tiny", "- security_group: default")
	w.expect(w.run("import", "vm/old", server, "--yes"), 0, "Nothing to import")

	w.expect(w.run("import", "dns/WWW.import.test./a", "--yes"), 0, "- record: 192.0.2.1")
	w.expect(w.run("import", "dns/import.test"), 0, "Wrote dns/import.test.zone.template, with 3 record sets",
		"ACME", "derived", "import again")
	w.write("overlays/prod/overlay.toml", w.read("overlays/prod/overlay.toml")+"template = \"dns/import.test.zone.template\"\n")
	w.expect(w.run("import", "dns/import.test", "--yes"), 0, "stays as it is", "dns/import.test/TXT", "It matches the tree")
	w.converge()

	ids := func() string {
		var all []string
		for _, collection := range []string{"servers", "volumes", "floatingips"} {
			for _, d := range p.ours(collection) {
				all = append(all, d.text("id"))
			}
		}
		return fmt.Sprint(all)
	}
	if got, want := ids(), fmt.Sprint([]string{server, volume, floating}); got != want {
		w.t.Fatalf("ours are %s, want %s", got, want)
	}

	// Nova would delete the port and the volume along with this server.
	w.must("apply", "--yes", "--replace=vm/old", "--allow-destroy=vm/old")
	w.must("plan", "--detailed-exitcode")
	if got := ids(); strings.Contains(got, server) || !strings.HasSuffix(got, volume+" "+floating+"]") {
		w.t.Fatalf("after the replace, ours are %s", got)
	}

	w.replace("overlays/prod/overlay.toml", `cluster = "import"`, `cluster = "other"`)
	w.expect(w.run("import", "dns/www.import.test/A", "--yes"), 1, "belongs to cluster import")
	w.expect(w.run("import", "network", "pet-net", "--yes"), 1, "of cluster import")
	w.replace("overlays/prod/overlay.toml", `cluster = "other"`, `cluster = "import"`)
	w.destroy()
}

func TestImport(t *testing.T) {
	t.Parallel()
	w := emptyWorld(t)
	importStory(w, w.use)
}
