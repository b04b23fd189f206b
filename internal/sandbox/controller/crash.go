package controller

import "time"

// A Crash is an end of a container's process.
type Crash struct {
	At          time.Time // set by Docker.Crash
	ExitCode    int
	OutOfMemory bool
	// Restarts has Docker start it again at once.
	Restarts bool
}

// Crash ends a container's process.
func (d Docker) Crash(ref string, how Crash) bool {
	return d.with(ref, func(k *container) {
		how.At = d.c.now()
		k.LastCrash = how
		if how.Restarts {
			k.Restarts++
			k.StartedAt = how.At
			return
		}
		k.ExitCode = how.ExitCode
		d.c.halt(k)
	})
}
