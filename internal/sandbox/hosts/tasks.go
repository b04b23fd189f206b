package hosts

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/runner"
	"yourplatform.com/orca/internal/sandbox/controller"
	"yourplatform.com/orca/internal/schedule"
	"yourplatform.com/orca/internal/standin"
)

// A task's script is not executed. Its description is read, the World says how the work
// ends, and the files are written as the script would write them.

// An Ending is how the work of a task has ended.
type Ending struct {
	Outcome resource.Outcome
	Status  int
	// Log is the container's. With Trouble, none was started.
	Log, Trouble string
}

// tasks is what a host has of them beyond its files.
type tasks struct {
	locks  sync.Map // folder → *sync.Mutex
	logs   sync.Map // container → string
	timers sync.Map // unit → *time.Timer
}

func (t *tasks) lock(dir string) *sync.Mutex {
	lock, _ := t.locks.LoadOrStore(dir, new(sync.Mutex))
	return lock.(*sync.Mutex)
}

// taskCommand returns the imitation of a command that concerns a task, or nil. It may wait for long.
func (h *Host) taskCommand(words []string) func() (string, error) {
	if len(words) < 3 {
		return nil
	}
	last, before := words[len(words)-1], words[len(words)-2]
	_, isContainer := h.tasks.logs.Load(last)
	switch {
	case words[0] == "systemd-run":
		return func() (string, error) { return "", h.runTask(path.Dir(words[len(words)-3]), runner.Mode(before), last) }
	case words[0] == "flock" && strings.HasPrefix(before, runner.Home):
		return func() (string, error) { return "", h.takeLock(path.Dir(before), words[1] != "--nonblock") }
	case words[0] == "systemctl" && strings.HasSuffix(last, ".timer"):
		return func() (string, error) { return "", h.setTimer(words[1], last) }
	case words[0] == "docker" && words[1] == "rm" && slices.Contains(words, "--volumes"):
		return func() (string, error) {
			h.tasks.logs.Delete(last)
			h.network.world.Docker(h.Name).Remove(last)
			return "", nil
		}
	case words[0] == "docker" && words[1] == "logs" && isContainer:
		return func() (string, error) {
			log, _ := h.tasks.logs.Load(last)
			return log.(string), nil
		}
	}
	return nil
}

func (h *Host) takeLock(dir string, wait bool) error {
	const held = 75
	if lock := h.tasks.lock(dir); wait {
		lock.Lock()
		defer lock.Unlock()
	} else if lock.TryLock() {
		defer lock.Unlock()
	} else {
		return injected(held)
	}
	return nil
}

func (h *Host) runTask(dir string, mode runner.Mode, id string) error {
	lock := h.tasks.lock(dir)
	if mode != runner.Timer {
		lock.Lock()
	} else if free := lock.TryLock(); !free {
		return nil
	}
	defer lock.Unlock()
	script, _ := h.Read(dir + "/run")
	t, err := runner.Describe(script)
	succeeded, _ := h.Read(dir + "/succeeded")
	done := slices.Contains(strings.Fields(succeeded), t.Fingerprint)
	if err != nil || mode == runner.Once && done {
		return err
	}
	run := runner.Run{ID: id, Fingerprint: t.Fingerprint, JobRun: resource.JobRun{Started: time.Now(), Outcome: resource.Running}}
	record := func(outcome resource.Outcome, status int) {
		run.Ended, run.Outcome, run.Status = time.Now(), outcome, status
		h.Write(dir+"/last", run.Line())
	}
	if mode == runner.Timer && slices.ContainsFunc(t.Needs, func(service string) bool { return !h.runs(service) }) {
		record(resource.Skipped, 0)
		return nil
	}
	record(resource.Running, 0)
	var end Ending
	isStandIn := strings.HasPrefix(path.Base(dir), string(standin.Kind)+".")
	switch {
	case t.Job != nil:
		end = h.network.world.Perform(h, t)
	case isStandIn:
		end = h.startStandIn(t.Details, script)
	default:
		end = h.backUp(t.Details, script)
	}
	h.Write(dir+"/errors", end.Trouble)
	if end.Trouble == "" && !isStandIn {
		h.tasks.logs.Store(path.Base(dir), end.Log)
		h.Write(dir+"/started", id+"\n")
	}
	if end.Outcome == resource.Succeeded && !done {
		h.Write(dir+"/succeeded", succeeded+t.Fingerprint+"\n")
	}
	record(end.Outcome, end.Status)
	if end.Status != 0 {
		return injected(end.Status)
	}
	return nil
}

func (h *Host) runs(service string) bool {
	return slices.ContainsFunc(h.network.world.Docker(h.Name).List(), func(c controller.Container) bool {
		return c.Service == service && c.State == controller.Running
	})
}

func (h *Host) setTimer(verb, unit string) error {
	if _, exists := h.Read("/etc/systemd/system/" + unit); !exists {
		return fmt.Errorf("unit file %s does not exist", unit)
	}
	timer, active := h.tasks.timers.Load(unit)
	switch {
	case verb == "is-active" && !active:
		return errors.New("inactive")
	case verb == "enable" && !active:
		h.arm(unit)
	case (verb == "disable" || verb == "stop") && active:
		h.tasks.timers.Delete(unit)
		timer.(*time.Timer).Stop()
	}
	return nil
}

func folderOf(unit string) string {
	return path.Join(runner.Home, strings.TrimSuffix(strings.TrimPrefix(unit, "orca-"), ".timer"))
}

// arm has a timer fire at its next time, if the network keeps time.
func (h *Host) arm(unit string) {
	script, _ := h.Read(folderOf(unit) + "/run")
	t, _ := runner.Describe(script)
	pause := 24 * time.Hour
	if times, err := schedule.Parse(t.Schedule); err == nil {
		pause = time.Until(times.Next(time.Now()))
	}
	h.tasks.timers.Store(unit, time.AfterFunc(pause, func() {
		if h.network.keepsTime.Load() {
			h.arm(unit)
			h.fire(unit)
		}
	}))
}

func (h *Host) fire(unit string) {
	_ = h.runTask(folderOf(unit), runner.Timer, fmt.Sprint("timer-", time.Now().UnixNano())) // its files tell how it has ended
}

// FireTimers has each timer that is running fire now, and returns when their runs have ended.
func (h *Host) FireTimers() {
	for unit := range h.tasks.timers.Range {
		h.fire(unit.(string))
	}
}

// KeepTime has timers fire by themselves from now on.
func (n *Network) KeepTime() { n.keepsTime.Store(true) }
