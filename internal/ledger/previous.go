package ledger

import (
	"context"
	"fmt"
	"slices"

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

// Previous returns the last run after which one of the named services was healthy
// with a spec that it neither has now nor has been rolled back from, and the
// names of all for which that holds. Other values of secrets do not count. The
// run is nil if there is none. With whole, it does not pass over a run that only
// added or removed services.
func (l *Ledger) Previous(ctx context.Context, now map[string]resource.Deployed, names []string, whole bool) (*Run, []string, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, nil, err
	}
	shunned := shunList{Ledger: l, hashes: map[string][]string{}}
	for _, name := range names {
		shunned.add(name, now[name].Spec)
	}
	var later *Run
	for id := head.Last; id > max(head.Last-lookBack, 0); id-- {
		run, err := l.Run(ctx, id)
		if err != nil {
			return nil, nil, err
		} else if run == nil || run.End == nil {
			continue
		}
		var others []string
		healthy := false
		for _, name := range names {
			then := run.End.Services[name]
			if later != nil && later.Command == "rollback" && later.End.Services[name].Spec != then.Spec {
				shunned.add(name, then.Spec)
			}
			if has, err := shunned.has(ctx, name, then.LastHealthy); err != nil {
				return nil, nil, err
			} else if !has {
				others, healthy = append(others, name), healthy || then.Healthy
			}
		}
		if healthy {
			return run, others, nil
		} else if whole && later != nil && onlyAddsOrRemoves(run.End.Services, later.End.Services) {
			return nil, nil, resource.Hint(fmt.Errorf("run %d only added or removed services, which a rollback does not undo", later.ID),
				"Revert that in the tree, and apply with --prune. To go further back, name the services or give --to.")
		}
		later = run
	}
	return nil, nil, nil
}

func onlyAddsOrRemoves(before, after map[string]Service) bool {
	kept := 0
	for name, was := range before {
		if now, stays := after[name]; stays && now.Spec != was.Spec {
			return false
		} else if stays {
			kept++
		}
	}
	return kept < max(len(before), len(after))
}

// A shunList holds, for each service, the specs that are not to be gone back to.
type shunList struct {
	*Ledger
	hashes map[string][]string
}

func (s shunList) add(service, hash string) { s.hashes[service] = append(s.hashes[service], hash) }

// has is also true of a spec that the ledger lacks.
func (s shunList) has(ctx context.Context, service, hash string) (bool, error) {
	if hash == "" || slices.Contains(s.hashes[service], hash) {
		return true, nil
	}
	revision, err := s.Revision(ctx, hash)
	if revision == nil {
		return true, err
	}
	for _, shunned := range s.hashes[service] {
		if other, err := s.Revision(ctx, shunned); err != nil {
			return false, err
		} else if other != nil && len(revision.Desired.Differences(&other.Desired)) == 0 {
			s.add(service, hash)
			return true, nil
		}
	}
	return false, nil
}
