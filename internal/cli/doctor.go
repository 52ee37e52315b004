package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"rove/internal/base/fsutil"
	"rove/internal/cli/client"
	"rove/internal/cli/command"
	"rove/internal/cli/doctor"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
)

func doctorCommand() *cobra.Command {
	const defaultBundle = "rove-bundle.tar.gz"
	var bundle string
	cmd := client.DoctorCommand(localNode, func(cmd *cobra.Command) (doctor.Report, error) { return examine(cmd, bundle) })
	cmd.Flags().StringVar(&bundle, "bundle", "", "also write a support archive of this machine, without secrets, to this `FILE`")
	cmd.Flags().Lookup("bundle").NoOptDefVal = defaultBundle
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if bundle == defaultBundle && len(args) == 1 { // --bundle FILE, with no =
			bundle, args = args[0], nil
		}
		return command.Takes(0)(cmd, args)
	}
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if bundle != "" && slices.ContainsFunc([]string{"all", "node", "kubeconfig", "context"}, cmd.Flags().Changed) {
			return command.Usage(cmd, errors.New("--bundle is for this machine only"))
		}
		return nil
	}
	return cmd
}

// examine looks at this machine, and writes a support archive if bundle names a file.
func examine(cmd *cobra.Command, bundle string) (doctor.Report, error) {
	settings := settingsOf(cmd)
	if _, err := os.ReadDir(settings.DataDir.Node()); errors.Is(err, os.ErrPermission) {
		return doctor.Report{}, needsRoot("examine this node")
	}
	patient := doctor.Patient{Config: settings.Config}
	ctx, cancel := context.WithTimeout(cmd.Context(), report.Patience)
	defer cancel()
	if status, err := adminapi.GetStatus.Call(ctx, controlSocket(settings.DataDir), wire.None{}); err == nil {
		patient.Status = &status
	}
	diagnosis, err := patient.Examine(cmd.Context())
	if err != nil || bundle == "" {
		return diagnosis, err
	}
	archive, err := patient.Bundle(cmd.Context(), diagnosis, settings.Origins)
	if err := errors.Join(err, fsutil.Write(bundle, archive, fsutil.Private)); err != nil {
		return diagnosis, err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Wrote %s. It holds names and addresses: look through it before you share it.\n", bundle)
	return diagnosis, nil
}
