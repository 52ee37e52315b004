package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/observe"
	"rove/internal/cli/command"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/console"
	"rove/internal/store/datastore"
)

// statusTimeout is far above what a node takes to answer, unless it is frozen.
const statusTimeout = 20 * time.Second

func statusCommand() *cobra.Command {
	var wait time.Duration
	var asJSON *command.JSONFlag
	cmd := nodeCommand("status", "Show this node's address, its peers, and what is wrong", 0, func(cmd *cobra.Command, node wire.Opener, _ []string) error {
		ask := func() (adminapi.Status, error) {
			ctx, cancel := context.WithTimeout(cmd.Context(), statusTimeout)
			defer cancel()
			return adminapi.GetStatus.Call(ctx, node, wire.None{})
		}
		deadline := time.Now().Add(wait)
		status, err := ask()
		for !status.Ready && time.Now().Before(deadline) && observe.Sleep(cmd.Context(), 200*time.Millisecond) {
			status, err = ask()
		}
		switch {
		case err != nil:
			return err
		case bool(*asJSON):
			err = command.PrintJSON(cmd, status)
		default:
			err = printStatus(cmd.OutOrStdout(), status)
		}
		if err == nil && !status.Ready {
			return command.ErrReported
		}
		return err
	})
	cmd.Flags().DurationVar(&wait, "wait", 0, "wait up to this long for the node to be able to run a pod")
	asJSON = command.OutputFlag(cmd)
	return cmd
}

func printStatus(out io.Writer, s adminapi.Status) error {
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
	tables := [][][]string{nil}
	if len(s.Peers) > 0 {
		tables = append(tables, peerRows(s.Peers))
	}
	if d := s.Datastore; d != nil {
		if rows = append(rows, []string{"Datastore", describeDatastore(*d)}); len(d.Members) > 0 {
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

func peerRows(peers []adminapi.Peer) [][]string {
	rows := [][]string{{"PEER", "ROLE", "ADDRESS", "STATE"}}
	if slices.ContainsFunc(peers, func(p adminapi.Peer) bool { return p.Path != nil }) {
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

func describeDatastore(d datastore.Status) string {
	switch {
	case d.Location != "" && d.Quorum:
		return d.Location
	case d.Location != "":
		return d.Location + ", which does not answer"
	case !d.Quorum:
		return d.Kind + ", with no quorum"
	case len(d.Members) == 1:
		return fmt.Sprintf("%s, led by %s; not highly available: 1 server", d.Kind, d.Leader)
	case d.Tolerates == 0:
		return fmt.Sprintf("%s, led by %s; not highly available: one more failure would lose quorum", d.Kind, d.Leader)
	case d.Tolerates == 1:
		return fmt.Sprintf("%s, led by %s; tolerates 1 failure", d.Kind, d.Leader)
	}
	return fmt.Sprintf("%s, led by %s; tolerates %d failures", d.Kind, d.Leader, d.Tolerates)
}

func memberRows(d datastore.Status) [][]string {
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
