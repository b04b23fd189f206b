package controller

import (
	"reflect"
	"testing"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

func fullSpec() resource.Spec {
	probe := &resource.Probe{
		Path: "/up", Port: 81,
		IntervalSecs: new(1), TimeoutSecs: new(2), FailureThreshold: new(3), InitialDelaySecs: new(0),
	}
	return resource.Spec{
		Name: "api", Project: "p", Runtime: "container", Image: "api:1", Module: "m.wasm", Replicas: new(resource.Replicas(0)),
		Port: 80, HostPort: 8080, ExtraPorts: []string{"10.0.1.1:53:53/udp"}, Domain: "a.test", Domains: []string{"b.test", "c.test"},
		Routes: []string{"/a/*"}, StripPrefix: "/a", Health: "/h",
		Cmd: []resource.Text{"sh", "-c", "a <b> & \"ü\"\n"}, Mounts: []string{"/a:/b:ro"},
		Network: "n", Aliases: []string{"api"}, Internal: true, RestartPolicy: "always", PullPolicy: "never", DependsOn: []string{"db"},
		TLSCert: "/c", TLSKey: "/k", Triggers: []string{"http:/"}, Assets: "s",
		Placement: &resource.Placement{Node: "vm", Labels: map[string]string{"a": "b"}, RequiresGPU: true},
		Resources: &resource.Resources{
			Memory: "1Gi", CPU: new(0.5),
			GPU: &resource.GPU{Count: 1, Vendor: "v", VRAMMin: new(8), Model: "m"},
		},
		Volume: &resource.DataVolume{Path: "/data", Size: "1Gi"}, Readiness: probe, Liveness: probe,
		Build:  &resource.Build{Repo: "r", Branch: "b", Dockerfile: "D", Context: "."},
		Deploy: &resource.Deploy{Strategy: "canary", MaxUnavailable: new(1), CanaryWeight: new(5)},
		Backup: &resource.Backup{Enabled: true, PreHook: "dump"},
		Env:    map[string]resource.Text{"EMPTY": "", "KEY": "${secrets.KEY__0123456789abcdef}"},
	}
}

// These are on users' controllers. If one changes, an upgrade of orca restarts
// their services or loses their receipts.
func TestStoredFormsAreFixed(t *testing.T) {
	full, small := fullSpec(), resource.Spec{Name: "web", Image: "web:1"}
	for _, c := range []struct{ got, want string }{
		{
			receipt{service: "api", serial: 12, hashes: hashesOf(&full), attempt: 3, pending: true, protect: true}.key(),
			"ORCA_RECEIPT__v1_12_099f651b6b36968d_7da4ed444935409b_2481b26e193db749_3_pending-protect__api",
		},
		{
			receipt{service: "web", serial: 2, hashes: hashesOf(&small)}.key(),
			"ORCA_RECEIPT__v1_2_509a8b14ec8dd6b1_210d1de34619e9bb_0_0_ok__web",
		},
		{keyFor("00ff", "KEY", secret.New("value")), "KEY__d7193bf6a484fb17"},
	} {
		if c.got != c.want {
			t.Errorf("got  %s\nwant %s", c.got, c.want)
		}
	}
}

func TestEveryKeyCountsInTheHash(t *testing.T) {
	full := fullSpec()
	for field := range reflect.TypeFor[resource.Spec]().Fields() {
		without := fullSpec()
		reflect.ValueOf(&without).Elem().FieldByIndex(field.Index).SetZero()
		if hashesOf(&without).spec == hashesOf(&full).spec {
			t.Errorf("%s does not count, or fullSpec lacks it", field.Name)
		}
	}
}

func FuzzReceipt(f *testing.F) {
	f.Add("ORCA_RECEIPT__v1_2_0123456789abcdef_0123456789abcdef_0_0_ok__a__b")
	f.Add("ORCA_RECEIPT__v1_9_0123456789abcdef_0123456789abcdef_0123456789abcdef_4_pending-protect__db")
	f.Add("ORCA_RECEIPT__v2_anything")
	f.Fuzz(func(t *testing.T, key string) {
		r, err := parseReceipt(key)
		if err == nil && (r.key() != key || secretOf(key) != "") {
			t.Errorf("%q reads as %+v, which is written %q", key, r, r.key())
		}
	})
}
