package cli

import (
	"io"

	"rove/internal/cli/command"
	"rove/internal/host/firewall"
)

// printHowToAdmit says how a new node gets through this server's firewalls.
func printHowToAdmit(out io.Writer, reports []firewall.Report) {
	var commands []string
	for _, r := range reports {
		commands = append(commands, r.OpenAPI...)
	}
	command.PrintIndented(out, "", "This host has a firewall. Unless the API's port is open to the new machine, first run here:", commands)
}
