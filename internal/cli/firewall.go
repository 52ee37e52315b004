package cli

import (
	"fmt"
	"io"
	"strings"

	"rove/internal/host/firewall"
)

func printFirewalls(out io.Writer, reports []firewall.Report) {
	for _, r := range reports {
		fmt.Fprintf(out, "\nFirewall: %s\n", r.Name)
		printIndented(out, "  ", "rove has added:", r.Added)
		printIndented(out, "  ", "rove adds no rules, since the setting firewall is manual. For those that it needs, run:", r.Needed)
		printIndented(out, "  ", "To open the API to kubectl and new nodes on other machines, run:", r.OpenAPI)
		printIndented(out, "  ", "To open LoadBalancers, NodePorts and host ports to other machines, run:", r.OpenLoadBalancers)
		if r.Note != "" {
			fmt.Fprintf(out, "  %s.\n", r.Note)
		}
	}
}

// printHowToAdmit says how a new node gets through this server's firewalls.
func printHowToAdmit(out io.Writer, reports []firewall.Report) {
	var commands []string
	for _, r := range reports {
		commands = append(commands, r.OpenAPI...)
	}
	printIndented(out, "", "This host has a firewall. Unless the API's port is open to the new machine, first run here:", commands)
}

// printIndented prints lines under a heading, or nothing if there are none.
func printIndented(out io.Writer, margin, heading string, lines []string) {
	if len(lines) > 0 {
		indent := "\n" + margin + "  "
		fmt.Fprintln(out, margin+heading+indent+strings.Join(lines, indent))
	}
}
