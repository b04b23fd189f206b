package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/render"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/tree"
)

// Completion reads only the tree, and says nothing of its problems.

func (a *App) completeEnvs(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	_ = a.withTree(func(t *tree.Tree) error {
		names = t.Envs
		return nil
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}

func addresses(env *resource.Environment) (texts []string) {
	for _, address := range env.Addresses() {
		texts = append(texts, string(address))
	}
	return texts
}

func (a *App) completeAddresses(cmd *cobra.Command, _ []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
	_ = a.withTree(func(t *tree.Tree) error {
		env, _ := render.Environment(t, cmp.Or(cmd.Flag("env"), cmd.Flag("to")).Value.String())
		matches = slices.DeleteFunc(addresses(env), func(address string) bool { return !strings.HasPrefix(address, typed) })
		return nil
	})
	return matches, cobra.ShellCompDirectiveNoFileComp
}

// completeNames completes the names of some kinds of resource.
func (a *App) completeNames(kinds ...resource.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		for _, kind := range kinds {
			matches, _ := a.completeAddresses(cmd, args, string(kind.Address(typed)))
			for _, match := range matches {
				names = append(names, resource.Address(match).Name())
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
