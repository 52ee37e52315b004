package daemon

import (
	"context"
	"errors"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/config"
	"rove/internal/node/console"
)

// AwaitDisks returns once the data directory's disks are mounted, or ctx ends. Until then nothing is written: the
// node would take the empty mount point for a new disk.
func AwaitDisks(ctx context.Context, c config.Config, out *console.Console) (err error) {
	said := ""
	_ = observe.Poll(ctx, func(context.Context) error {
		err = datadir.CheckDisk(c.DataDir.Disks()...)
		if !errors.Is(err, datadir.ErrNotMounted) {
			return nil
		}
		if err.Error() != said {
			said = err.Error()
			out.Warn("Waiting: %s", said)
			cause, _ := fault.Split(said)
			Notify("STATUS=" + cause)
			NotifyReady()
		}
		return err
	})
	if ctx.Err() != nil && !c.ClusterReset {
		return nil
	}
	return err
}

func noteDisks(c config.Config) {
	datadir.NoteDisk(append(c.DataDir.Disks(), c.DataDir.Volumes(), c.LocalStoragePath, c.DataDir.Snapshots(), c.Snapshots.Dir)...)
}
