package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/upload"
	"rove/internal/mesh/wire"
	"rove/internal/node/upgrade/rollout"
)

type upgrade struct {
	cmd    *cobra.Command
	server wire.Opener
	asJSON *command.JSONFlag

	dryRun, status, watch, cancel bool
	sums                          []string
	timeout                       time.Duration
}

func upgradeCommand(target Target) *cobra.Command {
	cmd := &cobra.Command{
		Use: "upgrade FILE|URL...", Short: "Replace rove on every node, one server at a time",
		Long: "Replace rove on every node, one server at a time and then the agents. Give one binary, gzipped or plain, for each architecture.\n" +
			"Pods keep running. A node that is not ready on the new build goes back to the old one, and the upgrade stops.",
	}
	command.AddExample(cmd, "See what would happen", "rove upgrade rove-1.2.0-linux-amd64.gz --dry-run")
	command.AddExample(cmd, "Upgrade a cluster with two architectures", "rove upgrade rove-1.2.0-linux-amd64.gz rove-1.2.0-linux-arm64.gz")
	command.AddExample(cmd, "Follow an upgrade that is under way", "rove upgrade --watch")
	u := &upgrade{cmd: cmd, server: target(cmd), asJSON: command.OutputFlag(cmd)}
	flags := cmd.Flags()
	flags.BoolVar(&u.dryRun, "dry-run", false, "check everything, and restart nothing")
	flags.StringSliceVar(&u.sums, "sha256", nil, "a file's checksum, as `HEX` (default: from the "+sumsFile+" beside it)")
	flags.DurationVar(&u.timeout, "timeout", 5*time.Minute, "how long each node has to be ready on the new build")
	flags.BoolVar(&u.status, "status", false, "show the latest upgrade")
	flags.BoolVar(&u.watch, "watch", false, "follow the latest upgrade to its end")
	flags.BoolVar(&u.cancel, "cancel", false, "upgrade no further node")
	cmd.Args = u.checkArgs
	cmd.RunE = func(cmd *cobra.Command, places []string) error { return u.run(cmd.Context(), places) }
	return cmd
}

func (u *upgrade) checkArgs(cmd *cobra.Command, places []string) error {
	asked := slices.DeleteFunc([]bool{len(places) > 0, u.status, u.watch, u.cancel}, func(given bool) bool { return !given })
	switch {
	case len(asked) != 1:
		return command.Usage(cmd, errors.New("give the new binary, or one of --status, --watch and --cancel"))
	case len(places) == 0 && (u.dryRun || u.sums != nil || cmd.Flags().Changed("timeout")):
		return command.Usage(cmd, errors.New("--dry-run, --sha256 and --timeout go with a binary"))
	case u.timeout < 30*time.Second:
		return command.Usage(cmd, errors.New("--timeout has to be at least 30s"))
	}
	return nil
}

func (u *upgrade) run(ctx context.Context, places []string) (err error) {
	p := newProgress(u.cmd)
	var report rollout.Report
	switch {
	case u.cancel:
		report, err = rollout.Cancel.Call(ctx, u.server, wire.None{})
	case len(places) == 0:
		report, err = u.ask(ctx)
	default:
		report, err = u.start(ctx, p, places)
	}
	if err != nil {
		return err
	}
	if u.cancel || u.status || u.dryRun {
		return u.print(report)
	}
	first := report
	w := watcher{p: p, first: first}
	if !w.ended(report) {
		if report, err = follow(ctx, p, u.ask, w.ended); err != nil {
			return fault.Errorf("%w", err).Remedy("follow it with rove upgrade --watch")
		}
	}
	report.Snapshot = first.Snapshot
	return cmp.Or(u.print(report), w.verdict(report))
}

func (u *upgrade) ask(ctx context.Context) (rollout.Report, error) {
	return rollout.Status.Call(ctx, u.server, wire.None{})
}

func (u *upgrade) start(ctx context.Context, p *progress, places []string) (report rollout.Report, _ error) {
	var sums []cluster.Digest
	for _, text := range u.sums {
		sum, err := parseSum(text)
		if err != nil {
			return report, command.Usage(u.cmd, err)
		}
		sums = append(sums, sum)
	}
	var sources []source
	for _, place := range places {
		s, err := openSource(ctx, p, place, sums)
		if err != nil {
			return report, err
		}
		defer s.close()
		sources = append(sources, s)
	}
	request := rollout.Request{Timeout: u.timeout, DryRun: u.dryRun}
	for _, s := range sources {
		if err := u.send(ctx, p, s); err != nil {
			return report, err
		}
		request.Files = append(request.Files, s.File)
	}
	p.say("Checking the nodes")
	report, err := rollout.Start.Call(ctx, u.server, request)
	if err == nil && len(report.Snapshot) > 0 {
		p.say("Saved the snapshot %s", report.Snapshot[0])
	}
	return report, err
}

