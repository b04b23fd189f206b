// Orca-sandbox runs a command against simulators of OpenStack, PowerDNS,
// Infisical and the Orca controller, on loopback. Nothing in it is real: no
// server boots and no container starts.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"yourplatform.com/orca/internal/sandbox/hosts"
)

func main() {
	root := runCommand()
	root.AddCommand(setSecretCommand(), failCommand(), mendCommand(), &cobra.Command{
		Use: "checksum", Short: "Print the sha256 of the controller that a simulated host downloads",
		Run: func(*cobra.Command, []string) { fmt.Println(hosts.Checksum()) },
	})
	root.CompletionOptions = cobra.CompletionOptions{DisableDefaultCmd: true}
	err := root.Execute()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(max(exit.ExitCode(), 1))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
