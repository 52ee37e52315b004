package snapshots

import (
	"context"
	"fmt"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
)

// BeforeUpgradeName names the snapshots that rove saves before another version runs.
const BeforeUpgradeName = "before-upgrade"

// spareWayBack takes out the first of these that an older minor version of Kubernetes wrote. The former build can restore no
// later one, and every further try of an upgrade saves those.
func spareWayBack(ctx context.Context, s store, newestFirst []Info) []Info {
	i := slices.IndexFunc(newestFirst, func(snapshot Info) bool {
		h, err := headerOf(ctx, s, snapshot.Name)
		return err != nil || version.Build{Kubernetes: h.Kubernetes}.Reads(version.This()) != nil
	})
	if i < 0 {
		return newestFirst
	}
	return slices.Delete(newestFirst, i, i+1)
}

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
	t.Config.Snapshots.Name = BeforeUpgradeName
	t.Config.S3.Enabled = false
	t.Kubernetes = last.Kubernetes
	saved, err := t.Save(ctx)
	if err != nil {
		return "", fmt.Errorf("this is another version of rove, and the snapshot before its first start fails: %w", err)
	}
	_, _ = t.Prune(ctx, false) // one too many does no harm
	return saved[0], RecordBuild(t.Config.DataDir)
}
