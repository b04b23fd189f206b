package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/hashicorp/go-multierror"

	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/tree"
)

// A vault is the secrets of a session: those of the bootstrap file, and behind
// them those of the store, which is Infisical or a dotenv file. All that it has
// fetched is hidden from then on, wanted or not, since a server may say any of it.
type vault struct {
	session   *session
	bootstrap func() (secret.Values, error)

	mu     sync.Mutex
	stored secret.Values // nil until fetched
	err    error         // of the last attempt
}

func newVault(s *session) *vault {
	return &vault{session: s, bootstrap: sync.OnceValues(func() (secret.Values, error) {
		if s.run.Env.Secrets.Bootstrap == "" {
			return nil, nil
		}
		return s.app.openBootstrap(s.tree, s.run.Env)
	})}
}

// lookup returns a value that has been fetched.
func (v *vault) lookup(name string) (secret.Value, bool) {
	bootstrap, _ := v.bootstrap()
	if value, ok := bootstrap[name]; ok {
		return value, true
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	value, ok := v.stored[name]
	return value, ok
}

// beyondBootstrap returns those of the names that only the store can have.
func (v *vault) beyondBootstrap(names []string) []string {
	bootstrap, _ := v.bootstrap()
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := bootstrap[name]; return ok })
}

// fetch returns all known values. It asks the store only if one of the names
// calls for that, and only once.
func (v *vault) fetch(ctx context.Context, names []string) (secret.Values, error) {
	bootstrap, err := v.bootstrap()
	v.mu.Lock()
	defer v.mu.Unlock()
	if err == nil && len(v.beyondBootstrap(names)) > 0 {
		if v.stored == nil && v.err == nil {
			v.stored, v.err = v.readStore(ctx)
			v.session.app.hide(v.stored)
		}
		err = v.err
	}
	all := secret.Values{}
	maps.Copy(all, v.stored)
	maps.Copy(all, bootstrap)
	// As a multierror it is not taken for a failure of the provider that asked.
	return all, multierror.Append(nil, err).ErrorOrNil()
}

// retry lets the next fetch ask again, unless the login was refused: three such
// lock the identity.
func (v *vault) retry() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !errors.Is(v.err, secret.ErrRefused) {
		v.err = nil
	}
}

// fill resolves a setting that may refer to secrets.
func (v *vault) fill(ctx context.Context, text resource.Text) (value secret.Value, err error) {
	values, err := v.fetch(ctx, resource.SecretNames(text))
	return secret.New(string(text.Fill(func(h resource.Hole) string {
		value, ok := values[h.Secret]
		if !ok && err == nil {
			err = fmt.Errorf("secret %s is not in %s", h.Secret, cmp.Or(v.session.run.Env.Secrets.Bootstrap, v.session.run.Env.Secrets.String()))
		}
		return value.Reveal()
	}))), err
}

func (a *App) hide(values secret.Values) { a.redactor.Add(slices.Collect(maps.Values(values))...) }

func (v *vault) readStore(ctx context.Context) (secret.Values, error) {
	s := v.session
	a, source := s.app, s.run.Env.Secrets
	if source.File != "" {
		data, err := s.tree.ReadFile(source.File)
		if err != nil {
			return nil, resource.Hint(fmt.Errorf("the secrets file %s %w", source.File, err), tree.FileHint)
		}
		return secret.ParseDotenv(source.File, data)
	}
	client := secret.Infisical{
		HTTP:         s.http,
		Token:        a.credential("INFISICAL_TOKEN"),
		ClientID:     a.Getenv("INFISICAL_UNIVERSAL_AUTH_CLIENT_ID"),
		ClientSecret: a.credential("INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET"),
	}
	variable := "INFISICAL_API_URL"
	if a.Getenv(variable) == "" && a.Getenv("INFISICAL_DOMAIN") != "" {
		variable = "INFISICAL_DOMAIN"
	}
	var err error
	client.URL, err = checkURL(variable, a.Getenv(variable), "Infisical")
	errs := multierror.Append(nil, err)
	if client.Token.Reveal() == "" && (client.ClientID == "" || client.ClientSecret.Reveal() == "") {
		errs = multierror.Append(errs, resource.Hint(errors.New("there are no credentials for Infisical"),
			"Set INFISICAL_TOKEN, or INFISICAL_UNIVERSAL_AUTH_CLIENT_ID and INFISICAL_UNIVERSAL_AUTH_CLIENT_SECRET."))
	}
	project := cmp.Or(source.Project, a.Getenv("INFISICAL_PROJECT_ID"))
	if project == "" {
		errs = multierror.Append(errs, unset("INFISICAL_PROJECT_ID", "Set it, or project under [secrets] in "+tree.OverlayFile(s.run.Env.Name)+"."))
	}
	if errs.ErrorOrNil() != nil {
		return nil, errs
	}
	values, err := client.List(ctx, project, source.Environment, source.Path)
	if err == nil && len(values) == 0 && source.Service != "" {
		return nil, fmt.Errorf("%s is empty", source)
	}
	return values, err
}

// keyring returns the operator's age key.
func (a *App) keyring() (*secret.Keyring, error) {
	key, from := a.credential("ORCA_AGE_KEY"), "ORCA_AGE_KEY"
	if key.Reveal() == "" {
		if from = a.Getenv("SOPS_AGE_KEY_FILE"); from == "" {
			return nil, resource.Hint(errors.New("there is no age key"), "Set ORCA_AGE_KEY to the key, or SOPS_AGE_KEY_FILE to its file.")
		}
		data, err := os.ReadFile(a.path(from))
		if err != nil {
			return nil, fmt.Errorf("SOPS_AGE_KEY_FILE: %w", err)
		}
		key = secret.New(string(data))
	}
	keyring, err := secret.ParseKeyring(key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	return keyring, nil
}

func (a *App) openBootstrap(t *tree.Tree, env *resource.Environment) (secret.Values, error) {
	file := env.Secrets.Bootstrap
	data, err := t.ReadFile(file)
	if err != nil {
		hint := "For a new environment, `orca secrets bootstrap --env " + env.Name + "` makes one."
		if a.release != nil {
			hint = "A release holds no secret. Copy the file from the tree to that path under the working directory."
		}
		return nil, resource.Hint(fmt.Errorf("the bootstrap file %s %w", file, err), hint)
	}
	keyring, err := a.keyring()
	if err != nil {
		return nil, err
	}
	values, err := keyring.Open(file, data)
	a.hide(values)
	return values, err
}

// decryptNames lets validation see into a bootstrap file, if the key is at hand.
func (a *App) decryptNames(data []byte) ([]string, bool) {
	keyring, err := a.keyring()
	if err != nil {
		return nil, false
	}
	values, err := keyring.Open("", data)
	return slices.Collect(maps.Keys(values)), err == nil
}
