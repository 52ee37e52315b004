package client

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/cli/command"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// bucketLimit allows for a bucket with many snapshots.
const bucketLimit = 2 * time.Minute

func snapshotsCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List every server's snapshots, and which token each needs", Args: command.Takes(0)}
	command.AddExample(cmd, "List every server's snapshots", "rove snapshot list")
	cluster := Target(cmd, local)
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return ListSnapshots(cmd, cluster, bool(*asJSON)) }
	return command.Group("snapshot", "See the cluster's snapshots", cmd)
}

// ListSnapshots prints every server's. It fails if the server that is asked cannot list its own.
func ListSnapshots(cmd *cobra.Command, server wire.Opener, asJSON bool) error {
	nodes, err := report.Members(cmd.Context(), server)
	if err != nil {
		return err
	}
	answers := remote.AskEach(cmd.Context(), server, remote.Servers(nodes), bucketLimit, report.GetSnapshots, wire.None{})
	for _, a := range answers {
		if a.Node.Self && a.Err != nil {
			return a.Err
		}
	}
	warnOfSilences(cmd, remote.Silences(answers))
	return PrintSnapshots(cmd, mergeSnapshots(answers), asJSON)
}

// mergeSnapshots puts them in order of age. One in a bucket that several servers use is listed once.
func mergeSnapshots(answers []remote.Answer[[]report.Snapshot]) []report.Snapshot {
	all := []report.Snapshot{}
	inBucket := map[string]bool{}
	for _, a := range answers {
		for _, s := range a.Response {
			if inBucket[s.Location] {
				continue
			}
			if strings.HasPrefix(s.Location, "s3://") {
				inBucket[s.Location] = true
			} else {
				s.Server = a.Node.Name
			}
			all = append(all, s)
		}
	}
	slices.SortStableFunc(all, func(a, b report.Snapshot) int { return a.Created.Compare(b.Created) })
	return all
}

// PrintSnapshots prints a list of them.
func PrintSnapshots(cmd *cobra.Command, found []report.Snapshot, asJSON bool) error {
	if asJSON {
		return command.PrintJSON(cmd, found)
	}
	rows := [][]string{{"NAME", "CREATED", "BYTES", "TOKEN", "LOCATION"}}
	if slices.ContainsFunc(found, func(s report.Snapshot) bool { return s.Server != "" }) {
		rows[0] = append(rows[0], "SERVER")
	}
	for _, s := range found {
		row := []string{s.Name, s.Created.Local().Format(time.RFC3339), fmt.Sprint(s.Size), neededToken(s), s.Location, cmp.Or(s.Server, "-")}
		rows = append(rows, row[:len(rows[0])])
	}
	return command.PrintTable(command.Plain(cmd.OutOrStdout()), rows)
}

func neededToken(s report.Snapshot) string {
	switch {
	case s.Token == "":
		return "(damaged)"
	case s.CurrentToken:
		return s.Token + " (current)"
	case s.Opens:
		return s.Token + " (kept)"
	}
	return s.Token + " (not here)"
}
