package client

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"rove/internal/cli/command"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/node/console"
)

func printOverview(out io.Writer, o report.Overview) error {
	rows := [][]string{{"NODE", "ROLE", "ADDRESS", "VERSION", "STATE", "PODS' PATHS"}}
	ready := 0
	for _, m := range o.Nodes {
		state := "not ready"
		switch {
		case m.Status == nil:
			state = "no answer"
		case m.Status.Ready:
			state = "ready"
			ready++
		}
		rows = append(rows, []string{m.Name, string(m.Role), m.Address.String(), cmp.Or(m.Version, "-"), state, cmp.Or(summarizePaths(m.Status), "-")})
	}
	own := o.Own()
	head := [][]string{{"Cluster", fmt.Sprintf("%s: %d of %s ready", own.Cluster, ready, count(len(o.Nodes), "node"))}}
	if own.Datastore != nil {
		head = append(head, []string{"Datastore", own.Datastore.String()})
	}
	if err := command.PrintTable(out, head); err != nil {
		return err
	}
	fmt.Fprintln(out)
	if err := command.PrintTable(out, rows); err != nil {
		return err
	}
	problems := o.Problems()
	if len(problems) > 0 || !o.Ready {
		fmt.Fprintln(out)
	}
	for _, m := range o.Nodes {
		if m.Status == nil {
			printSilence(out, remote.Silence{Node: m.Name, Error: m.Error})
		}
	}
	for _, p := range problems {
		p.Message = someNames(p.Nodes) + ": " + p.Message
		fmt.Fprintln(out, console.Describe(p.Condition))
	}
	return nil
}

// summarizePaths says to how many nodes each kind of path leads.
func summarizePaths(s *report.Status) string {
	if s == nil {
		return ""
	}
	kinds := map[string]int{}
	for _, peer := range s.Peers {
		if peer.Path != nil && peer.State != report.Lost {
			kinds[peer.Path.String()]++
		}
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		parts = append(parts, fmt.Sprint(kinds[kind], " ", kind))
	}
	return strings.Join(parts, "; ")
}
