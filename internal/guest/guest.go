// Package guest holds the scripts that run on a server. Cloud-init puts them on
// a new one, and with SSH they are kept up to date on one that runs.
package guest

import (
	_ "embed"
	"io/fs"
	"slices"
)

// A File is one that a server is to have.
type File struct {
	Path string
	Mode fs.FileMode
	Text string
}

// Where Docker keeps its data. From version 29 on, its images are containerd's.
const (
	DockerRoot     = "/var/lib/docker"
	ContainerdRoot = "/var/lib/containerd"
)

const fitDockerPath = "/usr/local/sbin/orca-fit-docker"

//go:embed docker.sh
var fitDocker string

// A bind mount works whatever containerd's own settings are. The folder named
// containerd is taken: Docker uses it when it runs a containerd itself.
const (
	imagesRoot = DockerRoot + "/containerd-root"
	bindImages = "ExecStartPre=/bin/mkdir -p " + imagesRoot + " " + ContainerdRoot + "\n" +
		"ExecStartPre=/bin/sh -c 'mountpoint -q " + ContainerdRoot + " || mount --bind " + imagesRoot + " " + ContainerdRoot + "'\n"
)

// FirstBoot returns what a new server must have before Docker is installed.
func FirstBoot(mounts []Mount) []File {
	files := []File{{fitDockerPath, 0o755, fitDocker}, dropIn("docker", "orca-mtu", "ExecStartPre="+fitDockerPath+"\n")}
	if len(mounts) == 0 {
		return files
	}
	files = append(files, MountFiles(Script{Mounts: mounts})...)
	has := func(path string) bool {
		return slices.ContainsFunc(mounts, func(m Mount) bool { return m.Path == path })
	}
	if has(DockerRoot) && !has(ContainerdRoot) {
		// Drop-ins count in the order of their names, so this one follows the mounting.
		files = append(files, dropIn("containerd", "orca-volumes_images", bindImages))
	}
	return files
}

// MountFiles returns the script, and what has it run before every start of Docker
// and containerd. They do not start if a volume is missing: a database must not
// start afresh on the root disk.
func MountFiles(s Script) []File {
	const before = "ExecStartPre=" + ScriptPath + "\n"
	return []File{
		{ScriptPath, 0o755, s.String()},
		dropIn("docker", "orca-volumes", before),
		// Docker's unit has no time limit already, and checking a large volume takes long.
		dropIn("containerd", "orca-volumes", before+"TimeoutStartSec=infinity\n"),
	}
}

func dropIn(unit, name, lines string) File {
	return File{"/etc/systemd/system/" + unit + ".service.d/" + name + ".conf", 0o644, "[Service]\n" + lines}
}
