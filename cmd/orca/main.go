// Orca makes an environment match one git tree of TOML.
package main

import (
	"context"
	"os"
	"runtime/debug"

	"yourplatform.com/orca/internal/cli"
)

func main() {
	// Most of what a run allocates is the tree, which lives to the end, so
	// frequent collections cost time and free little.
	debug.SetGCPercent(400)
	os.Exit(cli.New().Run(context.Background(), os.Args[1:]))
}
