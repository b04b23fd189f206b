package render

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/zone"
)

// OutDir is the folder of the tree that holds rendered environments.
const OutDir = ".orca-out"

// A File is part of a rendered environment.
type File struct {
	Name    string           `json:"name"`
	Address resource.Address `json:"address,omitempty"` // empty for cluster.toml
	Text    string           `json:"text"`
}

// Files returns the environment as people read it, with each hole as its
// reference. The same environment gives the same bytes.
func Files(env *resource.Environment) []File {
	files := make([]File, 0, len(env.Services)+len(env.VMs)+len(env.Zones)+1)
	for i := range env.Services {
		s := &env.Services[i]
		files = append(files, File{"services/" + s.Name + ".toml", resource.KindService.Address(s.Name), serviceText(s)})
		for _, f := range s.Files {
			files = append(files, fileOf(s.FileAddress(f), f))
		}
	}
	for i := range env.Jobs {
		j := &env.Jobs[i]
		files = append(files, File{"jobs/" + j.Name + ".toml", j.Address(), jobText(j)})
		for _, f := range j.Files {
			files = append(files, File{"jobs/" + j.Name + ".files" + f.Path, j.Address(), fileOf("", f).Text})
		}
	}
	for _, vm := range env.VMs {
		files = append(files, File{"vms/" + vm.Name + ".toml", resource.KindVM.Address(vm.Name), vmText(vm)})
		for _, f := range vm.Files {
			files = append(files, fileOf(vm.FileAddress(f), f))
		}
	}
	for _, z := range env.Zones {
		files = append(files, File{"dns/" + url.PathEscape(z.Name) + ".zone", resource.KindZone.Address(z.Name), zone.Format(z)})
	}
	if env.ClusterConfig != "" {
		files = append(files, File{Name: "cluster.toml", Text: env.ClusterConfig.String()})
	}
	return files
}

func fileOf(a resource.Address, f resource.File) File {
	text := f.Content.String() + string(f.Bytes)
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		text = fmt.Sprintf("(%d bytes that are not text, SHA-256 %x)\n", len(text), sha256.Sum256(f.Bytes))
	}
	return File{"files/" + a.Name(), a, text}
}

func fileComments(files []resource.File) string {
	var comments strings.Builder
	for _, f := range files {
		fmt.Fprintf(&comments, "# File %q, mode %04o, owner %s.\n", f.Path, f.Mode, cmp.Or(f.Owner, "root"))
	}
	return comments.String()
}

func comments(s *resource.Service) string {
	if s.Held != "" {
		return "# Held: " + s.Held + ".\n" + fileComments(s.Files)
	}
	return fileComments(s.Files)
}

func jobText(j *resource.Job) string {
	type job struct {
		resource.Spec
		Entrypoint *[]string `toml:"entrypoint,omitempty"`
		User       string    `toml:"user,omitempty"`
		From       string    `toml:"from,omitempty"`
		Before     []string  `toml:"before,omitempty"`
		After      []string  `toml:"after,omitempty"`
		Schedule   string    `toml:"schedule,omitempty"`
		Timezone   string    `toml:"timezone,omitempty"`
		Timeout    string    `toml:"timeout"`
	}
	shown := job{
		Spec: fill.Spec(j.Spec, resource.Hole.String), User: j.User, From: j.From, Before: j.Before, After: j.After,
		Schedule: j.Schedule.Cron, Timezone: j.Schedule.Zone, Timeout: j.Timeout.String(),
	}
	if j.Entrypoint != nil {
		shown.Entrypoint = new(resource.Strings(*j.Entrypoint))
	}
	return comments(&j.Service) + marshal(struct {
		Job []job `toml:"job"`
	}{[]job{shown}})
}

func serviceText(s *resource.Service) string {
	type service struct {
		resource.Spec
		RenamedFrom string `toml:"renamed_from,omitempty"`
	}
	shown := service{Spec: fill.Spec(s.Spec, resource.Hole.String), RenamedFrom: s.RenamedFrom}
	if s.Saving == nil {
		return comments(s) + marshalService(shown)
	}
	// This field hides the Spec's even if it is nil, so a service with only the controller's keys has to do without it.
	return comments(s) + marshalService(struct {
		service
		Backup *backupTable `toml:"backup"`
	}{shown, backupTableOf(s)})
}

func marshalService[T any](service T) string {
	return marshal(struct {
		Service []T `toml:"service"`
	}{[]T{service}})
}

// A backupTable has the controller's keys and ours, as a manifest would write them.
type backupTable struct {
	resource.Backup
	Method   resource.Method `toml:"method"`
	Paths    []string        `toml:"paths,omitempty"`
	Dump     []string        `toml:"dump,omitempty"`
	Load     []string        `toml:"load,omitempty"`
	Schedule string          `toml:"schedule,omitempty"`
	Timezone string          `toml:"timezone,omitempty"`
	Keep     map[string]int  `toml:"keep,inline,omitempty"`
}

