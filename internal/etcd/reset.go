package etcd

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"

	"rove/internal/atomicfile"
	"rove/internal/cluster"
	"rove/internal/component"
	"rove/internal/datastore"
	"rove/internal/failpoint"
	"rove/internal/fault"
	"rove/internal/observe"
	"rove/internal/supervisor"
)

// Reset makes this server the only one, with the data that it has. The others are removed and the epoch
// raised, which fences them, and the revision jumps past anything that they may have served.
// It can be repeated after a crash at any point; until it has finished, the marker bars an ordinary start.
func Reset(ctx context.Context, n component.Node, docs datastore.Docs, children *supervisor.Supervisor) error {
	dir := n.DataDir
	rebuilt, old := dir.Etcd()+".new", dir.Etcd()+".old"
	if !HasData(dir) && atomicfile.Exists(dir.ResetMarker()) && atomicfile.Exists(old) {
		if err := atomicfile.Rename(old, dir.Etcd()); err != nil {
			return err
		}
	}
	if !HasData(dir) {
		return fault.Errorf("this server has no copy of the cluster's data in %s", dir.Etcd()).Remedy("run the reset on a server that has")
	}
	if err := atomicfile.Write(dir.ResetMarker(), nil, atomicfile.Private); err != nil {
		return err
	}
	if err := standAlone(ctx, n, docs, children); err != nil {
		return err
	}
	failpoint.Reach("reset/alone")

	restore := exec.CommandContext(ctx, children.Executable,
		n.EtcdRestoreArgs(Token(docs.Record.Get()), filepath.Join(dir.Etcd(), "member", "snap", "db"), rebuilt)...)
	restore.Args[0], restore.SysProcAttr = component.EtcdRestore, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	for _, step := range []func() error{
		func() error { return atomicfile.Remove(rebuilt) },
		func() error { return atomicfile.Remove(old) },
		func() error {
			if output, err := restore.CombinedOutput(); err != nil {
				return fmt.Errorf("rebuild etcd's data: %w: %s", err, output)
			}
			syscall.Sync()
			return nil
		},
		func() error { return atomicfile.Rename(dir.Etcd(), old) },
		func() error { failpoint.Reach("reset/swapping"); return atomicfile.Rename(rebuilt, dir.Etcd()) },
		func() error { return atomicfile.Remove(dir.ResetMarker()) },
		func() error { return atomicfile.Remove(old) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// standAlone runs etcd with no peers, so that it applies its whole log, and rewrites record and roster.
func standAlone(ctx context.Context, n component.Node, docs datastore.Docs, children *supervisor.Supervisor) error {
	defer children.Start(supervisor.Spec{
		Name: component.Etcd,
		Prepare: func(context.Context) ([]string, error) {
			return n.EtcdArgs(component.EtcdStart{Token: Token(docs.Record.Get()), Alone: true}), nil
		},
	}).Stop()
	return observe.Poll(ctx, func(ctx context.Context) error {
		if _, err := docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Alone(n.Member.ID()), nil }); err != nil {
			return err
		}
		_, err := docs.Record.Update(ctx, func(r cluster.Record) (cluster.Record, error) {
			r.Epoch++
			return r, nil
		})
		return err
	})
}
