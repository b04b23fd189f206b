package ledger

import (
	"cmp"
	"context"
	"fmt"

	"yourplatform.com/orca/internal/resource"
)

// lookBack is how many runs are searched for something to go back to.
const lookBack = 200

// At returns the services as they were last healthy when a run ended. Those that
// never were are left out.
func (l *Ledger) At(ctx context.Context, run *Run, names []string) (map[string]*resource.Service, error) {
	services := map[string]*resource.Service{}
	for _, name := range names {
		if hash := run.End.Services[name].LastHealthy; hash != "" {
			revision, err := l.Revision(ctx, hash)
			if err != nil {
				return nil, err
			} else if revision == nil {
				return nil, fmt.Errorf("the ledger lacks the spec that %s had after run %d", name, run.ID)
			}
			services[name] = &revision.Desired
		}
	}
	return services, nil
}

// Previous returns the last run after which one of the named services was
// healthy and not as it is now, or nil. Other values of its secrets do not count.
func (l *Ledger) Previous(ctx context.Context, now map[string]resource.Deployed, names []string) (*Run, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	same := map[string]bool{} // hashes that are known to stand for what runs
	for id := head.Last; id > max(head.Last-lookBack, 0); id-- {
		run, err := l.Run(ctx, id)
		if err != nil {
			return nil, err
		} else if run == nil || run.End == nil {
			continue
		}
		for _, name := range names {
			then := run.End.Services[name]
			if !then.Healthy || then.Spec == now[name].Spec || same[then.Spec] {
				continue
			}
			old, err := l.Revision(ctx, then.Spec)
			current, currentErr := l.Revision(ctx, now[name].Spec)
			if err := cmp.Or(err, currentErr); err != nil {
				return nil, err
			}
			if old != nil && (current == nil || len(old.Desired.Differences(&current.Desired)) > 0) {
				return run, nil
			}
			same[then.Spec] = true
		}
	}
	return nil, nil
}
