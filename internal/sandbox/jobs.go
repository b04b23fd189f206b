package sandbox

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/sandbox/hosts"
)

// jobLog is the runs of jobs on simulated hosts.
type jobLog struct {
	mu     sync.Mutex
	runs   []string
	during func(*resource.Job)
}

// JobRuns returns the name and image of each job that has started since it was last called.
func (c *Controller) JobRuns() []string {
	c.jobs.mu.Lock()
	defer c.jobs.mu.Unlock()
	runs := slices.Clone(c.jobs.runs)
	c.jobs.runs = nil
	return runs
}

// DuringJobs has f called in each run of a job, which lasts until f returns.
func (c *Controller) DuringJobs(f func(*resource.Job)) {
	c.jobs.mu.Lock()
	defer c.jobs.mu.Unlock()
	c.jobs.during = f
}

// Perform implements hosts.World.
func (st *site) Perform(h *hosts.Host, t runner.Description) hosts.Ending {
	c, j, docker := st.controller, t.Job, st.Docker(h.Name)
	if !docker.CanPull(j.Image) {
		return hosts.Ending{Outcome: resource.Failed, Status: 1,
			Trouble: "Error response from daemon: manifest for " + j.Image + " not found\n"}
	}
	c.jobs.mu.Lock()
	during := c.jobs.during
	c.jobs.runs = append(c.jobs.runs, j.Name+" "+j.Image)
	c.jobs.mu.Unlock()
	if during != nil {
		during(j)
	}
	log := fmt.Sprintf("a simulated container of %s runs %q\n", j.Image, resource.Strings(j.Cmd))
	if c.JobFails(j.Name) || docker.Crashes(j.Image) {
		return hosts.Ending{Outcome: resource.Failed, Status: 1, Log: log + "it has been told to fail\n"}
	}
	return hosts.Ending{Outcome: resource.Succeeded, Log: log}
}

// KeepTime has scheduled jobs fire by themselves.
func (c *Controller) KeepTime() {
	if c.site != nil {
		c.site.network.KeepTime()
	}
}

//go:embed docker.sh
var dockerStandIn []byte

// A laptop stands in for the operator's machine, on which the jobs of a local environment run.
// Their scripts are executed, with a docker that starts nothing.
type laptop struct{ dir string }

func (s *Sandbox) newLaptop() *laptop {
	dir, err := os.MkdirTemp("", "orca-laptop-")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "docker"), dockerStandIn, 0o700)
	}
	if err != nil {
		panic(err) // as httptest does
	}
	s.closers = append(s.closers, func() { _ = os.RemoveAll(dir) })
	return &laptop{dir}
}

func (l *laptop) adjust(variables map[string]string) {
	variables["PATH"], variables["XDG_STATE_HOME"] = l.dir+string(os.PathListSeparator)+os.Getenv("PATH"), l.dir
}

func (l *laptop) failJob(name string, fails bool) {
	mark := filepath.Join(l.dir, filepath.Base(runner.Container(resource.KindJob.Address(name)))+".fails")
	if fails {
		_ = os.WriteFile(mark, nil, 0o600) // the folder is ours
	} else {
		_ = os.Remove(mark)
	}
}
