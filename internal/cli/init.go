package cli

import (
	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/starter"
)

func (a *App) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Start a new tree",
		Long: `Init writes a small tree: one VM, a web server and its database, for a laptop
(dev) and for OpenStack (prod). It overwrites nothing.`,
		Example: `  orca init platform
  orca init .`,
		Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			files, err := starter.Write(a.path(args[0]))
			if err != nil {
				return err
			}
			for _, name := range files {
				a.out.Printf("%s\n", name)
			}
			a.log.Printf("\nNext, in %s: `orca validate`, then `orca plan --env prod`.\n", args[0])
			return nil
		},
	}
}
