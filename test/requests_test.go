package test

import (
	"fmt"
	"maps"
	"testing"
)

// noChangeRequests applies a tree in which each service has a domain and a
// secret of its own, and counts by system the requests of the next plan.
func noChangeRequests(t *testing.T, vms, services int) map[string]int {
	t.Helper()
	w := emptyWorld(t)
	w.write("zone", "@ SOA ns.example.net. admin.example.net. 1 3600 600 604800 60\n@ NS ns.example.net.\n")
	w.write("overlays/prod/overlay.toml", `env.cluster = "counted"
controller.settle = "0s"
secrets.environment = "prod"
cloud = { cidr = "10.0.0.0/24", external_network = "ext-net" }
dns.zone."example.test".template = "zone"
`)
	role := "master"
	for i := range vms {
		w.write(fmt.Sprintf("vms/vm-%d.toml", i), fmt.Sprintf(`[vm]
role = %q
flavor = "m2.tiny"
image = "Ubuntu Noble 24.04"
private_ip = "10.0.0.%d"
public_ip = true
volumes.data = { size_gb = 1, mount = "/data" }
firewall.open = { ports = [22, 80, 443, 5432, 8080, 9100], source = ["0.0.0.0/0"] }
`, role, 10+i))
		role = "agent"
	}
	for i := range services {
		w.write(fmt.Sprintf("manifests/vm-%d/app-%d.toml", i%vms, i), fmt.Sprintf(`name = "app-%[2]d"
image = "app:1"
port = 8080
domain = "app-%[2]d.example.test"
placement.node = "vm-%[1]d"
resources.memory = "16Mi"
env.TOKEN = "${secrets.TOKEN_%[2]d}"
`, i%vms, i))
	}
	w.use("prod")
	w.must("apply", "--yes")
	if servers := w.Cloud.Servers(); len(servers) != vms {
		t.Fatalf("there are %d servers, want %d", len(servers), vms)
	}

	w.Tap.Take()
	w.must("plan", "--detailed-exitcode")
	counts := map[string]int{}
	for _, r := range w.Tap.Take() {
		counts[r.System]++
	}
	t.Logf("%d VMs, %d services: %v", vms, services, counts)
	return counts
}

func TestRequestsDoNotGrowWithVMs(t *testing.T) {
	t.Parallel()
	few, many := noChangeRequests(t, 4, 3)["openstack"], noChangeRequests(t, 40, 3)["openstack"]
	if few == 0 || few > 15 || many != few {
		t.Errorf("OpenStack got %d requests for 4 VMs and %d for 40, want the same number, of at most 15", few, many)
	}
}

func TestRequestsDoNotGrowWithServices(t *testing.T) {
	t.Parallel()
	few, many := noChangeRequests(t, 2, 3), noChangeRequests(t, 2, 100)
	if !maps.Equal(few, many) {
		t.Errorf("3 services took %v, and 100 took %v", few, many)
	}
	for _, system := range []string{"controller", "infisical", "powerdns"} {
		if few[system] == 0 {
			t.Errorf("the plan did not read %s", system)
		}
	}
}
