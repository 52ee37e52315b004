package cli

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/console"
	"rove/internal/enrol"
	"rove/internal/node"
	"rove/internal/version"
)

func runCommand(role cluster.Role, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(role), Short: short, Args: takes(0)}
	resolve := settingFlags(cmd, role)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		resolved, err := resolve(role)
		out := console.New(cmd.OutOrStdout())
		for _, warning := range resolved.Warnings {
			out.Warn("%s", warning)
		}
		if err != nil {
			return err
		}
		return node.Run(cmd.Context(), resolved.Config, out)
	}
	return cmd
}

func configShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Show each setting's value, and where it came from", Args: takes(0)}
	role := cmd.Flags().String("role", string(cluster.Server), "server or agent")
	asJSON := outputFlag(cmd)
	resolve := settingFlags(cmd, cluster.Server)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *role != string(cluster.Server) && *role != string(cluster.Agent) {
			return usage(cmd, fmt.Errorf("the role is server or agent, not %q", *role))
		}
		resolved, err := resolve(cluster.Role(*role))
		for _, warning := range resolved.Warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, shownSettings(resolved.Origins))
		}
		rows := [][]string{{"SETTING", "VALUE", "FROM"}}
		for _, o := range resolved.Origins {
			rows = append(rows, []string{o.Setting.Name, strings.Join(o.Values, ","), o.From})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return cmd
}

type shownSetting struct {
	// Value is a list, a boolean, a string, or null for a setting that has none.
	Value any    `json:"value"`
	From  string `json:"from"`
}

func shownSettings(origins []config.Origin) map[string]shownSetting {
	shown := map[string]shownSetting{}
	for _, o := range origins {
		s := shownSetting{From: o.From}
		switch shape := o.Setting.Shape; {
		case shape == config.List || shape == config.Args:
			s.Value = append([]string{}, o.Values...)
		case shape == config.Switch:
			s.Value = len(o.Values) > 0 && o.Values[0] == "true"
		case len(o.Values) > 0:
			s.Value = o.Values[0]
		}
		shown[o.Setting.Name] = s
	}
	return shown
}

func resetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reset --identity", Short: "Make a stopped node blank, so that it can join as a new one", Args: takes(0)}
	identity := cmd.Flags().Bool("identity", false, "forget this node's key and its cluster")
	locate := dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*identity {
			return usage(cmd, errors.New("say what to reset: --identity"))
		}
		kept, err := enrol.ResetIdentity(locate())
		if err != nil {
			return err
		}
		if kept != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "The server's keys and data were moved to %s. Delete that once you do not need them.\n", kept)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "This node is blank. Start it with --server and --token to join a cluster.")
		return nil
	}
	return cmd
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Show which versions this binary holds", Args: takes(0)}
	asJSON := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(cmd, map[string]string{"rove": version.Rove, "kubernetes": version.Kubernetes, "go": runtime.Version()})
		}
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "rove %s (Kubernetes %s, %s)\n", version.Rove, version.Kubernetes, runtime.Version())
		return err
	}
	return cmd
}
