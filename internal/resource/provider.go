package resource

import (
	"context"
	"errors"
	"fmt"
)

// A Provider makes one outside system match the Run that it was made for.
// A run calls Read on all providers at once, then Diff on each, then Apply for
// the changes that were selected, and Finish if all of those succeeded.
type Provider interface {
	// Read fetches what exists and enters what other providers need in the
	// run's Facts. It never writes. An odd answer is an error, never "empty".
	// A second call starts afresh.
	Read(ctx context.Context) error

	// Diff compares what was read with what is desired. It does no I/O, and
	// gives the same result for the same input. All that can be known to fail
	// before the first write is an Obstacle.
	Diff() Diff

	// Apply carries out one change from Diff, or all that share a Batch, and
	// returns when the result is usable. It is called concurrently for changes
	// that do not wait for each other. It may call progress with a few words
	// on what it is waiting for. However it is interrupted, a new Read and
	// Diff find what is left to do.
	Apply(ctx context.Context, changes []Change, progress func(string)) error

	// Finish removes what the applied changes have made useless. It writes
	// nothing if there is no such thing.
	Finish(ctx context.Context) error
}

// A Run is what the providers of one plan or apply share.
type Run struct {
	Env     *Environment
	Options Options
	Facts   Facts
	// Stop is closed when the operator wants nothing new to start. A change that
	// has only been waiting for its turn then fails with ErrInterrupted.
	Stop <-chan struct{}
}

// ErrInterrupted is why a change was not tried when the run was stopped.
var ErrInterrupted = errors.New("the run was interrupted")

// ErrConflict matches the error of a change that may have failed only because the
// system is no longer as it was read. A new plan can get further.
var ErrConflict = errors.New("the plan is out of date")

// Stopped reports whether Stop is closed.
func (r *Run) Stopped() bool {
	select {
	case <-r.Stop:
		return true
	default:
		return false
	}
}

// Options are the operator's choices for one run.
type Options struct {
	// Only and Exclude select addresses by kind, address or glob.
	Only    []string `json:"only,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
	// Prune lets services, VMs and volumes that the tree lacks be removed.
	Prune bool `json:"prune,omitempty"`
	// AllowDestroy lists the addresses whose data may be lost.
	AllowDestroy []Address `json:"allow_destroy,omitempty"`
	// Replace lists VMs to rebuild although nothing requires it.
	Replace []Address `json:"replace,omitempty"`
	// Rotated lists init_only secrets whose new value the service has been given by hand.
	Rotated []string `json:"rotated,omitempty"`
	// RollBack has a service that fails sent again with its last healthy spec.
	RollBack bool `json:"-"`
	// Reviewed, if not nil, narrows the run to the addresses of a saved plan.
	Reviewed map[Address]bool `json:"-"`
	// Postponed holds the addresses that have to wait for the secret store.
	Postponed map[Address]bool `json:"-"`
}

// Hint adds the way forward to an error, as full sentences on a line of their own.
func Hint(err error, hint string) error { return fmt.Errorf("%w\n%s", err, hint) }

// An Importer is a Provider that can take over what was made by hand. After
// Read, a run calls Claim, shows the Diff, and calls Mark if the operator agrees.
type Importer interface {
	Provider
	// Claim finds what belongs at the address, by its id if one is given, and
	// treats it as ours from now on. It writes nothing, and returns a line on
	// each object. What belongs to another cluster is an error.
	Claim(ctx context.Context, a Address, id string) ([]Notice, error)
	// Mark puts our mark on what was claimed, and changes nothing else.
	Mark(ctx context.Context) error
}
