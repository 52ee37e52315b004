package change

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/node/promote/promoteapi"
)

var promotionStages = map[promoteapi.Stage]string{
	promoteapi.Restarting:  "restarting as a server",
	promoteapi.JoiningEtcd: "joining etcd",
	promoteapi.StartingAPI: "starting its API server",
	promoteapi.Done:        "serving",
}

func promoteCommand(target Target) *cobra.Command {
	cmd := &cobra.Command{Use: "promote NAME", Short: "Make an agent a server, with its pods running", Args: command.Takes(1)}
	command.AddExample(cmd, "Give the cluster one more server", "rove node promote worker-1")
	server, asJSON := target(cmd), command.OutputFlag(cmd)
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to wait until it serves")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, p, began := args[0], newProgress(cmd), time.Now()
		first, err := promoteapi.Promote.Call(cmd.Context(), server, name)
		if err != nil {
			return err
		}
		command.Warn(cmd, first.Warnings)
		ask := func(ctx context.Context) (promoteapi.Progress, error) {
			return promoteapi.Status.Call(ctx, server, name)
		}
		last, err := follow(cmd.Context(), p, ask, func(now promoteapi.Progress) bool {
			p.state(name, "%s: %s", name, promotionStages[now.Stage])
			return now.Stage == promoteapi.Done || time.Since(began) > *timeout
		})
		if err != nil {
			return err
		}
		last.Warnings = first.Warnings
		if *asJSON {
			err = command.PrintJSON(cmd, last)
		} else if last.Stage == promoteapi.Done {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), promoted(last))
		}
		if last.Stage != promoteapi.Done {
			return unfinished(last)
		}
		return err
	}
	return cmd
}

func promoted(p promoteapi.Progress) string {
	if p.Servers == 2 {
		return p.Name + " is a server. With 2 servers the cluster stops if either fails, so promote a third."
	}
	return fmt.Sprintf("%s is a server. The cluster has %d, of which %d may fail.", p.Name, p.Servers, p.Tolerates)
}

func unfinished(p promoteapi.Progress) error {
	state := "is still " + promotionStages[p.Stage]
	if !p.Answers {
		state = "did not answer"
	}
	return fault.Errorf("%s %s", p.Name, state).Remedy("the promotion goes on by itself; rove status on that node says what it is waiting for")
}
