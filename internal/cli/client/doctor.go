package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/cli/command"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// diagnosisLimit allows for a node with many silent peers.
const diagnosisLimit = 2 * time.Minute

const nothingWrong = " ✓ Nothing is wrong with the kernel, disk, certificates, ranges, peers, clocks, datastore or pods"

// DoctorCommand returns rove doctor. here examines this machine, and is nil in a program that can be no node.
func DoctorCommand(local Local, here func(*cobra.Command) (report.Diagnosis, error)) *cobra.Command {
	cmd := &cobra.Command{Use: "doctor", Short: "Look for problems on a node, and on the network between it and its peers; or on every node", Args: command.Takes(0)}
	command.AddExample(cmd, "Look for problems", "rove doctor")
	command.AddExample(cmd, "Have every node look", "rove doctor --all")
	cluster := newTarget(cmd, local)
	all := cmd.Flags().Bool("all", false, "examine every node")
	node := nodeFlag(cmd)
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case *all && *node != "":
			return command.Usage(cmd, errors.New("--all contradicts --node"))
		case *all:
			return view[rounds]{
				ask:  func(ctx context.Context) (rounds, error) { return examineAll(ctx, cluster, cmd.ErrOrStderr()) },
				good: func(r rounds) bool { return r.Healthy }, print: printRounds, asJSON: bool(*asJSON),
			}.show(cmd, false, 0)
		}
		return view[report.Diagnosis]{
			ask: func(ctx context.Context) (report.Diagnosis, error) {
				if here != nil && *node == "" && !cluster.named() {
					return here(cmd)
				}
				ctx, cancel := context.WithTimeout(ctx, diagnosisLimit)
				defer cancel()
				return report.Diagnose.Call(ctx, cluster.one(*node), wire.None{})
			},
			good: func(d report.Diagnosis) bool { return len(d.Findings) == 0 }, print: printDiagnosis, asJSON: bool(*asJSON),
		}.show(cmd, false, 0)
	}
	return cmd
}

// rounds is what "rove doctor --all -o json" prints.
type rounds struct {
	// Healthy means that every node answered, and found nothing.
	Healthy bool      `json:"healthy"`
	Nodes   []patient `json:"nodes"`
}

type patient struct {
	remote.Node
	Diagnosis *report.Diagnosis `json:"diagnosis,omitempty"`
	Error     string            `json:"error,omitempty"`
}

func examineAll(ctx context.Context, server wire.Opener, progress io.Writer) (rounds, error) {
	nodes, err := report.Members(ctx, server)
	if err != nil {
		return rounds{}, err
	}
	fmt.Fprintf(progress, "Examining %s; a silent peer takes each a few seconds\n", count(len(nodes), "node"))
	r := rounds{Healthy: true}
	for _, a := range remote.AskEach(ctx, server, nodes, diagnosisLimit, report.Diagnose, wire.None{}) {
		p := patient{Node: a.Node, Diagnosis: &a.Response}
		if a.Err != nil {
			p = patient{Node: a.Node, Error: a.Err.Error()}
		}
		r.Healthy = r.Healthy && a.Err == nil && len(a.Response.Findings) == 0
		r.Nodes = append(r.Nodes, p)
	}
	return r, nil
}

func printRounds(out io.Writer, r rounds) error {
	var healthy []string
	for _, p := range r.Nodes {
		if p.Diagnosis == nil {
			printSilence(out, remote.Silence{Node: p.Name, Error: p.Error})
			continue
		}
		if len(p.Diagnosis.Findings) == 0 {
			healthy = append(healthy, p.Name)
		}
		for _, f := range p.Diagnosis.Findings {
			fmt.Fprintf(out, " ! %s: %s: %s\n   → %s\n", p.Name, f.Code, f.Cause, f.Remedy)
		}
		for _, d := range p.Diagnosis.Detours {
			fmt.Fprintf(out, " - %s: not direct to %s (%s): %s\n   → %s\n", p.Name, d.Peer, d.Path, d.Cause, d.Remedy)
		}
	}
	if len(healthy) > 0 {
		fmt.Fprintln(out, nothingWrong, "on", someNames(healthy))
	}
	return nil
}

func printDiagnosis(out io.Writer, r report.Diagnosis) error {
	var rows [][]string
	if r.Address.Addr.IsValid() {
		rows = append(rows, []string{"Address", fmt.Sprintf("%s on %s: %s", r.Address.Addr, r.Address.Interface, r.Address.Reason)})
	}
	for _, c := range r.PassedOver {
		rows = append(rows, []string{"Passed over", fmt.Sprintf("%s on %s: %s", c.Address, c.Interface, c.Why)})
	}
	for _, p := range r.Peers {
		var facts []string
		for _, port := range slices.Sorted(maps.Keys(p.Ports)) {
			facts = append(facts, port+map[bool]string{true: " answers", false: " is silent"}[p.Ports[port]])
		}
		if p.MTU > 0 {
			facts = append(facts, fmt.Sprint("MTU ", p.MTU), fmt.Sprint("clock ", time.Duration(p.Skew*float64(time.Second)).Round(100*time.Millisecond), " off"))
		}
		rows = append(rows, []string{"Peer", fmt.Sprintf("%s at %s: %s", p.Name, p.Address, strings.Join(facts, ", "))})
	}
	for _, d := range r.Detours {
		rows = append(rows, []string{"Not direct", fmt.Sprintf("%s (%s): %s", d.Peer, d.Path, d.Cause)}, []string{"", "→ " + d.Remedy})
	}
	err := command.PrintTable(out, rows)
	fmt.Fprintln(out)
	if len(r.Findings) == 0 {
		fmt.Fprintln(out, nothingWrong)
	}
	for _, f := range r.Findings {
		fmt.Fprintf(out, " ! %s: %s\n   → %s\n", f.Code, f.Cause, f.Remedy)
	}
	return err
}
