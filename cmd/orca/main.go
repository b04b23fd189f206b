// Orca makes an environment match one git tree of TOML.
package main

import (
	"os"

	"yourplatform.com/orca/internal/cli"
)

func main() { os.Exit(cli.Main()) }
