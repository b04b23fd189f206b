package resource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// A Provider makes one outside system match the Run that it was made for.
// A survey calls Read or Skip, and once all systems have had their turn, Complete
// and Diff. Apply follows for each change of a round, then perhaps another survey,
// and Finish if every change has succeeded.
type Provider interface {
	// Read fetches what exists and enters what other providers need in the
	// run's Facts. It never writes. An odd answer is an error, never "empty".
	// A second call starts afresh.
	Read(ctx context.Context) error

	// Skip drops what was read, since the system cannot be now. If it is Absent,
	// Diff follows all the same, and compares with nothing.
	Skip(State)

	// Complete fetches what can be asked for only with the Facts of all the others.
	// The run has to be able to do without that.
	Complete(ctx context.Context)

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

// A Preparer is a Provider with work that comes before all the changes of a round, and none of
// which is made unless that succeeds. The work disturbs nothing, so no plan shows it.
type Preparer interface {
	// Prepare returns the work, as changes for its own Apply.
	Prepare(ctx context.Context, round []Change) ([]Change, error)
}

type answeredKey struct{}

// OnAnswer returns the context for one call of Apply. If that calls Answered, so is f.
func OnAnswer(ctx context.Context, f func()) context.Context {
	return context.WithValue(ctx, answeredKey{}, f)
}

// Answered says that a change has taken effect, and that the rest of Apply only waits to see that it lasts.
func Answered(ctx context.Context) {
	if f, ok := ctx.Value(answeredKey{}).(func()); ok {
		f()
	}
}

// A Run is what the providers of one plan or apply share.
type Run struct {
	Env *Environment
	// Was is set in a teardown, whose Env is empty: the environment as the tree has it.
	Was     *Environment
	Options Options
	Facts   Facts
	// Stop is closed when the operator wants nothing new to start. A change that
	// has only been waiting for its turn then fails with ErrInterrupted.
	Stop <-chan struct{}
}

// Place returns the environment whose VMs are the way to the systems.
func (r *Run) Place() *Environment { return cmp.Or(r.Was, r.Env) }

// Selects reports whether the run may change the address, and can compare it.
func (r *Run) Selects(a Address) bool { return r.Options.Selects(a) && !r.Facts.Withheld(a) }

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

// Options are the operator's choices for one run. They do not change while it lasts.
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
	// KeepData lists the services whose data is to go along with a change that would leave it behind.
	KeepData []Address `json:"keep_data,omitempty"`
	// Restore has a service that would start without its data get its newest snapshot.
	Restore bool `json:"restore,omitempty"`
	// RollBack has a service that fails sent again with its last healthy spec, and Stay
	// has it not. With neither, the environment decides.
	RollBack, Stay bool `json:"-"`
	// Reviewed, if not nil, narrows the run to the addresses of a saved plan.
	Reviewed map[Address]bool `json:"-"`
	// Teardown has the systems emptied from the top down, whatever still uses them.
	Teardown bool `json:"-"`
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