func (u *upgrade) send(ctx context.Context, p *progress, s source) error {
	has, conn, err := rollout.Upload.Stream(ctx, u.server, s.Packed)
	if err != nil {
		return err
	}
	if has {
		return conn.Close()
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = upload.Send[wire.None](conn, p.counting("Sending "+s.name, s.file, s.Packed.Size))
	return err
}

// stuckAfter is how long a command follows an upgrade in which no node can go on. Each restart makes a short while of that.
const stuckAfter = time.Minute

// watcher shows an upgrade's progress, and knows when no more is to come soon.
type watcher struct {
	p     *progress
	first rollout.Report
	// blocked is since when no node has been able to go on.
	blocked time.Time
}

func (w *watcher) ended(r rollout.Report) bool {
	if r.ID != w.first.ID {
		return true
	}
	for _, n := range r.Nodes {
		if !n.Queued {
			w.p.state(n.Name, "%s", strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", n.Name, n.State, n.Detail), ": "))
		}
	}
	if r.Stage != rollout.Blocked {
		w.blocked = time.Time{}
		return r.Stage != rollout.Running
	}
	if w.blocked.IsZero() {
		w.blocked = time.Now()
	}
	return w.onlyAbsent(r) || time.Since(w.blocked) > stuckAfter
}

// onlyAbsent reports whether the nodes that are left have been off all along.
func (w *watcher) onlyAbsent(r rollout.Report) bool {
	return !slices.ContainsFunc(r.Nodes, func(n rollout.NodeReport) bool {
		absent := slices.Contains(r.Unanswered, n.Name) && slices.Contains(w.first.Unanswered, n.Name)
		return n.State == rollout.Restarting || n.State == rollout.Waiting && !absent
	})
}

func (w *watcher) verdict(r rollout.Report) error {
	switch {
	case r.ID != w.first.ID:
		return errors.New("another upgrade has taken this one's place")
	case r.Stage == rollout.Stopped, r.Stage == rollout.Blocked && !w.onlyAbsent(r):
		return command.ErrReported
	}
	return nil
}

func (u *upgrade) print(r rollout.Report) error {
	if *u.asJSON {
		return command.PrintJSON(u.cmd, r)
	}
	out := u.cmd.OutOrStdout()
	if r.Stage == rollout.None {
		_, err := fmt.Fprintln(out, "This cluster has not been upgraded with rove upgrade.")
		return err
	}
	rows := [][]string{{"NODE", "ROLE", "FROM", "STATE", "DETAIL"}}
	for _, n := range r.Nodes {
		rows = append(rows, []string{n.Name, string(n.Role), plain(cmp.Or(n.From, "?")), string(n.State), plain(n.Detail)})
	}
	err := command.PrintTable(out, rows)
	fmt.Fprintf(out, "\n%s\n", plain(summary(r)))
	if len(r.Unanswered) > 0 {
		fmt.Fprintf(out, "Did not answer: %s\n", strings.Join(r.Unanswered, ", "))
	}
	return err
}

func summary(r rollout.Report) string {
	upgrade := fmt.Sprintf("The upgrade to rove %s (Kubernetes %s)", r.Version.Rove, r.Version.Kubernetes)
	count := func(states ...rollout.State) int {
		return len(slices.DeleteFunc(slices.Clone(r.Nodes), func(n rollout.NodeReport) bool { return !slices.Contains(states, n.State) }))
	}
	have := fmt.Sprintf("%d of %d nodes run it", count(rollout.Upgraded, rollout.Current), len(r.Nodes))
	switch r.Stage {
	case rollout.Planned:
		return fmt.Sprintf("%s would restart %d of %d nodes. Nothing was changed.", upgrade, count(rollout.Waiting), len(r.Nodes))
	case rollout.Stopped:
		return fmt.Sprintf("%s has stopped: %s", upgrade, r.Reason)
	case rollout.Blocked:
		return fmt.Sprintf("%s waits, and goes on by itself: %s.", upgrade, have)
	case rollout.Done:
		return fmt.Sprintf("%s is done: %s.", upgrade, have)
	default:
		return fmt.Sprintf("%s is under way: %s.", upgrade, have)
	}
}
