package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"yourplatform.com/orca/internal/bootstrap"
	"yourplatform.com/orca/internal/git"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/secret"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) secretsCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "secrets",
		Short: "Keep the bootstrap file, and see which secrets resolve",
		Example: `  orca secrets bootstrap --env prod
  orca secrets list --env prod`,
	}
	add := func(cmd *cobra.Command, run func(context.Context, *tree.Tree, *resource.Environment, []string) error) {
		var name string
		a.envFlag(cmd, &name)
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			return a.withEnvToMend(name, func(t *tree.Tree, env *resource.Environment) error { return run(cmd.Context(), t, env, args) })
		}
		group.AddCommand(cmd)
	}
	add(&cobra.Command{
		Use:   "bootstrap --env NAME",
		Short: "Create the bootstrap file, with generated values",
		Long: `Bootstrap creates the age-encrypted file that [secrets] bootstrap names, with a
cluster token and a random value for each secret that is needed before Infisical
runs, except the S3 keys of [backup]. It never overwrites one. If
SOPS_AGE_KEY_FILE names a file that does not exist, it makes a key there, unless
git would commit it.`,
		Example: `  SOPS_AGE_KEY_FILE=~/prod.key orca secrets bootstrap --env prod`,
		Args:    cobra.NoArgs,
	}, a.bootstrapSecrets)
	add(&cobra.Command{
		Use:   "set --env NAME SECRET",
		Short: "Set a value in the bootstrap file, from standard input",
		Long: `Set stores standard input as it is, less the newline at the end of a single
line.`,
		Example: `  orca secrets set --env prod REGISTRY_PASSWORD
  orca secrets set --env prod TLS_KEY <key.pem`,
		Args: cobra.ExactArgs(1),
	}, a.setSecret)
	add(&cobra.Command{
		Use:     "list --env NAME",
		Short:   "Show each secret, who uses it, and whether it resolves",
		Long:    `List shows no value. It fails if a source cannot be read.`,
		Example: `  orca secrets list --env prod`,
		Args:    cobra.NoArgs,
	}, a.listSecrets)
	return group
}

func needBootstrap(env *resource.Environment) error {
	if env.Secrets.Bootstrap != "" {
		return nil
	}
	return resource.Hint(fmt.Errorf("%s has no bootstrap file", env.Name),
		fmt.Sprintf(`Set bootstrap = "overlays/%s/bootstrap.env.age" under [secrets]. Other secrets are set in %s.`, env.Name, env.Secrets))
}

func (a *App) bootstrapSecrets(ctx context.Context, t *tree.Tree, env *resource.Environment, _ []string) error {
	if err := needBootstrap(env); err != nil {
		return err
	} else if t.Has(env.Secrets.Bootstrap) {
		problem := fmt.Errorf("%s exists, and stays as it is", env.Secrets.Bootstrap)
		return resource.Hint(problem, "New keys could not read what Infisical has stored. `orca secrets set` changes one value.")
	}
	if err := a.makeAgeKey(ctx, t); err != nil {
		return err
	}
	values := secret.Values{bootstrap.TokenSecret: secret.Generate(bootstrap.TokenSecret)}
	issued := bootstrap.Issued(env)
	for name := range bootstrap.Secrets(env) {
		if !slices.Contains(issued, name) {
			values[name] = secret.Generate(name)
		}
	}
	if err := a.writeBootstrap(t, env, values, nil); err != nil {
		return err
	}
	a.out.Printf("Wrote %s, with:\n  %s\n", env.Secrets.Bootstrap, strings.Join(slices.Sorted(maps.Keys(values)), "\n  "))
	a.log.Printf("Commit it, and the .names file beside it. Keep the age key safe: without it they are lost.\n")
	if len(issued) > 0 {
		a.log.Printf("The keys of the backups' bucket come from its provider. Add them:\n")
	}
	for _, name := range issued {
		a.log.Printf("  orca secrets set --env %s %s\n", env.Name, name)
	}
	return nil
}

func (a *App) makeAgeKey(ctx context.Context, t *tree.Tree) error {
	file, err := filepath.Abs(a.ageKeyFile())
	if err != nil {
		return err
	}
	_, err = os.Lstat(file)
	if a.Getenv("SOPS_AGE_KEY_FILE") == "" || a.Getenv("ORCA_AGE_KEY") != "" || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if git.WouldAdd(ctx, t.Dir, file) {
		problem := fmt.Errorf("a new age key in %s would be committed with the tree, so none was made", file)
		return resource.Hint(problem, "Set SOPS_AGE_KEY_FILE to a path outside the repository, or to one that git ignores.")
	}
	key, err := secret.NewKey()
	if err != nil {
		return err
	}
	dirErr := os.MkdirAll(filepath.Dir(file), 0o700)
	writeErr := os.WriteFile(file, []byte(key.Reveal()), 0o600)
	if err := errors.Join(dirErr, writeErr); err != nil {
		return err
	}
	a.log.Printf("Made a new age key in %s.\n", file)
	if strings.HasPrefix(file, t.Dir+string(filepath.Separator)) {
		a.log.Warning("that is inside the tree\nKeep it out of git, and of every copy of the tree.")
	}
	return nil
}

