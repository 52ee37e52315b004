package node

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/version"
	"rove/internal/config"
	"rove/internal/mesh"
)

// lastBuild is zero if that is not known, which counts as an upgrade.
func lastBuild(c config.Config) version.Build {
	last, _ := fsutil.Load[version.Build](c.DataDir.LastBuild())
	return last
}

func recordBuild(c config.Config) error {
	return fsutil.Save(c.DataDir.LastBuild(), version.This())
}

// snapshotBeforeUpgrade has to succeed before a new version's API server may write.
func (p *controlPlane) snapshotBeforeUpgrade(ctx context.Context) (err error) {
	if lastBuild(p.config) == version.This() {
		return nil
	}
	defer func() { p.conditions.Reporter(health.Upgrade, "")(err) }()
	taker := p.taker()
	taker.Config.Snapshots.Name, taker.Config.S3.Enabled = "before-upgrade", false
	taker.Kubernetes = lastBuild(p.config).Kubernetes
	saved, err := taker.Save(ctx)
	if err != nil {
		return fmt.Errorf("this is another version of rove, and the snapshot before its first start fails: %w", err)
	}
	p.console.Done("This is another version of rove, so %s was saved first", saved[0])
	_, _ = taker.Prune(ctx, false) // one too many does no harm
	return recordBuild(p.config)
}

// handOver sends clients to the other servers, if one is serving, before this one's API server is stopped.
func (p *controlPlane) handOver() {
	if slices.ContainsFunc(p.mesh.Servers(), func(l mesh.Linked) bool { return l.Serving }) {
		p.stopping.Store(true)
		p.serving.Set(false)
		time.Sleep(300 * time.Millisecond) // for the news to travel
	}
}

// notify tells systemd, if that started rove.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }
