package restore

import (
	"cmp"
	"context"
	"errors"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/store/archive"
	"rove/internal/store/volumes"
)

// stageVolumes unpacks the volumes for a restore into an epoch. The restored server hands them to their nodes.
func (s *Snapshot) stageVolumes(ctx context.Context, c config.Config, epoch uint64) error {
	read := func(use func(*archive.Reader) error) error {
		return s.read(ctx, func(r *archive.Reader) error {
			if r.Header != s.Header {
				return errors.New("the snapshot was replaced while it was being restored")
			}
			return use(r)
		})
	}
	return volumes.Restore{
		Dir: c.DataDir, Root: cmp.Or(c.LocalStoragePath, c.DataDir.Volumes()), From: epochOnDisk(c.DataDir), To: epoch, Inventory: s.Volumes, Read: read,
	}.Stage(ctx)
}

// sweepVolumes deletes what was staged in vain, unless the restore may yet take effect. The next start does so too.
func sweepVolumes(dir datadir.Dir) {
	if !fsutil.Exists(dir.Restoring()) {
		_ = volumes.Sweep(dir, epochOnDisk(dir))
	}
}

func epochOnDisk(dir datadir.Dir) uint64 {
	record, _ := fsutil.Load[cluster.Record](dir.Record()) // a new machine has none
	return record.Epoch
}
