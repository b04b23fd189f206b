// Package vault is an environment's secrets: those of the bootstrap file, and behind
// them those of the store, which is Infisical or a dotenv file.
//
// It owns no resource. It is a system all the same, because it may live on one of
// the environment's services, and what needs a secret then waits for it.
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"yourplatform.com/orca/internal/fill"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
)

// Sources are where the values come from.
type Sources interface {
	// Bootstrap returns the values of the bootstrap file.
	Bootstrap() (secret.Values, error)
	// Store returns all values of the store.
	Store(ctx context.Context) (secret.Values, error)
}

// A Vault is safe for concurrent use.
type Vault struct {
	name      string
	run       *resource.Run
	sources   Sources
	bootstrap func() (secret.Values, error)

	mu     sync.Mutex
	stored secret.Values // nil until fetched
	err    error         // of the last attempt
}

// New returns the vault of a run, under the name of its system. It reads nothing.
func New(name string, sources Sources, run *resource.Run) *Vault {
	return &Vault{name: name, run: run, sources: sources, bootstrap: sync.OnceValues(func() (secret.Values, error) {
		if run.Env.Secrets.Bootstrap == "" {
			return nil, nil
		}
		return sources.Bootstrap()
	})}
}

// Bootstrap returns the values of the bootstrap file, if there is one.
func (v *Vault) Bootstrap() (secret.Values, error) { return v.bootstrap() }

// Lookup returns a value that has been fetched.
func (v *Vault) Lookup(name string) (secret.Value, bool) {
	bootstrap, _ := v.bootstrap()
	if value, ok := bootstrap[name]; ok {
		return value, true
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	value, ok := v.stored[name]
	return value, ok
}

// Names returns those of all values that have been fetched.
func (v *Vault) Names() []string {
	bootstrap, _ := v.bootstrap()
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.AppendSeq(slices.Collect(maps.Keys(bootstrap)), maps.Keys(v.stored))
}

// BeyondBootstrap returns those of the names that only the store can have.
func (v *Vault) BeyondBootstrap(names []string) []string {
	bootstrap, _ := v.bootstrap()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, has := bootstrap[name]
		return has
	})
}

// Fetch makes the named values known, as far as they exist. It asks the store only
// if one of them calls for that, and only once in a survey.
func (v *Vault) Fetch(ctx context.Context, names []string) error {
	if _, err := v.bootstrap(); err != nil || len(v.BeyondBootstrap(names)) == 0 {
		return err
	}
	return v.fetchStore(ctx)
}

func (v *Vault) fetchStore(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stored == nil && v.err == nil {
		v.stored, v.err = v.sources.Store(ctx)
	}
	return v.err
}

// forgetFailure lets the next fetch ask again, unless the login was refused: three
// such lock the identity.
func (v *Vault) forgetFailure() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !errors.Is(v.err, secret.ErrRefused) {
		v.err = nil
	}
}

// Resolve returns a setting with its secrets filled in.
func (v *Vault) Resolve(ctx context.Context, text resource.Text) (secret.Value, error) {
	if err := v.Fetch(ctx, resource.SecretNames(text)); err != nil {
		return secret.Value{}, err
	}
	value, unknown := fill.Text(text, v, fill.AsIs)
	if source := v.run.Env.Secrets; len(unknown) > 0 {
		return secret.Value{}, fmt.Errorf("secret %s is not in %s", unknown[0], cmp.Or(source.Bootstrap, source.String()))
	}
	return value, nil
}
