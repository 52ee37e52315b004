package snapshots

import (
	"context"
	"fmt"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
)

// LastBuild says which rove last ran here. It is zero if that is not known, which counts as an upgrade.
func LastBuild(dir datadir.Dir) version.Build {
	last, _ := fsutil.Load[version.Build](dir.LastBuild())
	return last
}

// RecordBuild notes that this rove needs no snapshot before it runs here.
func RecordBuild(dir datadir.Dir) error { return fsutil.Save(dir.LastBuild(), version.This()) }

// BeforeUpgrade has to succeed before a new version's API server may write. It returns where it saved a snapshot,
// or nothing if this is no upgrade.
func (t Taker) BeforeUpgrade(ctx context.Context) (location string, err error) {
	last := LastBuild(t.Config.DataDir)
	if last == version.This() {
		return "", nil
	}
	t.Config.Snapshots.Name = "before-upgrade"
	t.Config.S3.Enabled = false
	t.Kubernetes = last.Kubernetes
	saved, err := t.Save(ctx)
	if err != nil {
		return "", fmt.Errorf("this is another version of rove, and the snapshot before its first start fails: %w", err)
	}
	_, _ = t.Prune(ctx, false) // one too many does no harm
	return saved[0], RecordBuild(t.Config.DataDir)
}
