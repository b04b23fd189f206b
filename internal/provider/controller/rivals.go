package controller

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/resource"
)

// The ledger's lock keeps apart only the runs that share a ledger. Two checkouts with a
// folder each have nothing in common but the controller, so there the receipts decide,
// and nobody has to wait for a lock whose holder is dead:
//
//   - Before its first write a run lists them again, and leaves alone what has changed since its plan.
//   - Only one run can delete the receipt that it replaces. The other gets a 404, and stops.
//   - At its end, and at each later survey, a run fails unless the receipts that it has written stand alone.
//   - A run that is killed in such a race leaves receipts of two specs, which count as pending.

// written has, by service, the key of the last receipt that this run has written.
// The mutex of the latest store guards it.
type written map[string]string

func overtaken(service string) error {
	return resource.Hint(fmt.Errorf("another apply has changed %s meanwhile", address(service)),
		"Find out whose it is, and plan again. With one [ledger] for all, two applies take turns.")
}

// inDispute reports whether the last of a service's receipts stands beside one of another
// spec. A run by itself leaves that only for as long as the last is pending.
func inDispute(receipts []receipt) bool {
	if len(receipts) == 0 {
		return false
	}
	last := receipts[len(receipts)-1]
	return !last.pending && slices.ContainsFunc(receipts, func(other receipt) bool { return other.spec != last.spec })
}

// check returns an error for each receipt that this run has written, and that does not count in a store.
func (w written) check(s *store) error {
	var lost []string
	for service, key := range w {
		all := s.receipts[service]
		if len(all) == 0 || all[len(all)-1].key() != key || inDispute(all) {
			lost = append(lost, service)
		}
	}
	slices.Sort(lost)
	var errs *multierror.Error
	for _, service := range lost {
		errs = multierror.Append(errs, overtaken(service))
	}
	return errs.ErrorOrNil()
}

// checkOwn returns an error unless the receipts that this run has written still count.
func (s *store) checkOwn(ctx context.Context) error {
	if s.overtaken == nil { // nothing has been written since the read, which has checked
		return nil
	}
	now, err := readStore(ctx, s.client, nil)
	if err != nil {
		return err
	}
	return s.written.check(now)
}

// checkUntouched returns an error if a service's receipts have changed between the read and the first write.
func (s *store) checkUntouched(ctx context.Context, a resource.Address) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overtaken == nil {
		now, err := readStore(ctx, s.client, nil)
		if err != nil {
			return err
		}
		s.overtaken = map[string]bool{}
		for _, receipts := range []map[string][]receipt{s.receipts, now.receipts} {
			for service := range receipts {
				s.overtaken[service] = !slices.Equal(s.receipts[service], now.receipts[service])
			}
		}
	}
	if a.Kind() == resource.KindService && s.overtaken[a.Name()] {
		return overtaken(a.Name())
	}
	return nil
}