// writeBootstrap writes the file for no fewer readers than the old one had, and for no key that only happens to be at hand.
func (a *App) writeBootstrap(t *tree.Tree, env *resource.Environment, values secret.Values, old []byte) error {
	keyring, err := a.keyring()
	if err != nil {
		return err
	}
	keyring, readers := keyring.MeantFor(old, env.Secrets.Recipients), secret.Readers(old)
	if own := keyring.PublicKeys(); old == nil && len(own) > 1 && !slices.Contains(env.Secrets.Recipients, own[0]) {
		a.log.Warning("each of your age keys can read the new file: " + strings.Join(own, ", ") +
			"\nTo choose, delete it, list the right ones in recipients under [secrets], and run this again.")
	}
	encrypted, err := keyring.Seal(values, env.Secrets.Recipients)
	if err != nil {
		return err
	} else if secret.Readers(encrypted) < readers {
		return resource.Hint(fmt.Errorf("%s can be read with %d keys, and would then lock some out", env.Secrets.Bootstrap, readers),
			"List their public keys in recipients, under [secrets]. To remove a reader, encrypt the file anew with the age command.")
	}
	if err := t.WriteFile(env.Secrets.Bootstrap, encrypted); err != nil {
		return err
	}
	return t.WriteFile(env.Secrets.Bootstrap+".names", []byte(strings.Join(slices.Sorted(maps.Keys(values)), "\n")+"\n"))
}

func (a *App) setSecret(ctx context.Context, t *tree.Tree, env *resource.Environment, args []string) error {
	name := args[0]
	if err := resource.CheckSecretName(name); err != nil {
		return resource.Hint(fmt.Errorf("the argument is not the name of a secret: %w", err), "The value goes on standard input.")
	} else if err := needBootstrap(env); err != nil {
		return err
	}
	values, err := a.openBootstrap(t, env)
	if err != nil {
		return err
	}
	values[name], err = a.readSecret(ctx, name)
	if err != nil {
		return err
	}
	old, _ := t.ReadFile(env.Secrets.Bootstrap)
	if err := a.writeBootstrap(t, env, values, old); err != nil {
		return err
	}
	a.out.Printf("Set %s in %s.\n", name, env.Secrets.Bootstrap)
	if bootstrap.SecretUses(env)[name] == nil && name != bootstrap.TokenSecret {
		a.log.Warning("nothing in " + env.Name + " refers to it")
	}
	return nil
}

func (a *App) readSecret(ctx context.Context, name string) (value secret.Value, err error) {
	const limit = 1 << 20
	var data []byte
	if a.interactive() {
		fd := int(a.Stdin.(*os.File).Fd())
		if state, err := term.GetState(fd); err == nil {
			defer term.Restore(fd, state) //nolint:errcheck // it turns the echo on again after Ctrl-C
		}
		a.log.Printf("Value of %s: ", name)
		data, err = interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
		a.log.Printf("\n")
	} else {
		data, err = interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(a.Stdin, limit+1)) })
	}
	text := string(data)
	if line, rest, _ := strings.Cut(text, "\n"); rest == "" {
		text = strings.TrimSuffix(line, "\r")
	}
	if err == nil && (text == "" || len(data) > limit) {
		err = errors.New("the value on standard input is empty, or larger than 1 MiB")
	}
	return secret.New(text), err
}

func (a *App) listSecrets(ctx context.Context, t *tree.Tree, env *resource.Environment, _ []string) error {
	s, uses := a.newSession(t, env, resource.Options{}), bootstrap.SecretUses(env)
	names := slices.Sorted(maps.Keys(uses))
	err := s.vault.Fetch(ctx, names)
	stored := s.vault.BeyondBootstrap(names)
	rows := [][]string{{"SECRET", "RESOLVES", "USED BY"}}
	for _, name := range names {
		state := "yes"
		switch _, ok := s.vault.Lookup(name); {
		case !slices.Contains(stored, name):
			state = "yes, bootstrap"
		case !ok && err != nil:
			state = "unknown"
		case !ok:
			state = "missing"
		}
		rows = append(rows, []string{name, state, report.Addresses(uses[name])})
	}
	a.out.Table(rows)
	return err
}
