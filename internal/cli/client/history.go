package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/cli/command"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

func historyCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "history", Short: "Tell what has happened in the cluster: moves, outages, restarts and more", Args: command.Takes(0)}
	command.AddExample(cmd, "See what happened overnight", "rove history --since 12h")
	command.AddExample(cmd, "See every move and outage of one node", "rove history --since 0 --node a1 --kind move,outage")
	cluster := newTarget(cmd, local)
	since := cmd.Flags().Duration("since", 24*time.Hour, "how far back to go; 0 for all that is kept")
	node := cmd.Flags().String("node", "", "only what happened to the node with this `NAME`, or was seen by it")
	var known []string
	for _, kind := range report.EventKinds {
		known = append(known, string(kind))
	}
	kinds := cmd.Flags().StringSlice("kind", nil, "only events of these `KINDS`: "+strings.Join(known, ", "))
	alone := cmd.Flags().Bool("local", false, "ask only this node, as on an agent")
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if *since < 0 {
			return command.Usage(cmd, errors.New("--since cannot be negative"))
		}
		for _, kind := range *kinds {
			if !slices.Contains(known, kind) {
				return command.Usage(cmd, fmt.Errorf("there is no kind %q; they are: %s", kind, strings.Join(known, ", ")))
			}
		}
		var history report.History
		if *alone {
			history, err = ownHistory(cmd.Context(), cluster.one(""), *since)
		} else {
			history, err = wholeHistory(cmd.Context(), cluster, *since)
		}
		if err != nil {
			return err
		}
		history.Events = slices.DeleteFunc(history.Events, func(e report.Event) bool {
			otherNode := *node != "" && e.Subject != *node && !slices.Contains(e.SeenBy, *node)
			return otherNode || len(*kinds) > 0 && !slices.Contains(*kinds, string(e.Kind))
		})
		if *asJSON {
			return command.PrintJSON(cmd, history)
		}
		defer warnOfSilences(cmd, history.Unanswered)
		return printEvents(command.Plain(cmd.OutOrStdout()), history.Events)
	}
	return cmd
}

func wholeHistory(ctx context.Context, server wire.Opener, since time.Duration) (report.History, error) {
	nodes, err := report.Members(ctx, server)
	if err != nil {
		return report.History{}, err
	}
	byNode, silences := report.Gather(ctx, server, nodes, since)
	return report.History{Events: report.Merge(byNode), Unanswered: silences}, nil
}

func ownHistory(ctx context.Context, node wire.Opener, since time.Duration) (report.History, error) {
	ctx, cancel := context.WithTimeout(ctx, report.Patience)
	defer cancel()
	own, err := report.GetEvents.Call(ctx, node, since)
	return report.History{Events: report.Merge(map[string][]report.Event{own.Node: own.Events}), Unanswered: []remote.Silence{}}, err
}

func printEvents(out io.Writer, events []report.Event) error {
	if len(events) == 0 {
		_, err := fmt.Fprintln(out, "Nothing was noted in that time.")
		return err
	}
	rows := [][]string{{"TIME", "SEEN BY", "KIND", "  EVENT"}}
	for _, e := range events {
		mark := "  "
		if e.Trouble {
			mark = "! "
		}
		seenBy := strings.Join(e.SeenBy, ",")
		if len(e.SeenBy) > 3 {
			seenBy = count(len(e.SeenBy), "node")
		}
		rows = append(rows, []string{e.Time.Local().Format(time.Stamp), seenBy, string(e.Kind), mark + strings.Join(strings.Fields(e.Message), " ")})
	}
	return command.PrintTable(out, rows)
}
