package guest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The script runs with a shell function for each command.
func TestMountScript(t *testing.T) {
	const path = `/srv/it's $(here) "now"`
	const stubs = `
		flock() { true; }
		mountpoint() { false; }
		find() { [ "$3" != '*0123456789abcdef0123*' ] || echo /disk; }
		blkid() { true; }
		head() { true; }
		sleep() { true; }
		mkdir() { true; }
		mount() { echo "mount $1 on $2"; }
		umount() { echo unmount; }
		dumpe2fs() { true; }
		awk() { echo 1024; }
		blockdev() { echo 1073741824; }
		e2fsck() { echo check; checked=yes; return 1; }
		resize2fs() { echo grow; }
	`
	const mount, larger = "mount /disk on " + path + "\n", "blockdev() { echo 2147483648; };"
	bin := t.TempDir() // a function's name cannot have a dot
	if err := os.WriteFile(filepath.Join(bin, "mkfs.ext4"), []byte("#!/bin/sh\necho format\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	script := Script{Mounts: []Mount{{"0123456789abcdef0123-and-more", path}}}
	for _, test := range []struct {
		name, stub, want string
		fails            bool
	}{
		{"has a file system", "", mount, false},
		{"blank", "blkid() { return 2; }", "format\n" + mount, false},
		{"ambiguous", "blkid() { return 8; }", mount, false},
		{"unreadable", "blkid() { return 2; }; head() { false; }", "", true},
		{"mounted", "mountpoint() { true; }", "", false},
		{"absent", "find() { true; }", "", true},
		{"cannot be mounted", "mount() { false; }", "", true},
		{"larger", larger, mount + "grow\n", false},
		{"not ext4", larger + "awk() { echo 0; }", mount, false},
		{"grows offline", larger + `resize2fs() { [ "${checked:-}" ] && echo grow; }`, mount + "unmount\ncheck\ngrow\n" + mount, false},
		{"does not grow", larger + "resize2fs() { false; }", mount + "unmount\ncheck\n" + mount, false},
	} {
		sh := exec.Command("/bin/sh", "-c", stubs+test.stub+"\n"+script.String())
		sh.Env = []string{"PATH=" + bin}
		if out, err := sh.Output(); string(out) != test.want || (err != nil) != test.fails {
			t.Errorf("%s: got %q, %v", test.name, out, err)
		}
	}
}

func TestEditingAScript(t *testing.T) {
	released, err := os.ReadFile("testdata/released.sh")
	if err != nil {
		t.Fatal(err)
	}
	const old, added = "mount_volume 'old' '/z'\n", "mount_volume 'new' '/a'\n"
	edited := strings.Replace(string(released), "mount ", "mount -o noatime ", 1)
	for _, test := range []struct{ name, text, want string }{
		{"none", "", mountFunctions + added},
		{"as released", string(released) + old + "mount_volume 'gone' '/b'\n", mountFunctions + added + old},
		{"edited", edited + "mount_volume old /z # mine\nswapon /z/swap\n", edited + added + old + "swapon /z/swap\n"},
	} {
		if got := ParseScript(test.text).Without("gone").With(Mount{"new", "/a"}).String(); got != test.want {
			t.Errorf("%s: got\n%s", test.name, got)
		}
	}
}

func FuzzScript(f *testing.F) {
	f.Add("/srv/it's $(here) \\ #")
	f.Fuzz(func(t *testing.T, path string) {
		want := []Mount{{"id", strings.ReplaceAll(strings.ToValidUTF8(path, ""), "\n", "")}}
		if got := ParseScript(Script{Mounts: want}.String()).Mounts; !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	})
}

func TestDockerSettings(t *testing.T) {
	for _, test := range []struct{ version, mtu, before, want string }{
		{"20.10.24+dfsg1", "1450", "", `{"mtu": 1450}`},
		{"29.1.3", "1450", "", `{"mtu": 1450, "default-network-opts": {"bridge": {"com.docker.network.driver.mtu": "1450"}}}`},
		{"29.1.3", "9000", "", ""},
		{"29.1.3", "1450", "{}", "{}"},
	} {
		settings := filepath.Join(t.TempDir(), "daemon.json")
		stubs := `dockerd() { echo "Docker version ` + test.version + `, build 5d6db84"; }
			ip() { [ "$1" = route ] && echo default via 10.0.1.1 dev ens3 metric 100 || echo "2: $4: <UP> mtu ` + test.mtu + ` qdisc fq"; }
			[ -z "$2" ] || echo "$2" >"$1"
		`
		if out, err := exec.Command("/bin/sh", "-c", stubs+fitDocker, "sh", settings, test.before).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		if got, _ := os.ReadFile(settings); strings.TrimSpace(string(got)) != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestImagesFollowDockersVolume(t *testing.T) {
	for paths, want := range map[string]bool{"": false, "/srv": false, DockerRoot: true, DockerRoot + " " + ContainerdRoot: false} {
		var mounts []Mount
		for path := range strings.FieldsSeq(paths) {
			mounts = append(mounts, Mount{"id", path})
		}
		if got := slices.ContainsFunc(FirstBoot(mounts), func(f File) bool { return strings.Contains(f.Text, bindImages) }); got != want {
			t.Errorf("with volumes at %q: got %v", paths, got)
		}
	}
}
