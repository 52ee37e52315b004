package client

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cli/command"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

func logsCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "logs COMPONENT", Short: "Print the log of rove, the kubelet, etcd or another component, on any node", Args: command.Takes(1)}
	command.AddExample(cmd, "Follow the kubelet of the node a1", "rove logs kubelet --node a1 -f")
	command.AddExample(cmd, "Print all of rove's own log", "rove logs rove --tail -1")
	cluster := newTarget(cmd, local)
	node := nodeFlag(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "keep printing new lines")
	tail := cmd.Flags().Int("tail", 100, "begin this many lines before the end; -1 for the whole file")
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reader := logReader{node: cluster.one(*node), follow: *follow, warn: func(text string) { command.Warn(cmd, []string{text}) }}
		reader.print = func(line string) error {
			if *asJSON {
				return json.NewEncoder(cmd.OutOrStdout()).Encode(map[string]string{"line": line})
			}
			_, err := fmt.Fprintln(command.Plain(cmd.OutOrStdout()), line)
			return err
		}
		return reader.run(cmd.Context(), report.LogRequest{Component: args[0], Tail: *tail})
	}
	return cmd
}

type logReader struct {
	node   wire.Opener
	follow bool
	print  func(line string) error
	warn   func(text string)
}

func (l logReader) run(ctx context.Context, request report.LogRequest) error {
	for {
		piece, err := l.read(ctx, request)
		if l.follow && ctx.Err() != nil {
			return nil //nolint:nilerr // which is how following ends
		}
		if err != nil {
			return err
		}
		for _, line := range piece.Lines {
			if err := l.print(line); err != nil {
				return err
			}
		}
		if !piece.More && !l.follow {
			return nil
		}
		request.From = piece.Next
		request.Wait = l.follow
	}
}

// read keeps trying once a log is being followed, as over a move or a restart.
func (l logReader) read(ctx context.Context, request report.LogRequest) (report.LogPiece, error) {
	for warned := ""; ; {
		try, cancel := context.WithTimeout(ctx, report.Patience)
		piece, err := report.ReadLog.Call(try, l.node, request)
		cancel()
		if err == nil || !request.Wait || !observe.Sleep(ctx, time.Second) {
			return piece, err
		}
		if cause, _ := fault.Split(err.Error()); cause != warned {
			warned = cause
			l.warn(cause + "; trying again")
		}
	}
}
