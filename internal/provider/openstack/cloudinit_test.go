package openstack

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"yourplatform.com/orca/internal/resource"
)

func TestUserData(t *testing.T) {
	w := simulate(t)
	w.env.Cloud.SSHKeys = []string{"ssh-ed25519 AAAA a: b #c\nruncmd: [x]"}
	vm := machine("no", 10)
	vm.Volumes = []resource.Volume{{Name: "a", SizeGB: 1, Mount: "/srv/inner"}, {Name: "b", SizeGB: 1, Mount: "/srv"}, {Name: "raw", SizeGB: 1}}
	w.declare(vm)
	_, p := w.converge()

	text := w.sim.Servers()[0].UserData
	var config struct {
		Hostname string
		Keys     []string `yaml:"ssh_authorized_keys"`
		Packages []string
		Files    []struct{ Content string } `yaml:"write_files"`
	}
	w.must(yaml.Unmarshal([]byte(text), &config))
	w.equal(config.Keys, w.env.Cloud.SSHKeys)
	w.equal(config.Packages, []string{"docker.io", "nftables"})
	// To cloud-init's YAML 1.1, a bare no is false.
	if !strings.HasPrefix(text, "#cloud-config\nhostname: \"no\"\n") {
		t.Errorf("user data:\n%s", text)
	}
	ours := p.found.volumes.ours
	w.equal(strings.TrimPrefix(config.Files[0].Content, mountScript),
		"mount_volume '"+ours["volume/no/b"].ID+"' '/srv'\nmount_volume '"+ours["volume/no/a"].ID+"' '/srv/inner'\n")
}

// The script runs with nothing on its PATH, and a shell function for each command.
func TestMountScript(t *testing.T) {
	const path = `/srv/it's $(here) "now"`
	const stubs = `
		mountpoint() { false; }
		find() { [ "$3" != '*0123456789abcdef0123*' ] || echo /disk; }
		blkid() { true; }
		head() { true; }
		sleep() { true; }
		mkdir() { true; }
		mount() { echo "mount $1 on $2"; }
		resize2fs() { false; }
	`
	bin := t.TempDir() // a function's name cannot have a dot
	if err := os.WriteFile(filepath.Join(bin, "mkfs.ext4"), []byte("#!/bin/sh\necho format\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	var c cloudInit
	c.mount("0123456789abcdef0123-and-more", path)
	for _, test := range []struct {
		name, stub, want string
		fails            bool
	}{
		{"has a file system", "", "mount /disk on " + path + "\n", false},
		{"blank", "blkid() { return 2; }", "format\nmount /disk on " + path + "\n", false},
		{"ambiguous", "blkid() { return 8; }", "mount /disk on " + path + "\n", false},
		{"unreadable", "blkid() { return 2; }; head() { false; }", "", true},
		{"mounted", "mountpoint() { true; }", "", false},
		{"absent", "find() { true; }", "", true},
	} {
		sh := exec.Command("/bin/sh", "-c", stubs+test.stub+"\n"+c.script())
		sh.Env = []string{"PATH=" + bin}
		if out, err := sh.Output(); string(out) != test.want || (err != nil) != test.fails {
			t.Errorf("%s: got %q, %v", test.name, out, err)
		}
	}
}
