package resource

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Service is a container to run, with what we know about it beyond its Spec.
type Service struct {
	Spec
	// Unpinned is the image that the tree names. Image differs if there is a pin.
	Unpinned string `json:"unpinned,omitempty"`
	// Held says why the service is neither sent nor removed, or is empty.
	Held     string   `json:"held,omitempty"`
	Protect  bool     `json:"protect,omitempty"`
	InitOnly []string `json:"init_only,omitempty"`
	Files    []File   `json:"files,omitempty"`
	// Saving is nil for a service with no data, and without Backups also for one whose manifest says nothing of it.
	Saving *Saving `json:"saving,omitempty"`
	// Cover is set for a service that is replaced without a gap.
	Cover *Cover `json:"cover,omitempty"`
	// RenamedFrom is the name under which it may still run, and have its data.
	RenamedFrom string `json:"renamed_from,omitempty"`
	// Behind is the service to which a forwarder leads, and Cause the file and
	// line from which it was derived.
	Behind string `json:"behind,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Former is how an earlier orca has made a forwarder.
	Former *Former `json:"former,omitempty"`
}

// Former holds the keys in which a forwarder used to differ.
type Former struct {
	Cmd    []Text `json:"cmd"`
	Memory string `json:"memory"`
}

// AsFormerly returns the service as an earlier orca has made it, or nil if that is the same.
func (s *Service) AsFormerly() *Service {
	if s.Former == nil {
		return nil
	}
	former := *s
	former.Cmd, former.Resources, former.Former = s.Former.Cmd, &Resources{Memory: s.Former.Memory}, nil
	return &former
}

// IsPlaceholder reports whether an image stands in for one that is yet to be built.
func IsPlaceholder(image string) bool {
	name, digest, pinned := strings.Cut(image, "@")
	_, hex, _ := strings.Cut(digest, ":")
	return image == "placeholder" || strings.HasSuffix(name, ":placeholder") && !pinned || pinned && strings.Trim(hex, "0") == ""
}

// Differences returns the keys in which two services differ, sorted.
func (s *Service) Differences(other *Service) (keys []string) {
	flatten := func(s *Service) map[string]string {
		flat := s.Flatten()
		for _, f := range s.Files {
			flat["files."+f.Path] = Digest(string(f.Content), string(f.Bytes), f.Mode.String(), f.Owner)
		}
		flat["protect"] = strconv.FormatBool(s.Protect)
		return flat
	}
	a, b := flatten(s), flatten(other)
	for _, key := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		inA, hasA := a[key]
		if inB, hasB := b[key]; inA != inB || hasA != hasB {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Spec is a service in the controller's own keys, which are the same in its
// TOML and its JSON. The controller rejects null for a list or a map and takes
// 0 as a value, hence omitempty throughout and pointers where 0 means something.
type Spec struct {
	Name     string    `toml:"name" json:"name" doc:"Unique in the environment. The container is orca-<name>."`
	Project  string    `toml:"project,omitempty" json:"project,omitempty" doc:"A label by which the controller filters its status."`
	Runtime  string    `toml:"runtime,omitempty" json:"runtime,omitempty" enum:"container,wasm" doc:"What runs the service. Default: container."`
	Image    string    `toml:"image,omitempty" json:"image,omitempty" doc:"The container image. The image or tag 'placeholder' holds the service back."`
	Module   string    `toml:"module,omitempty" json:"module,omitempty" doc:"The WebAssembly module, instead of an image."`
	Replicas *Replicas `toml:"replicas,omitempty" json:"replicas,omitempty" doc:"How many containers run. More than one works on the master only. Default: 1."`

	Port     Port `toml:"port,omitempty" json:"port,omitempty" doc:"The TCP port that the container listens on."`
	HostPort Port `toml:"host_port,omitempty" json:"host_port,omitempty" doc:"Publishes port under this number on every address of the VM."`

	ExtraPorts []string `toml:"extra_ports,omitempty" json:"extra_ports,omitempty" doc:"More published ports, as [ip:]host:container[/udp]."`
	Domain     string   `toml:"domain,omitempty" json:"domain,omitempty" doc:"The name under which the service is served over HTTPS."`
	Domains    []string `toml:"domains,omitempty" json:"domains,omitempty" doc:"Several such names, instead of domain."`
	Routes     []string `toml:"routes,omitempty" json:"routes,omitempty" doc:"Path patterns such as /api/*. Default: every path."`

	StripPrefix string `toml:"strip_prefix,omitempty" json:"strip_prefix,omitempty" doc:"Taken off the path before a request is passed on."`

	Health  string   `toml:"health,omitempty" json:"health,omitempty" doc:"An HTTP path; the short form of liveness."`
	Cmd     []Text   `toml:"cmd,omitempty" json:"cmd,omitempty" doc:"Replaces the image's CMD, not its entrypoint."`
	Mounts  []string `toml:"mounts,omitempty" json:"mounts,omitempty" doc:"Bind mounts, as /host/path:/container/path[:ro]."`
	Network string   `toml:"network,omitempty" json:"network,omitempty" doc:"The Docker network on the VM. Default: the VM's name."`
	Aliases []string `toml:"aliases,omitempty" json:"aliases,omitempty" doc:"More names on that network. The service's own is always one."`

	Internal bool `toml:"internal,omitempty" json:"internal,omitempty" doc:"Also joins the VM's shared internal network. It hides nothing."`

	RestartPolicy string   `toml:"restart_policy,omitempty" json:"restart_policy,omitempty" doc:"no, always, unless-stopped, on-failure or on-failure:<n>. Default: unless-stopped."`
	PullPolicy    string   `toml:"pull_policy,omitempty" json:"pull_policy,omitempty" enum:"auto,always,never,ifnotpresent" doc:"When the image is pulled. Default: auto."`
	DependsOn     []string `toml:"depends_on,omitempty" json:"depends_on,omitempty" doc:"Services that must be healthy first. A change to one restarts this service."`

	TLSCert  string   `toml:"tls_cert,omitempty" json:"tls_cert,omitempty" doc:"The path of a PEM certificate on the master, instead of one from the CA."`
	TLSKey   string   `toml:"tls_key,omitempty" json:"tls_key,omitempty" doc:"The path of its key on the master."`
	Triggers []string `toml:"triggers,omitempty" json:"triggers,omitempty" doc:"For wasm: each starts with http:, cron:, queue: or event:."`
	Assets   string   `toml:"assets,omitempty" json:"assets,omitempty" doc:"For wasm: a folder of static files."`

	Placement *Placement  `toml:"placement,omitempty" json:"placement,omitempty" doc:"Where the service runs."`
	Resources *Resources  `toml:"resources,omitempty" json:"resources,omitempty" doc:"Limits of each container."`
	Volume    *DataVolume `toml:"volume,omitempty" json:"volume,omitempty" doc:"The one Docker volume, which stays on its VM."`

	Readiness *Probe  `toml:"readiness,omitempty" json:"readiness,omitempty" doc:"Tells when the service has started."`
	Liveness  *Probe  `toml:"liveness,omitempty" json:"liveness,omitempty" doc:"Restarts the service when it fails; on the master only."`
	Build     *Build  `toml:"build,omitempty" json:"build,omitempty" doc:"Builds the image from git; on the master only."`
	Deploy    *Deploy `toml:"deploy,omitempty" json:"deploy,omitempty" doc:"How containers are replaced."`
	Backup    *Backup `toml:"backup,omitempty" json:"backup,omitempty" doc:"The controller's backup of the volume."`

	Env map[string]Text `toml:"env,omitempty" json:"env,omitempty" doc:"Environment variables. Numbers and booleans are sent as written."`
}

// Replicas is a count that a tree may also spell "auto", which means 1.
type Replicas int

// Port is a TCP or UDP port, from 1 to 65535.
type Port int

// Placement pins a service to a node.
type Placement struct {
	Node   string            `toml:"node,omitempty" json:"node,omitempty" doc:"The VM: the name of the manifest's folder."`
	Labels map[string]string `toml:"labels,omitempty" json:"labels,omitempty" doc:"Recorded by the controller, with no effect."`

	RequiresGPU bool `toml:"requires_gpu,omitempty" json:"requires_gpu,omitempty" doc:"Recorded by the controller, with no effect."`
}

// Resources limits a container.
type Resources struct {
	Memory string   `toml:"memory,omitempty" json:"memory,omitempty" doc:"The memory limit, such as 512Mi, 1.5Gi, 512m or 300M."`
	CPU    *float64 `toml:"cpu,omitempty" json:"cpu,omitempty" doc:"The limit in cores, such as 0.5."`
	GPU    *GPU     `toml:"gpu,omitempty" json:"gpu,omitempty" doc:"GPUs to hand to the container."`
}

// GPU asks for graphics cards.
type GPU struct {
	Count   int    `toml:"count" json:"count" required:"true" doc:"How many."`
	Vendor  string `toml:"vendor,omitempty" json:"vendor,omitempty" doc:"The maker."`
	VRAMMin *int   `toml:"vram_min,omitempty" json:"vram_min,omitempty" doc:"The least memory, in MiB."`
	Model   string `toml:"model,omitempty" json:"model,omitempty" doc:"The model."`
}

// DataVolume is a service's Docker volume.
type DataVolume struct {
	Path string `toml:"path" json:"path" required:"true" doc:"Where the container sees it."`
	Size string `toml:"size,omitempty" json:"size,omitempty" doc:"Recorded by the controller, and never enforced."`
}

// A Probe is an HTTP check.
type Probe struct {
	Path             string `toml:"path" json:"path" required:"true" doc:"The HTTP path."`
	Port             Port   `toml:"port,omitempty" json:"port,omitempty" doc:"Default: the service's port."`
	IntervalSecs     *int   `toml:"interval_secs,omitempty" json:"interval_secs,omitempty" doc:"Default: 10."`
	TimeoutSecs      *int   `toml:"timeout_secs,omitempty" json:"timeout_secs,omitempty" doc:"Default: 3."`
	FailureThreshold *int   `toml:"failure_threshold,omitempty" json:"failure_threshold,omitempty" doc:"Default: 3."`
	InitialDelaySecs *int   `toml:"initial_delay_secs,omitempty" json:"initial_delay_secs,omitempty" doc:"Default: 5."`
}

// Build makes an image from a git repository.
type Build struct {
	Repo       string `toml:"repo" json:"repo" required:"true" doc:"The repository's URL."`
	Branch     string `toml:"branch,omitempty" json:"branch,omitempty" doc:"Default: main."`
	Dockerfile string `toml:"dockerfile,omitempty" json:"dockerfile,omitempty" doc:"Default: Dockerfile."`
	Context    string `toml:"context,omitempty" json:"context,omitempty" doc:"Default: the repository's root."`
}

// Deploy chooses how containers are replaced.
type Deploy struct {
	Strategy       string `toml:"strategy,omitempty" json:"strategy,omitempty" enum:"rolling,blue-green,canary" doc:"Default: rolling, which has a gap. blue-green has none: it takes [ssh], a domain, and no volume, claim or public port. canary is for the master, and a service without a volume or a published port."`
	MaxUnavailable *int   `toml:"max_unavailable,omitempty" json:"max_unavailable,omitempty" doc:"Recorded by the controller, with no effect."`
	CanaryWeight   *int   `toml:"canary_weight,omitempty" json:"canary_weight,omitempty" doc:"The canary's share of requests, in percent. Default: 20."`
}

// Backup turns on the controller's backup of a volume.
type Backup struct {
	Enabled bool   `toml:"enabled,omitempty" json:"enabled,omitempty" doc:"Default: false."`
	PreHook string `toml:"pre_hook,omitempty" json:"pre_hook,omitempty" doc:"A command that runs in the container first."`
}

// Node returns the VM that the service is pinned to, or "".
func (s *Spec) Node() string {
	if s.Placement == nil {
		return ""
	}
	return s.Placement.Node
}

// Networks returns Docker's names for those that its containers join.
func (s *Spec) Networks() []string {
	switch {
	case s.Runtime == "wasm":
		return nil
	case s.Internal:
		return []string{"orca-" + s.Network, "orca-internal"}
	}
	return []string{"orca-" + s.Network}
}

// Count returns the number of containers.
func (s *Spec) Count() int {
	if s.Replicas == nil {
		return 1
	}
	return int(*s.Replicas)
}

// Hostnames returns domain or domains, whichever is set.
func (s *Spec) Hostnames() []string {
	if s.Domain != "" {
		return []string{s.Domain}
	}
	return s.Domains
}

// Holes returns each hole of the spec once, in a fixed order.
func (s *Spec) Holes() []Hole {
	var holes []Hole
	for _, text := range slices.AppendSeq(slices.Clone(s.Cmd), maps.Values(s.Env)) {
		holes = append(holes, text.Holes()...)
	}
	slices.SortFunc(holes, func(a, b Hole) int { return strings.Compare(a.reference(), b.reference()) })
	return slices.Compact(holes)
}

// AttemptVariable is added to a service's env to make the controller replace a
// container that it believes to be current.
const AttemptVariable = "ORCA_ATTEMPT"

// A Revision is one version of a service, as the ledger keeps it.
type Revision struct {
	// Desired has its holes, so that it can be sent again with other values.
	Desired Service `json:"desired"`
	// Sent names each secret by its key on the controller.
	Sent Spec `json:"sent"`
}

// Deployed is what the controller has of a service of ours.
type Deployed struct {
	Spec    string // the hash of its Revision
	Healthy bool
}

// Texts returns the service's command, variables and files.
func (s *Service) Texts() []Text {
	texts := slices.AppendSeq(slices.Clone(s.Cmd), maps.Values(s.Env))
	for _, f := range s.Files {
		texts = append(texts, f.Content)
	}
	return texts
}

// Secrets returns the secrets in the service's env and files.
func (s *Service) Secrets() []string { return SecretNames(s.Texts()...) }

// VolumeName returns Docker's name for the volume of a service with one replica.
func VolumeName(service string) string { return "orca-" + service + "-data" }

// Published returns the ports that the service has on its VM, such as 8080/tcp.
func (s *Spec) Published() (ports []string) {
	for _, b := range s.Bindings() {
		ports = append(ports, b.Port)
	}
	return ports
}

// AlwaysPulls reports whether the controller pulls the image for each new container, and not only if it is missing.
func (s *Spec) AlwaysPulls() bool {
	name := s.Image[strings.LastIndex(s.Image, "/")+1:]
	isLatest := strings.HasSuffix(name, ":latest") || !strings.Contains(name, ":")
	return s.PullPolicy == "always" || isLatest && (s.PullPolicy == "" || s.PullPolicy == "auto")
}
