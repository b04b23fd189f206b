package cli

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/diag"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// runFlags are the flags that plan and apply share.
type runFlags struct {
	kinds             []resource.Kind
	env               string
	format            *choice
	options           resource.Options
	allowDestroy      []string
	replace, keepData []string
	release, signers  string
}

func (a *App) runFlags(cmd *cobra.Command) *runFlags {
	f := &runFlags{kinds: a.kinds(), format: formatFlag(cmd, "text", "json", "markdown")}
	a.envFlag(cmd, &f.env)
	flags := cmd.Flags()
	flags.StringSliceVar(&f.options.Only, "only", nil, "only this kind, `ADDRESS` or glob")
	flags.StringSliceVar(&f.options.Exclude, "exclude", nil, "not this kind, `ADDRESS` or glob")
	flags.BoolVar(&f.options.Prune, "prune", false, "remove what the tree no longer has")
	flags.StringSliceVar(&f.allowDestroy, "allow-destroy", nil, "accept the loss of the data at `ADDRESS`")
	flags.StringSliceVar(&f.replace, "replace", nil, "rebuild the server `vm/NAME`")
	flags.StringSliceVar(&f.options.Rotated, "rotated", nil, "the service already has the new value of the secret `NAME`")
	for _, name := range []string{"only", "exclude", "allow-destroy", "replace"} {
		_ = cmd.RegisterFlagCompletionFunc(name, a.completeAddresses)
	}
	_ = cmd.RegisterFlagCompletionFunc("rotated", a.completeNames(resource.KindSecret))
	return f
}

// applyFlags adds those of plan and apply alone.
func (f *runFlags) applyFlags(cmd *cobra.Command) {
	cmd.Flags().StringSliceVar(&f.keepData, "keep-data", nil, "take the data of `service/NAME` along, where it would stay behind")
	cmd.Flags().BoolVar(&f.options.Restore, "restore", false, "give each service that would start empty its newest snapshot")
	cmd.Flags().StringVar(&f.release, "release", "", "take the environment from `REGISTRY@CONSTRAINT`, not from the tree")
	signersFlag(cmd, &f.signers)
}

// withDesired runs run on the environment of the tree, or of the release.
func (a *App) withDesired(ctx context.Context, f *runFlags, run func(*tree.Tree, *resource.Environment) error) error {
	if f.release != "" {
		return a.withRelease(ctx, f, run)
	} else if f.signers != "" {
		return errors.New("--signers is for --release")
	}
	return a.withEnv(f.env, run)
}

// parse checks the flags, as far as that goes without the live systems.
func (f *runFlags) parse() (resource.Options, error) {
	options := f.options
	if err := checkPatterns(f.kinds, slices.Concat(options.Only, options.Exclude, f.allowDestroy, f.replace)); err != nil {
		return options, err
	}
	for _, address := range f.allowDestroy {
		options.AllowDestroy = append(options.AllowDestroy, resource.Address(address))
	}
	for _, address := range f.keepData {
		if resource.Address(address).Kind() != resource.KindService {
			return options, resource.Hint(fmt.Errorf("%s has no data to keep", address), "--keep-data takes service/NAME.")
		}
		options.KeepData = append(options.KeepData, resource.Address(address))
	}
	for _, address := range f.replace {
		if resource.Address(address).Kind() != resource.KindVM {
			return options, resource.Hint(fmt.Errorf("%s cannot be replaced on request", address), "--replace takes vm/NAME.")
		}
		options.Replace = append(options.Replace, resource.Address(address))
	}
	return options, nil
}

// checkPatterns refuses what could match no address of these kinds.
func checkPatterns(known []resource.Kind, patterns []string) error {
	var kinds []string
	for _, k := range known {
		kinds = append(kinds, string(k))
	}
	for _, pattern := range patterns {
		kind, _, _ := strings.Cut(pattern, "/")
		_, err := path.Match(pattern, "")
		if err != nil || !slices.ContainsFunc(kinds, func(k string) bool { return resource.Address(k).Matches(kind) }) {
			return resource.Hint(fmt.Errorf("%q is not a kind, an address or a glob", pattern),
				"An address starts with its kind, as in service/portal. "+diag.Suggest(kind, kinds))
		}
	}
	return nil
}