func backupTableOf(s *resource.Service) *backupTable {
	how := s.Saving
	table := &backupTable{
		Backup: *cmp.Or(s.Backup, new(resource.Backup)), Method: how.Method, Dump: how.Dump, Load: how.Load,
		Schedule: how.Schedule.Cron, Timezone: how.Schedule.Zone, Keep: counts(how.Keep),
	}
	for _, entry := range how.Mounts {
		table.Paths = append(table.Paths, parseMount(entry).target)
	}
	return table
}

func vmText(vm resource.VM) string {
	type volume struct {
		SizeGB int    `toml:"size_gb"`
		Mount  string `toml:"mount,omitempty"`
	}
	type rule struct {
		Protocol string   `toml:"protocol"`
		Ports    []any    `toml:"ports,omitempty"` // a number or a range, as in the tree
		Source   []string `toml:"source"`
	}
	var out struct {
		VM struct {
			Name      string            `toml:"name"`
			Flavor    string            `toml:"flavor"`
			Image     string            `toml:"image"`
			PrivateIP string            `toml:"private_ip"`
			PublicIP  bool              `toml:"public_ip"`
			Role      string            `toml:"role"`
			RootGB    int               `toml:"root_gb,omitempty"`
			Volumes   map[string]volume `toml:"volumes,omitempty"`
			Firewall  map[string]*rule  `toml:"firewall,omitempty"`
		} `toml:"vm"`
	}
	o := &out.VM
	o.Name, o.Flavor, o.Image, o.RootGB = vm.Name, vm.Flavor, vm.Image, vm.RootGB
	o.PrivateIP, o.PublicIP = vm.PrivateIP.String(), vm.PublicIP
	o.Role = "agent"
	if vm.Master {
		o.Role = "master"
	}
	o.Volumes, o.Firewall = map[string]volume{}, map[string]*rule{}
	for _, v := range vm.Volumes {
		o.Volumes[v.Name] = volume{v.SizeGB, v.Mount}
	}
	for _, r := range vm.Rules {
		name, ports := r.Protocol, []any(nil)
		switch {
		case r.Protocol == "icmp":
		case r.To == 0:
			ports = []any{"1-65535"}
		case r.From == r.To:
			name, ports = name+"-"+r.Ports(), []any{r.From}
		default:
			name, ports = name+"-"+r.Ports(), []any{r.Ports()}
		}
		if o.Firewall[name] == nil {
			o.Firewall[name] = &rule{Protocol: r.Protocol, Ports: ports}
		}
		o.Firewall[name].Source = append(o.Firewall[name].Source, r.Source.String())
	}
	var onHost strings.Builder
	for _, r := range vm.HostRules {
		fmt.Fprintf(&onHost, "# On the host: %s.\n", r)
	}
	return fileComments(vm.Files) + onHost.String() + marshal(out)
}

func marshal[T any](document T) string {
	var buf bytes.Buffer
	if err := toml.NewEncoder(&buf).Encode(document); err != nil {
		panic(err) // our own structs hold nothing that TOML cannot
	}
	return buf.String()
}

// Write replaces .orca-out/<env> in the tree at dir with the files. It follows
// no link out of the tree.
func Write(dir, env string, files []File) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return replaceFolder(root, path.Join(OutDir, env), files)
}

// replaceFolder makes a folder hold the files and nothing else. It opens each
// folder once, because a Root walks the whole of every path that it is given.
func replaceFolder(parent *os.Root, name string, files []File) error {
	if info, err := parent.Lstat(name); err == nil && !info.IsDir() { // a link may lead to the tree's own files
		if err := parent.Remove(name); err != nil {
			return err
		}
	}
	if err := parent.MkdirAll(name, 0o777); err != nil {
		return err
	}
	folder, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer folder.Close()

	missing, below := map[string]string{}, map[string][]File{}
	for _, f := range files {
		if first, rest, nested := strings.Cut(path.Clean(f.Name), "/"); nested {
			below[first] = append(below[first], File{Name: rest, Text: f.Text})
		} else {
			missing[first] = f.Text
		}
	}
	entries, err := fs.ReadDir(folder.FS(), ".")
	if err != nil {
		return err
	}
	for _, e := range entries {
		// Reading a file costs a fraction of deleting it and making it again.
		if text, wanted := missing[e.Name()]; wanted && hasContent(folder, e, text) {
			delete(missing, e.Name())
		} else if below[e.Name()] == nil {
			if err := folder.RemoveAll(e.Name()); err != nil {
				return err
			}
		}
	}
	for name, text := range missing {
		if err := folder.WriteFile(name, []byte(text), 0o666); err != nil {
			return err
		}
	}
	for name, files := range below {
		if err := replaceFolder(folder, name, files); err != nil {
			return err
		}
	}
	return nil
}

// hasContent reports whether an entry of the folder is a regular file with that text.
func hasContent(folder *os.Root, e fs.DirEntry, text string) bool {
	if !e.Type().IsRegular() {
		return false
	}
	data, err := folder.ReadFile(e.Name())
	return err == nil && string(data) == text
}
