package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
)

var errNeverHealthy = errors.New("it has not been healthy with another spec")

var keyReference = regexp.MustCompile(`\$\{secrets\.([^}]*)\}`)

// rollBack sends the spec with which a service that has just failed was last
// healthy. That refers to the secret values of its day, which are still stored,
// since values are deleted only after an apply that succeeds.
func (p *Provider) rollBack(ctx context.Context, failed match, progress func(string)) (err error) {
	hash := failed.receipt.spec
	if failed.receipt.pending {
		hash, err = p.cfg.Revisions.LastHealthy(ctx, failed.Name)
		if err != nil {
			return err
		}
	}
	if hash == "" || hash == failed.want.spec {
		return errNeverHealthy
	}
	revision, err := p.cfg.Revisions.Revision(ctx, hash)
	if err != nil || revision == nil {
		return cmp.Or(err, errors.New("the ledger lacks its last healthy spec"))
	}
	for _, value := range revision.Sent.Env {
		for _, ref := range keyReference.FindAllStringSubmatch(string(value), -1) {
			if !p.store.has(ref[1]) {
				return fmt.Errorf("the value that secret %s had then is gone", secretOf(ref[1]))
			}
		}
	}
	now, err := p.client.roster(ctx)
	if err != nil {
		return err
	}
	progress("rolling back")
	back := match{Service: &revision.Desired, spec: revision.Sent, want: hashesOf(&revision.Sent), doubt: "it has failed", undoes: true}
	back.status, back.paused = now.services[failed.Name], now.paused(failed.Name)
	back.keeperIsDue = failed.keeperIsDue || p.keeperIsDue(&back.spec)
	back.Protect = back.Protect || failed.receipt.protect
	back.receipt, back.ours = p.store.receipt(failed.Name)
	return p.deploy(ctx, back, progress)
}
