package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/ledger"
	"yourplatform.com/orca/internal/report"
	"yourplatform.com/orca/internal/resource"
	"yourplatform.com/orca/internal/store"
	"yourplatform.com/orca/internal/tree"
)

func (a *App) historyCommand() *cobra.Command {
	var name string
	var limit uint16
	var selection resource.Options
	cmd := &cobra.Command{
		Use:   "history --env NAME [ID]",
		Short: "Show who applied what, when, and how it ended",
		Long: `History lists the runs in the ledger, newest first, with the services that each
changed, or shows one of them in full.`,
		Example: `  orca history --env prod
  orca history --env prod --only service/portal
  orca history --env prod 42`,
		Args: cobra.MaximumNArgs(1),
	}
	a.envFlag(cmd, &name)
	format := formatFlag(cmd, "text", "json")
	cmd.Flags().Uint16Var(&limit, "limit", 20, "list the last `N` runs, or with 0 all")
	cmd.Flags().StringSliceVar(&selection.Only, "only", nil, "only runs that changed this kind, `ADDRESS` or glob")
	_ = cmd.RegisterFlagCompletionFunc("only", a.completeAddresses)
	selected := func(run *ledger.Run) bool {
		covered := func(c resource.Change) bool { return selection.Covers(c.Address) }
		return len(selection.Only) == 0 || run.Damaged != "" || slices.ContainsFunc(run.Tried(), covered)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 1 && len(selection.Only) > 0 {
			return resource.Hint(errors.New("--only is for the list of runs"), "Leave out either that or the ID.")
		} else if err := checkPatterns(a.kinds(), selection.Only); err != nil {
			return err
		}
		return a.withLedgerOf(name, func(t *tree.Tree, env *resource.Environment) error {
			l := a.openLedger(t.Dir, env)
			if len(args) == 1 {
				run, err := findRun(cmd.Context(), l, env, args[0])
				if err != nil {
					return err
				} else if format.value == "json" {
					return report.JSON(a.out, run)
				}
				a.out.Run(run)
				return nil
			}
			runs, err := l.History(cmd.Context(), int(cmp.Or(limit, math.MaxUint16)), selected)
			for _, run := range runs {
				if run.Damaged != "" {
					a.log.Warning(run.Damaged)
				}
			}
			switch {
			case err != nil:
				return err
			case format.value == "json":
				return report.JSON(a.out, struct {
					store.Format
					Runs []*ledger.Run `json:"runs"`
				}{store.Format{FormatVersion: 1}, runs})
			case len(runs) == 0 && len(selection.Only) > 0:
				a.out.Printf("No run in the ledger %s has changed %s.\n", l, strings.Join(selection.Only, " or "))
			case len(runs) == 0:
				a.out.Printf("The ledger %s has no run of %s.\n", l, env.Cluster)
			default:
				a.out.History(runs)
			}
			return nil
		})
	}
	return cmd
}

func findRun(ctx context.Context, l *ledger.Ledger, env *resource.Environment, id string) (*ledger.Run, error) {
	n, _ := strconv.Atoi(id)
	run, err := l.Run(ctx, n)
	if run == nil && err == nil {
		err = resource.Hint(fmt.Errorf("%s has no run %q", env.Name, id), "`orca history --env "+env.Name+"` lists them.")
	}
	return run, err
}

func (a *App) unlockCommand() *cobra.Command {
	var name string
	var yes bool
	cmd := &cobra.Command{
		Use:   "unlock --env NAME",
		Short: "Take the lock from its holder",
		Long: `Unlock frees the environment's lock, and the apply that holds it stops within
seconds. It is the last resort: the lock of a dead holder frees itself.
Without a terminal it acts at once, even without --yes.`,
		Example: `  orca unlock --env prod`,
		Args:    cobra.NoArgs,
	}
	a.envFlag(cmd, &name)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return a.withLedgerOf(name, func(t *tree.Tree, env *resource.Environment) error {
			holder, freed, err := a.openLedger(t.Dir, env).Unlock(cmd.Context(), func(held *ledger.HeldError) error {
				a.log.Printf("%s.\n", held)
				return a.confirmOnTerminal(cmd.Context(), yes, "Stop that run?")
			})
			switch {
			case err != nil:
			case !freed:
				a.out.Printf("%s is not locked.\n", env.Cluster)
			case holder == nil:
				a.out.Printf("The lock of %s was damaged, and has been reset.\n", env.Cluster)
			default:
				a.out.Printf("Unlocked %s. The run of %s stops within 5 seconds.\n", env.Cluster, holder.Who)
			}
			return err
		})
	}
	return cmd
}
