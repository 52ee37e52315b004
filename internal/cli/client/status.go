package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"rove/internal/base/health"
	"rove/internal/cli/command"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/console"
)

func statusCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Show a node's address, its peers, and what is wrong; or every node's", Args: command.Takes(0)}
	command.AddExample(cmd, "Wait until this node can run pods", "rove status --wait 2m")
	command.AddExample(cmd, "Keep an eye on every node", "rove status --all --watch")
	command.AddExample(cmd, "Print another node's status for a script", "rove status --node a1 -o json")
	cluster := newTarget(cmd, local)
	all := cmd.Flags().Bool("all", false, "show every node")
	node := nodeFlag(cmd)
	watch := cmd.Flags().Bool("watch", false, "keep showing it as it changes")
	wait := cmd.Flags().Duration("wait", 0, "wait up to this long for the node, or with --all for each, to be able to run a pod")
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *all && *node != "":
			return command.Usage(cmd, errors.New("--all contradicts --node"))
		case *watch && *wait > 0:
			return command.Usage(cmd, errors.New("--watch contradicts --wait"))
		case *all:
			return view[report.Overview]{
				ask: func(ctx context.Context) (report.Overview, error) {
					return report.Survey(ctx, cluster, report.Patience)
				},
				good:  func(o report.Overview) bool { return o.Ready },
				print: printOverview, asJSON: bool(*asJSON),
			}.show(cmd, *watch, *wait)
		}
		return view[report.Status]{
			ask: func(ctx context.Context) (report.Status, error) {
				ctx, cancel := context.WithTimeout(ctx, report.Patience)
				defer cancel()
				return report.GetStatus.Call(ctx, cluster.one(*node), wire.None{})
			},
			good:  func(s report.Status) bool { return s.Ready },
			print: printStatus, asJSON: bool(*asJSON),
		}.show(cmd, *watch, *wait)
	}
	return cmd
}

func nodeFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("node", "", "the `NAME` of the node (default: this one, or else the kubeconfig's server)")
}

func printStatus(out io.Writer, s report.Status) error {
	verdict := "not ready"
	if s.Ready {
		verdict = "ready"
	}
	rows := [][]string{
		{"Node", fmt.Sprintf("%s, %s %s: %s", cmp.Or(s.Node.Name, "(unnamed)"), s.Node.Role, s.Node.ID.Short(), verdict)},
		{"Cluster", cmp.Or(string(s.Cluster), "none yet")},
	}
	if a := s.Address; a.Addr.IsValid() {
		rows = append(rows, []string{"Address", fmt.Sprintf("%s on %s: %s", a.Addr, a.Interface, a.Reason)})
	}
	if s.SecondAddress.IsValid() {
		rows = append(rows, []string{"", s.SecondAddress.String()})
	}
	for _, f := range s.Floating {
		rows = append(rows, []string{"Floating", fmt.Sprintf("%s, held by %s", f.Address, f.Node)})
	}
	tables := [][][]string{nil}
	if len(s.Peers) > 0 {
		tables = append(tables, peerRows(s.Peers))
	}
	if d := s.Datastore; d != nil {
		if rows = append(rows, []string{"Datastore", d.String()}); len(d.Members) > 0 {
			tables = append(tables, memberRows(*d))
		}
	}
	tables[0] = rows
	for i, table := range tables {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if err := command.PrintTable(out, table); err != nil {
			return err
		}
	}
	printFirewalls(out, s.Firewalls)
	for i, c := range s.Conditions {
		if i == 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintln(out, console.Describe(c))
	}
	return nil
}

func peerRows(peers []report.Peer) [][]string {
	rows := [][]string{{"PEER", "ROLE", "ADDRESS", "STATE"}}
	if slices.ContainsFunc(peers, func(p report.Peer) bool { return p.Path != nil }) {
		rows[0] = append(rows[0], "PODS' PATH", "ROUND TRIP")
	}
	for _, p := range peers {
		state := string(p.State)
		if p.Via.IsValid() && p.Via != p.Address {
			state += " through " + p.Via.String()
		}
		row := []string{p.Name, string(p.Role), p.Address.String(), state, "-", "-"}
		if p.Path != nil {
			row[4], row[5] = p.Path.String(), cmp.Or(p.Path.Delay(), "-")
		}
		rows = append(rows, row[:len(rows[0])])
	}
	return rows
}

func memberRows(d report.Datastore) [][]string {
	rows := [][]string{{"MEMBER", "ID", "STATE"}}
	for _, m := range d.Members {
		state := string(m.State)
		if m.Name == d.Leader {
			state += ", leader"
		}
		if !m.Reachable {
			state += ", unreachable"
		}
		rows = append(rows, []string{m.Name, m.ID, state})
	}
	return rows
}

func printFirewalls(out io.Writer, reports []health.FirewallReport) {
	for _, r := range reports {
		fmt.Fprintf(out, "\nFirewall: %s\n", r.Name)
		command.PrintIndented(out, "  ", "rove has added:", r.Added)
		command.PrintIndented(out, "  ", "rove adds no rules, since the setting firewall is manual. For those that it needs, run:", r.Needed)
		command.PrintIndented(out, "  ", "To open the API to kubectl and new nodes on other machines, run:", r.OpenAPI)
		command.PrintIndented(out, "  ", "To open LoadBalancers, NodePorts and host ports to other machines, run:", r.OpenLoadBalancers)
		if r.Note != "" {
			fmt.Fprintf(out, "  %s.\n", r.Note)
		}
	}
}
