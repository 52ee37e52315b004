package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/spf13/cobra"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cli/command"
	"rove/internal/cli/install"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/wire"
)

// dataDirFlags declares the flags that say which node a command means.
func dataDirFlags(cmd *cobra.Command) (locate func() datadir.Dir) {
	cmd.Flags().StringP("data-dir", "d", "", "the node's data directory, if it is not the running or the configured one")
	cmd.Flags().StringP("config", "c", "", "the node's `FILE` of settings")
	return func() datadir.Dir { return settingsOf(cmd).DataDir }
}

// settingsOf is locateNode for a command with dataDirFlags.
func settingsOf(cmd *cobra.Command) config.Resolved {
	return locateNode(cmd.Flag("data-dir").Value.String(), cmd.Flag("config").Value.String())
}

// locateNode returns the settings as far as they can be read: a mistake in one must not keep a person from
// the running node. Where they name no data directory, it is that node's.
func locateNode(dir, file string) config.Resolved {
	sources := config.Sources{Role: cluster.Server, Environ: os.Environ(), File: file, Installed: install.SettingsFile()}
	if dir != "" {
		sources.Flags = []config.Flag{{Name: "data-dir", Value: dir}}
	}
	resolved, _ := config.Resolve(sources)
	for _, o := range resolved.Origins {
		if o.Setting.Name != "data-dir" || o.From != config.FromDefault {
			continue
		}
		if running, err := os.Readlink(datadir.Running); err == nil {
			resolved.DataDir = datadir.Dir(running)
		}
	}
	return resolved
}

var errNotRunning = errors.New("rove is not running")

// controlSocket opens connections to the node in a data directory.
type controlSocket datadir.Dir

func (s controlSocket) Open(ctx context.Context) (net.Conn, error) {
	conn, err := wire.Socket(datadir.Dir(s).ControlSocket()).Open(ctx)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fault.Errorf("only its owner may talk to the node in %s", s).Remedy("run the command with sudo")
	} else if err != nil {
		if missing := datadir.CheckDisk(datadir.Dir(s).Disks()...); missing != nil {
			return nil, fmt.Errorf("%w: %w", errNotRunning, missing)
		}
		return nil, fault.Errorf("%w in %s", errNotRunning, s).Remedy("start it with rove server or rove agent, or give its --data-dir")
	}
	return conn, nil
}

// nodeCommand returns a command that talks to the running node.
func nodeCommand(use, short string, arguments int, run func(cmd *cobra.Command, node wire.Opener, args []string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: command.Takes(arguments)}
	locate := dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return run(cmd, located(locate), args) }
	return cmd
}

// localNode is the client.Local of a program that can be a node.
func localNode(cmd *cobra.Command) func() (wire.Opener, bool) {
	locate := dataDirFlags(cmd)
	return func() (wire.Opener, bool) {
		dir := locate()
		return controlSocket(dir), cmd.Flag("data-dir").Changed || cmd.Flag("config").Changed || fsutil.Exists(string(dir))
	}
}

// located finds the node afresh for each connection, since one that is waited for may not have started.
type located func() datadir.Dir

func (locate located) Open(ctx context.Context) (net.Conn, error) {
	return controlSocket(locate()).Open(ctx)
}
