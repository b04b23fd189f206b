// Orca makes an environment match one git tree of TOML.
package main

import (
	"context"
	"os"

	"yourplatform.com/orca/internal/cli"
)

func main() { os.Exit(cli.New().Run(context.Background(), os.Args[1:])) }
