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
