package openstack

import (
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"yourplatform.com/orca/internal/guest"
	"yourplatform.com/orca/internal/resource"
)

func TestUserData(t *testing.T) {
	w := simulate(t)
	w.env.Cloud.SSHKeys = []string{"ssh-ed25519 AAAA a: b #c\nruncmd: [x]"}
	vm := machine("no", 10)
	vm.Volumes = []resource.Volume{
		{Name: "a", SizeGB: 1, Mount: "/srv/inner"},
		{Name: "b", SizeGB: 1, Mount: "/srv"},
		{Name: "raw", SizeGB: 1},
	}
	w.declare(vm)
	_, p := w.converge()

	text := w.sim.Servers()[0].UserData
	type file struct{ Path, Content string }
	var config struct {
		Hostname string
		Keys     []string `yaml:"ssh_authorized_keys"`
		Packages []string
		Files    []file `yaml:"write_files"`
	}
	w.must(yaml.Unmarshal([]byte(text), &config))
	w.equal(config.Keys, w.env.Cloud.SSHKeys)
	w.equal(config.Packages, []string{"docker.io", "nftables"})
	// To cloud-init's YAML 1.1, a bare no is false.
	if !strings.HasPrefix(text, "#cloud-config\nhostname: \"no\"\n") {
		t.Errorf("user data:\n%s", text)
	}
	ours := p.found.volumes.ours
	i := slices.IndexFunc(config.Files, func(f file) bool { return f.Path == guest.ScriptPath })
	w.equal(guest.ParseScript(config.Files[i].Content).Mounts,
		[]guest.Mount{{Volume: ours["volume/no/b"].ID, Path: "/srv"}, {Volume: ours["volume/no/a"].ID, Path: "/srv/inner"}})
}
