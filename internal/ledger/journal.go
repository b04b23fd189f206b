package ledger

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/apply"
	"yourplatform.com/orca/internal/resource"
)

// Services is the system whose specs the ledger keeps.
type Services interface {
	// Deployed returns what it has of each service of ours, or nil if it has not been read.
	Deployed() map[string]resource.Deployed
	// Backfill stores the specs that run but were not sent through the ledger.
	Backfill(ctx context.Context, known func(service string) string) error
}

// Jobs is the system that knows how jobs have fared.
type Jobs interface {
	Proofs() map[string]resource.Proof
}

// A Journal enters one run in the history. It implements apply.Journal.
type Journal struct {
	Ledger   *Ledger
	Services Services
	// Jobs may be nil.
	Jobs Jobs
	// Entry returns who runs what. It is called only for a run that is entered.
	Entry func(context.Context) Run
	// Always enters even a run that changes nothing, as for a saved plan, which is used up.
	Always bool
	Redact func(string) string

	run *Run
}

// Begin enters a run, unless it has no changes and the ledger nothing to catch up on.
func (j *Journal) Begin(ctx context.Context, changes []resource.Change) error {
	head, err := j.Ledger.Head(ctx)
	if err != nil {
		return err
	}
	deployed := j.Services.Deployed()
	if len(changes) == 0 && !j.Always && (deployed == nil || head.Knows(deployed)) {
		return nil
	}
	if deployed != nil {
		if err := j.Services.Backfill(ctx, func(service string) string { return head.Services[service].Spec }); err != nil {
			return err
		}
	}
	run := j.Entry(ctx)
	run.Changes, j.run = changes, &run
	return j.Ledger.Begin(ctx, j.run)
}

// End records how the run has ended, even one that is being ended from outside.
func (j *Journal) End(ctx context.Context, report *apply.Report, failure error) error {
	if j.run == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	end := End{Ended: time.Now().UTC().Truncate(time.Second), Results: slices.Clone(report.Results)}
	// The log lines that follow a reason can hold secrets that this run does not know, and so cannot hide.
	for i := range end.Results {
		end.Results[i].Reason = firstLine(end.Results[i].Reason)
	}
	if failure != nil {
		end.Error = firstLine(j.Redact(multierror.Append(nil, failure).Errors[0].Error()))
	}
	if !reflect.DeepEqual(report.Changes, j.run.Changes) {
		end.Changes = report.Changes
	}
	var jobs map[string]resource.Proof
	if j.Jobs != nil {
		jobs = j.Jobs.Proofs()
	}
	return j.Ledger.Finish(ctx, j.run, end, j.Services.Deployed(), jobs)
}

// maxReason keeps what a server has said from making a file of the history too large to read.
const maxReason = 2000

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Sprintf("%.*s", maxReason, line)
}
