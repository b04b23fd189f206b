package controller

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// serviceShape has every key of a service.
func serviceShape() shape {
	maybeText, texts, port := nullable(text), listOf(text), nullable(unsigned(16))
	maybeTable := func(known fields, required ...string) shape { return nullable(table(known, required...)) }
	probe := maybeTable(fields{
		"path": text, "port": port, "interval_secs": unsigned(64), "timeout_secs": unsigned(64),
		"failure_threshold": unsigned(32), "initial_delay_secs": unsigned(64),
	}, "path")
	replicas := func(value any) (any, error) {
		if value == "auto" {
			return value, nil
		}
		return unsigned(32)(value)
	}
	return table(fields{
		"name":           text,
		"project":        maybeText,
		"runtime":        oneOf("container", "wasm"),
		"image":          maybeText,
		"module":         maybeText,
		"replicas":       replicas,
		"port":           port,
		"host_port":      port,
		"extra_ports":    texts,
		"domain":         maybeText,
		"domains":        texts,
		"routes":         texts,
		"strip_prefix":   maybeText,
		"health":         maybeText,
		"readiness":      probe,
		"liveness":       probe,
		"env":            textMap,
		"cmd":            texts,
		"volume":         maybeTable(fields{"path": text, "size": maybeText}, "path"),
		"mounts":         texts,
		"network":        maybeText,
		"aliases":        texts,
		"internal":       boolean,
		"restart_policy": maybeText,
		"build":          maybeTable(fields{"repo": text, "branch": maybeText, "dockerfile": maybeText, "context": maybeText}, "repo"),
		"placement":      maybeTable(fields{"node": maybeText, "labels": nullable(textMap), "requires_gpu": nullable(boolean)}),
		"pull_policy":    oneOf("auto", "always", "never", "ifnotpresent"),
		"depends_on":     texts,
		"tls_cert":       maybeText,
		"tls_key":        maybeText,
		"backup":         maybeTable(fields{"enabled": boolean, "pre_hook": maybeText}),
		"triggers":       texts,
		"assets":         maybeText,
		"adopted":        boolean,
		"resources": maybeTable(fields{
			"memory": maybeText,
			"cpu":    nullable(number),
			"gpu": maybeTable(fields{
				"count": unsigned(32), "vendor": maybeText, "vram_min": nullable(unsigned(64)), "model": maybeText,
			}, "count"),
		}),
		"deploy": maybeTable(fields{
			"strategy":        oneOf("rolling", "blue-green", "canary"),
			"max_unavailable": unsigned(32),
			"canary_weight":   unsigned(32),
		}),
	}, "name")
}

// A spec is a service as it was sent. It is never changed once decoded.
type spec struct {
	containerSpec
	recordedSpec
	Name      string   `json:"name"`
	Project   string   `json:"project"`
	Replicas  any      `json:"replicas"` // a number, "auto" or nothing
	DependsOn []string `json:"depends_on"`

	record json.RawMessage
}

// recordedSpec has the keys whose change replaces no container, until its agent
// next connects.
type recordedSpec struct {
	Runtime    string         `json:"runtime"`
	Readiness  map[string]any `json:"readiness"`
	Liveness   map[string]any `json:"liveness"`
	Deploy     map[string]any `json:"deploy"`
	PullPolicy string         `json:"pull_policy"`
	TLSCert    *string        `json:"tls_cert"`
	TLSKey     *string        `json:"tls_key"`
	Placement  struct {
		Node        *string           `json:"node"`
		Labels      map[string]string `json:"labels"`
		RequiresGPU *bool             `json:"requires_gpu"`
	} `json:"placement"`
}

// containerSpec has the keys whose change replaces the container. An empty list
// or map equals an absent one; an empty string, zero or table does not.
type containerSpec struct {
	Image         *string           `json:"image"`
	Module        *string           `json:"module"`
	Port          *int              `json:"port"`
	HostPort      *int              `json:"host_port"`
	ExtraPorts    []string          `json:"extra_ports,omitempty"`
	Domain        *string           `json:"domain"`
	Domains       []string          `json:"domains,omitempty"`
	Routes        []string          `json:"routes,omitempty"`
	StripPrefix   *string           `json:"strip_prefix"`
	Health        *string           `json:"health"`
	Env           map[string]string `json:"env,omitempty"`
	Cmd           []string          `json:"cmd,omitempty"`
	Resources     *resources        `json:"resources"`
	Volume        map[string]string `json:"volume"`
	Mounts        []string          `json:"mounts,omitempty"`
	Network       *string           `json:"network"`
	Aliases       []string          `json:"aliases,omitempty"`
	Internal      bool              `json:"internal"`
	RestartPolicy *string           `json:"restart_policy"`
	Build         map[string]string `json:"build"`
}

