package resource

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Job is a container that runs to its end: before or after services change, on a
// schedule, or when someone asks.
type Job struct {
	// Service is the container. It has no port, alias or domain, and its DependsOn may name jobs.
	Service
	// Entrypoint, if not nil, replaces the image's. An empty one removes it.
	Entrypoint *[]Text `json:"entrypoint,omitempty"`
	User       string  `json:"user,omitempty"`
	// From is the service whose keys it has taken, and VolumeFrom that whose volume is among its Mounts.
	From       string `json:"from,omitempty"`
	VolumeFrom string `json:"volume_from,omitempty"`
	// OwnFiles has the paths of those of Files that are not From's.
	OwnFiles []string `json:"own_files,omitempty"`

	// At most one of these three is set.
	Before   []string `json:"before,omitempty"`
	After    []string `json:"after,omitempty"`
	Schedule Schedule `json:"schedule,omitzero"`

	// Calls names the services that it refers to, and that can change before it runs.
	Calls   []string      `json:"calls,omitempty"`
	Timeout time.Duration `json:"timeout"`
}

// A Schedule is a cron expression in a time zone.
type Schedule struct {
	Cron string `json:"cron"`
	Zone string `json:"zone"`
}

func (s Schedule) String() string { return strings.TrimSpace(s.Cron + " " + s.Zone) }

// Address returns, for instance, job/api-migrate.
func (j *Job) Address() Address { return KindJob.Address(j.Name) }

// RunsInApply reports whether it is an apply that starts the job.
func (j *Job) RunsInApply() bool { return len(j.Before)+len(j.After) > 0 }

// Trigger says in a few words when the job runs.
func (j *Job) Trigger() string {
	switch {
	case len(j.Before) > 0:
		return "before " + strings.Join(j.Before, ", ")
	case len(j.After) > 0:
		return "after " + strings.Join(j.After, ", ")
	case j.Schedule.Cron != "":
		return j.Schedule.String()
	}
	return "by hand"
}

// Fingerprint is a digest of what the job does: its image, command, variables and own
// files, with secrets by name. An apply runs each fingerprint once. VMs store it, so a
// change to this form would run every migration again.
func (j *Job) Fingerprint() string {
	parts := []string{"image", j.Image}
	if j.Entrypoint != nil {
		parts = append(parts, "entrypoint", strconv.Itoa(len(*j.Entrypoint)))
		for _, word := range *j.Entrypoint {
			parts = append(parts, string(word))
		}
	}
	for _, word := range j.Cmd {
		parts = append(parts, "cmd", string(word))
	}
	for _, name := range slices.Sorted(maps.Keys(j.Env)) {
		parts = append(parts, "env", name, string(j.Env[name]))
	}
	for _, f := range j.Files {
		if slices.Contains(j.OwnFiles, f.Path) {
			parts = append(parts, "file", f.Path, string(f.Content)+string(f.Bytes))
		}
	}
	return Digest(parts...)
}

// Texts returns all that may have holes.
func (j *Job) Texts() []Text {
	if j.Entrypoint == nil {
		return j.Service.Texts()
	}
	return append(j.Service.Texts(), *j.Entrypoint...)
}

// Job returns the job of that name, or nil.
func (e *Environment) Job(name string) *Job {
	i, ok := slices.BinarySearchFunc(e.Jobs, name, func(j Job, name string) int { return strings.Compare(j.Name, name) })
	if !ok {
		return nil
	}
	return &e.Jobs[i]
}

// JobsBefore returns the jobs that have to succeed before a service changes.
func (e *Environment) JobsBefore(service string) (jobs []*Job) {
	for i := range e.Jobs {
		if slices.Contains(e.Jobs[i].Before, service) {
			jobs = append(jobs, &e.Jobs[i])
		}
	}
	return jobs
}

// Workloads returns the services, and then the containers of the jobs. No two have one name.
func (e *Environment) Workloads() []*Service {
	all := make([]*Service, 0, len(e.Services)+len(e.Jobs))
	for i := range e.Services {
		all = append(all, &e.Services[i])
	}
	for i := range e.Jobs {
		all = append(all, &e.Jobs[i].Service)
	}
	return all
}

// Workload returns the service of that name, or the container of the job, or nil.
func (e *Environment) Workload(name string) *Service {
	if j := e.Job(name); j != nil {
		return &j.Service
	}
	return e.Service(name)
}

// AddressOf returns the address of the job of that name, or else of the service.
func (e *Environment) AddressOf(name string) Address {
	if e.Job(name) != nil {
		return KindJob.Address(name)
	}
	return KindService.Address(name)
}

// A JobStatus is a job that is installed, or that the tree asks for.
type JobStatus struct {
	Name    string `json:"name"`
	VM      string `json:"vm,omitempty"`
	Image   string `json:"image"`
	Trigger string `json:"trigger"`
	// Last is nil for one that has never run.
	Last *JobRun   `json:"last_run,omitempty"`
	Next time.Time `json:"next_run,omitzero"`
	// Problem says why it is not as it should be, apart from how its last run has ended.
	Problem string `json:"problem,omitempty"`
	Note    string `json:"note,omitempty"`
}

// A JobRun is one run of a job.
type JobRun struct {
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended,omitzero"`
	Outcome Outcome   `json:"outcome"`
	// Status is the exit status of one that has Failed.
	Status int `json:"exit_code,omitempty"`
}

// An Outcome is how a run has ended, if it has.
type Outcome string

// VMs store these words.
const (
	Running   Outcome = "running"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	TimedOut  Outcome = "timed-out"
	Skipped   Outcome = "skipped" // its service was stopped
	CutOff    Outcome = "cut-off" // by a signal or a reboot
)

// IsFailure reports whether a run has ended badly.
func (r *JobRun) IsFailure() bool {
	return r != nil && (r.Outcome == Failed || r.Outcome == TimedOut || r.Outcome == CutOff)
}

// String returns, for instance, "failed with status 3".
func (r JobRun) String() string {
	if r.Outcome == Failed {
		return "failed with status " + strconv.Itoa(r.Status)
	}
	return strings.ReplaceAll(string(r.Outcome), "-", " ")
}

// Ending returns how the run has ended, as the rest of a sentence.
func (r JobRun) Ending() string {
	if r.Outcome == CutOff || r.Outcome == Skipped {
		return "was " + r.String()
	}
	return r.String()
}

// A Proof is what the ledger keeps of a job: the image that was last applied, and whether that went well.
type Proof struct {
	Image string `json:"image"`
	Good  bool   `json:"good"`
}
