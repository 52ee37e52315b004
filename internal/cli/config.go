package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/cli/install"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/payload"
	"rove/internal/node/preflight"
)

// roleFlags declares --role and every setting, and returns a function that resolves them and prints warnings.
func roleFlags(cmd *cobra.Command) func() (config.Resolved, error) {
	role := cmd.Flags().String("role", string(cluster.Server), "server or agent")
	resolve := settingFlags(cmd, cluster.Server, config.Sources{Installed: install.SettingsFile()})
	return func() (config.Resolved, error) {
		if *role != string(cluster.Server) && *role != string(cluster.Agent) {
			return config.Resolved{}, command.Usage(cmd, fmt.Errorf("the role is server or agent, not %q", *role))
		}
		resolved, err := resolve(cluster.Role(*role))
		command.Warn(cmd, resolved.Warnings)
		return resolved, err
	}
}

func configCheckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Report every mistake in the settings, and in the files that they name", Args: command.Takes(0)}
	resolve := roleFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		resolved, err := resolve()
		if err != nil {
			return err
		}
		// A joiner inherits what it leaves out, so only the first server's ranges can be judged alone.
		if c := resolved.Config; c.IsServer() && len(c.Servers) == 0 {
			err = c.NewCluster().Validate()
		}
		executables := &payload.Executables{Dir: resolved.DataDir.Bin()}
		err = errors.Join(err, preflight.CheckFiles(resolved.Config), preflight.CheckArguments(cmd.Context(), resolved.Config, executables.Path))
		if err != nil {
			return fault.Usagef("%w", err)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "The settings are sound for rove %s.\n", resolved.Role)
		return err
	}
	return cmd
}

func configShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Show each setting's value, and where it came from", Args: command.Takes(0)}
	asJSON := command.OutputFlag(cmd)
	resolve := roleFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		resolved, err := resolve()
		if err != nil {
			return err
		}
		if *asJSON {
			return command.PrintJSON(cmd, shownSettings(resolved.Origins))
		}
		rows := [][]string{{"SETTING", "VALUE", "FROM"}}
		for _, o := range resolved.Origins {
			if o.Setting.Class == config.Honoured || len(o.Values) > 0 {
				rows = append(rows, []string{o.Setting.Name, strings.Join(o.Values, ","), o.From})
			}
		}
		return command.PrintTable(cmd.OutOrStdout(), rows)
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
