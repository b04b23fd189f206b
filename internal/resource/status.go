package resource

import (
	"fmt"
	"time"
)

// Status is an environment as it runs.
type Status struct {
	FormatVersion int             `json:"format_version"`
	Env           string          `json:"env"`
	Cluster       string          `json:"cluster"`
	VMs           []VMStatus      `json:"vms"`
	Services      []ServiceStatus `json:"services"`
	Jobs          []JobStatus     `json:"jobs,omitempty"`
	Backups       []BackupStatus  `json:"backups,omitempty"`
}

// VMStatus is a VM that exists, or that the tree asks for.
type VMStatus struct {
	Name string `json:"name"`
	// State is Nova's status, "missing", or "unmanaged" without [cloud].
	State     string `json:"state"`
	Fault     string `json:"fault,omitempty"`
	Flavor    string `json:"flavor"`
	PrivateIP string `json:"private_ip"`
	PublicIP  string `json:"public_ip,omitempty"`
	// Memory is the flavor's RAM, and Allotted the sum of its services' limits in the tree.
	Memory   Memory `json:"memory_bytes"`
	Allotted Memory `json:"allotted_bytes"`
	// Disks are known with [ssh], unless DisksUnknown says why not.
	Disks        []Disk `json:"disks,omitempty"`
	DisksUnknown string `json:"disks_unknown,omitempty"`
}

// A Disk is the file system of a volume, or with no Volume the root.
type Disk struct {
	Volume  string `json:"volume,omitempty"`
	Path    string `json:"path"`
	Mounted bool   `json:"mounted"`
	// Free leaves out what is reserved for root.
	Used Memory `json:"used_bytes"`
	Free Memory `json:"free_bytes"`
}

// Percent returns how full the disk is, rounded up as by df.
func (d Disk) Percent() int {
	size := max(d.Used+d.Free, 1)
	return int((100*d.Used + size - 1) / size)
}

// ServiceStatus is a service that the controller has, or that the tree asks for.
type ServiceStatus struct {
	Name    string `json:"name"`
	VM      string `json:"vm,omitempty"`
	Image   string `json:"image"`
	Running int    `json:"running_replicas"`
	Desired int    `json:"desired_replicas"`
	// Health is the controller's running, degraded, stopped or paused, Docker's
	// restarting, or else missing or held.
	Health      string   `json:"health"`
	LastFailure *Failure `json:"last_failure,omitempty"`
	Note        string   `json:"note,omitempty"`
	// Certificates has one for each domain, where its proxy can be reached.
	Certificates []Certificate `json:"certificates,omitempty"`
	// Troubles are those parts of Note that make it unhealthy, whatever Health says.
	Troubles []string `json:"-"`

	// These are only in the status of a single service.
	Containers []ContainerStatus `json:"containers,omitempty"`
	LastChange *LastChange       `json:"last_change,omitempty"`
}

// ContainerStatus is what Docker says of one container.
type ContainerStatus struct {
	Name     string    `json:"name"`
	VM       string    `json:"vm"`
	State    string    `json:"state"`
	Started  time.Time `json:"started_at,omitzero"`
	Restarts int       `json:"restart_count"`
	LastExit *Exit     `json:"last_exit,omitempty"`
	// Use is known while it runs, if the kernel keeps an account.
	Use         *Use   `json:"use,omitempty"`
	MemoryLimit Memory `json:"memory_limit_bytes,omitempty"`
	Digest      string `json:"digest,omitempty"`
}

// An Exit is an end of a container's process. What Docker has forgotten of it is nil.
type Exit struct {
	At          time.Time `json:"at"`
	Code        *int      `json:"code,omitempty"`
	OutOfMemory *bool     `json:"out_of_memory,omitempty"`
}

// Use is what a container takes at one moment.
type Use struct {
	Memory     Memory  `json:"memory_bytes"`
	CPUPercent float64 `json:"cpu_percent"` // of one core
}

// A LastChange is the last run in the ledger that changed something.
type LastChange struct {
	Run     int       `json:"run"`
	Who     string    `json:"who"`
	Command string    `json:"command"`
	At      time.Time `json:"at"`
	Result  string    `json:"result"`
}

// A Failure is why a container last stopped or could not start. It leaves out
// the controller's message, whose log lines can hold secrets.
type Failure struct {
	Reason   string    `json:"reason"`
	ExitCode *int      `json:"exit_code,omitempty"`
	Restarts int       `json:"restart_count"`
	At       time.Time `json:"observed_at,omitzero"`
}

// String returns, for instance, "OOMKilled, exit code 137".
func (f Failure) String() string {
	if f.ExitCode == nil {
		return f.Reason
	}
	return fmt.Sprintf("%s, exit code %d", f.Reason, *f.ExitCode)
}
