package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/builtin/images/imageapi"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/mesh/upload"
	"rove/internal/mesh/wire"
)

func importCommand(target Target) *cobra.Command {
	cmd := &cobra.Command{Use: "import FILE|-", Short: "Put the images of an archive on every node, also on those that join later", Args: command.Takes(1)}
	command.AddExample(cmd, "Send an image from Docker", "docker save app:1 | rove image import -")
	server, asJSON := target(cmd), command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p := newProgress(cmd)
		images, err := sendArchive(cmd, p, server, args[0])
		if err != nil {
			return err
		}
		for _, image := range images {
			if strings.HasSuffix(image.Name, ":latest") {
				command.Warn(cmd, []string{"Kubernetes pulls " + image.Name + " from its registry, unless a pod has imagePullPolicy: IfNotPresent"})
			}
		}
		w := spreadWatcher{p: p}
		s, err := follow(cmd.Context(), p, surveyor(server, images), w.arrived)
		if err != nil {
			return fault.Errorf("%w", err).Remedy("rove image list shows how far it is")
		}
		return cmp.Or(s.print(cmd, bool(*asJSON)), s.verdict())
	}
	return cmd
}

func sendArchive(cmd *cobra.Command, p *progress, server wire.Opener, name string) ([]cluster.Image, error) {
	archive := cmd.InOrStdin()
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		archive = file
	}
	size, err := measure(archive)
	if err != nil {
		return nil, command.Usage(cmd, err)
	}
	_, conn, err := imageapi.Import.Stream(cmd.Context(), server, wire.None{})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(cmd.Context(), func() { conn.Close() })()
	return upload.Send[[]cluster.Image](conn, p.counting("Sending the archive", archive, size))
}

// measure returns the size of an archive, or zero if that is not known.
func measure(archive io.Reader) (int64, error) {
	file, isFile := archive.(*os.File)
	if !isFile {
		return 0, nil
	}
	info, err := file.Stat()
	switch {
	case err != nil:
		return 0, err
	case info.Mode()&os.ModeCharDevice != 0:
		return 0, errors.New("nothing is piped in")
	case info.Mode().IsRegular():
		return info.Size(), nil
	}
	return 0, nil
}

func listCommand(target Target) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the imported images, and the nodes that have them", Args: command.Takes(0)}
	command.AddExample(cmd, "See whether every node has them", "rove image list")
	server, asJSON := target(cmd), command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		images, err := imageapi.List.Call(cmd.Context(), server, wire.None{})
		if err != nil {
			return err
		}
		s, err := surveyor(server, images)(cmd.Context())
		if err != nil {
			return err
		}
		return s.print(cmd, bool(*asJSON))
	}
	return cmd
}

// deletion is what "rove image delete -o json" prints.
type deletion struct {
	Deleted []string `json:"deleted"`
	// Unanswered nodes delete them when they are back.
	Unanswered []string `json:"unanswered"`
}

func deleteCommand(target Target) *cobra.Command {
	cmd := &cobra.Command{Use: "delete NAME...", Short: "Delete imported images from every node; containers that run them go on"}
	cmd.Args = func(cmd *cobra.Command, names []string) error {
		if len(names) == 0 {
			return command.Usage(cmd, errors.New("name an image"))
		}
		return nil
	}
	command.AddExample(cmd, "Take an imported image off every node", "rove image delete app:1")
	server, asJSON := target(cmd), command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		images, err := imageapi.Delete.Call(cmd.Context(), server, names)
		if err != nil {
			return err
		}
		began := time.Now()
		s, err := follow(cmd.Context(), newProgress(cmd), surveyor(server, images), func(s survey) bool {
			return len(s.holders()) == 0 || time.Since(began) > failingFor
		})
		if err != nil {
			return err
		}
		if holders := s.holders(); len(holders) > 0 {
			return fault.Errorf("it is off the list, but still on %s", strings.Join(holders, ", ")).Remedy("they keep trying; rove status there says why")
		}
		s.Unanswered = append(s.Unanswered, s.named(unable)...)
		d := deletion{Unanswered: s.Unanswered}
		for _, image := range images {
			d.Deleted = append(d.Deleted, image.Name)
		}
		if *asJSON {
			return command.PrintJSON(cmd, d)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Deleted", strings.Join(slices.Compact(d.Deleted), ", "))
		s.printUnanswered(cmd.OutOrStdout())
		return nil
	}
	return cmd
}