type resources struct {
	Memory *string        `json:"memory"`
	CPU    *float64       `json:"cpu"`
	GPU    map[string]any `json:"gpu"`
}

// UnmarshalJSON takes JSON that has passed serviceShape.
func (s *spec) UnmarshalJSON(data []byte) error {
	type keys spec
	s.record = append(json.RawMessage(nil), data...)
	return json.Unmarshal(data, (*keys)(s))
}

func (s *spec) count() int {
	if n, ok := s.Replicas.(float64); ok {
		return int(n)
	}
	return 1
}

// scaled returns the spec with another number of replicas.
func (s *spec) scaled(replicas int) *spec {
	other := *s
	other.Replicas = float64(replicas)
	return &other
}

func (s *spec) domains() []string {
	if s.Domain != nil {
		return []string{*s.Domain}
	}
	return append([]string{}, s.Domains...)
}

// image returns what a container is made from, or "" if the spec does not say.
func (s *spec) image() string {
	if s.Build != nil {
		return "orca-build-" + s.Name
	}
	return *cmp.Or(s.Image, s.Module, new(""))
}

// network returns the Docker network, which is not the project's by default.
func (s *spec) network() string {
	prefix, _, _ := strings.Cut(s.Name, "-")
	return "orca-" + *cmp.Or(s.Network, &prefix)
}

// sameContainer compares literally, and before secrets are filled in.
func (c *Controller) sameContainer(a, b *spec) bool {
	compared := func(s *spec) string {
		keys := s.containerSpec
		keys.Domain, keys.Domains = nil, s.domains()
		if !c.since(comparesResources) {
			keys.Resources, keys.Build = nil, nil
		}
		data, _ := json.Marshal(keys)
		return string(data)
	}
	return compared(a) == compared(b)
}

// A workload is a spec with its secrets filled in, from which containers are made.
type workload struct {
	*spec
	env map[string]string
}

func (c *Controller) workload(s *spec) (workload, error) {
	if s.image() == "" {
		return workload{}, fmt.Errorf("service '%s' has no image, module or build", s.Name)
	}
	env, err := c.resolveEnv(s)
	return workload{s, env}, err
}

// fingerprint is what an agent compares when it connects.
func (w workload) fingerprint() string {
	keys, recorded := w.containerSpec, w.recordedSpec
	keys.Env, keys.Domain, keys.Domains = w.env, nil, w.domains()
	recorded.Runtime, recorded.PullPolicy = cmp.Or(w.Runtime, "container"), cmp.Or(w.PullPolicy, "auto")
	data, _ := json.Marshal([]any{keys, recorded, w.count()})
	return string(data)
}

var (
	restartPolicy = regexp.MustCompile(`^(no|always|unless-stopped|on-failure(:\d+)?)$`)
	validMemory   = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)(B|[KMGT][iB]?)?$`)
	// Status has a parser of its own, which knows fewer forms.
	shownMemory = regexp.MustCompile(`^(\d+)(|Ki|Mi|Gi|M|G)$`)
)

// validate makes the only three checks that there are.
func (c *Controller) validate(s *spec) error {
	memory, limited := s.memory()
	switch {
	case s.Domain != nil && len(s.Domains) > 0:
		return errors.New("set either domain or domains, not both")
	case s.RestartPolicy != nil && !restartPolicy.MatchString(*s.RestartPolicy):
		return fmt.Errorf("invalid restart_policy %q", *s.RestartPolicy)
	case limited && !validMemory.MatchString(memory) && c.since(validatesMemory):
		return fmt.Errorf("invalid memory limit %q", memory)
	}
	return nil
}

func (s *spec) memory() (limit string, ok bool) {
	if s.Resources == nil || s.Resources.Memory == nil {
		return "", false
	}
	return strings.TrimSpace(*s.Resources.Memory), true
}

// memoryLimitBytes returns the limit as status shows it, if it does.
func (s *spec) memoryLimitBytes() *uint64 {
	memory, _ := s.memory()
	match := shownMemory.FindStringSubmatch(memory)
	if match == nil {
		return nil
	}
	unit := map[string]uint64{"": 1, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "M": 1e6, "G": 1e9}[match[2]]
	n, err := strconv.ParseUint(match[1], 10, 64)
	if err != nil || n > math.MaxUint64/unit {
		return nil
	}
	return new(n * unit)
}
