package openstack

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"yourplatform.com/orca/internal/resource"
)

// maxUserData is Nova's limit, in base64 characters.
const maxUserData = 65535

// A cloudInit is what a server does at its first boot. Every process on the
// server can read it, so it holds no secret.
type cloudInit struct {
	hostname string
	keys     []string
	mounts   []mount // by path, so that a folder comes before those inside it
}

type mount struct{ volume, path string }

// mount adds a volume, unless the tree gives it no path.
func (c *cloudInit) mount(volume, path string) {
	if path != "" {
		c.mounts = append(c.mounts, mount{volume, path})
		slices.SortFunc(c.mounts, func(a, b mount) int { return cmp.Compare(a.path, b.path) })
	}
}

// digest covers what the tree decides, so that new wording in the templates
// below does not make every server look out of date.
func (c *cloudInit) digest() string {
	parts := slices.Sorted(slices.Values(c.keys))
	for _, m := range c.mounts {
		parts = append(parts, m.volume, m.path)
	}
	return resource.Digest(parts...)
}

const mountScriptPath = "/usr/local/sbin/orca-mount-volumes"

// The script runs before every start of Docker, the first included, and keeps it
// from starting if a volume is missing: a database must not start afresh on the
// root disk.
const dockerDropIn = "[Service]\nExecStartPre=" + mountScriptPath + "\n"

const mountScript = `#!/bin/sh
# Mounts this server's volumes. Docker does not start unless this succeeds.
set -eu

mount_volume() {
  if mountpoint -q "$2"; then return; fi
  # A disk's serial number is the volume's ID, which virtio cuts to 20 characters.
  serial=$(printf %.20s "$1")
  tries=0
  until disk=$(find /dev/disk/by-id -name "*$serial*" ! -name '*-part*' -print -quit) && [ -n "$disk" ]; do
    tries=$((tries + 1))
    if [ "$tries" -ge 120 ]; then echo "volume $1 is not attached" >&2; exit 1; fi
    sleep 1
  done
  # Status 2 is blank or unreadable, so a disk must be read before it is formatted.
  status=0
  blkid -p "$disk" >/dev/null || status=$?
  if [ "$status" = 2 ]; then
    head -c 1048576 "$disk" >/dev/null
    mkfs.ext4 -q "$disk"
  fi
  mkdir -p "$2"
  mount "$disk" "$2"
  # The volume may have grown.
  resize2fs "$disk" || true
}

`

func (c *cloudInit) script() string {
	var script strings.Builder
	script.WriteString(mountScript)
	for _, m := range c.mounts {
		fmt.Fprintf(&script, "mount_volume %s %s\n", shellWord(m.volume), shellWord(m.path))
	}
	return script.String()
}

func shellWord(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

func (c *cloudInit) userData() []byte {
	type file struct {
		Path        string `yaml:"path"`
		Permissions string `yaml:"permissions"`
		Content     string `yaml:"content"`
	}
	config := struct {
		Hostname string   `yaml:"hostname"`
		FQDN     string   `yaml:"fqdn"` // or Nova's name for the server is used
		EtcHosts string   `yaml:"manage_etc_hosts"`
		Keys     []string `yaml:"ssh_authorized_keys,omitempty"`
		Updates  struct {
			Network struct{ When []string }
		} `yaml:"updates"`
		Files         []file   `yaml:"write_files,omitempty"`
		PackageUpdate bool     `yaml:"package_update"`
		Packages      []string `yaml:"packages"`
		Commands      []string `yaml:"runcmd"`
	}{
		Hostname: c.hostname, FQDN: c.hostname, EtcHosts: "localhost", Keys: c.keys,
		PackageUpdate: true, Packages: []string{"docker.io", "nftables"},
		Commands: []string{`usermod -aG docker "$(id -nu 1000)"`, "systemctl enable --now docker"},
	}
	// A port that was made anew has another MAC address, which the guest must learn.
	config.Updates.Network.When = []string{"boot-new-instance", "boot"}
	if len(c.mounts) > 0 {
		config.Files = []file{
			{mountScriptPath, "0755", c.script()},
			{"/etc/systemd/system/docker.service.d/orca-volumes.conf", "0644", dockerDropIn},
		}
	}
	text, _ := yaml.Marshal(config) // strings and booleans always marshal
	return append([]byte("#cloud-config\n"), text...)
}
