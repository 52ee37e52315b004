package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fsutil"
	"rove/internal/cli/command"
	"rove/internal/cli/doctor"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
)

func doctorCommand() *cobra.Command {
	const defaultBundle = "rove-bundle.tar.gz"
	cmd := &cobra.Command{Use: "doctor", Short: "Look for problems on this machine, and on the network between it and its peers"}
	asJSON := command.OutputFlag(cmd)
	bundle := cmd.Flags().String("bundle", "", "also write a support archive, without secrets, to this `FILE`")
	cmd.Flags().Lookup("bundle").NoOptDefVal = defaultBundle
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *bundle == defaultBundle && len(args) == 1 { // --bundle FILE, with no =
			*bundle, args = args[0], nil
		}
		return command.Takes(0)(cmd, args)
	}
	dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings := settingsOf(cmd)
		if _, err := os.ReadDir(settings.DataDir.Node()); errors.Is(err, os.ErrPermission) {
			return needsRoot("examine this node")
		}
		patient := doctor.Patient{Config: settings.Config}
		ctx, cancel := context.WithTimeout(cmd.Context(), statusTimeout)
		defer cancel()
		if status, err := adminapi.GetStatus.Call(ctx, controlSocket(settings.DataDir), wire.None{}); err == nil {
			patient.Status = &status
		}
		report, err := patient.Examine(cmd.Context())
		if err != nil {
			return err
		}
		if *bundle != "" {
			archive, err := patient.Bundle(cmd.Context(), report, settings.Origins)
			if err := errors.Join(err, fsutil.Write(*bundle, archive, fsutil.Private)); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s. It holds names and addresses: look through it before you share it.\n", *bundle)
		}
		if *asJSON {
			err = command.PrintJSON(cmd, report)
		} else {
			err = printReport(cmd.OutOrStdout(), report)
		}
		if err == nil && len(report.Findings) > 0 {
			return command.ErrReported
		}
		return err
	}
	return cmd
}

func printReport(out io.Writer, r doctor.Report) error {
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
	if fmt.Fprintln(out); len(r.Findings) == 0 {
		fmt.Fprintln(out, " ✓ Nothing is wrong with the kernel, disk, certificates, ranges, peers, clocks, datastore or pods")
	}
	for _, f := range r.Findings {
		fmt.Fprintf(out, " ! %s: %s\n   → %s\n", f.Code, f.Cause, f.Remedy)
	}
	return err
}
