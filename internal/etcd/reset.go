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
	"rove/internal/failpoint"
	"rove/internal/fault"
	"rove/internal/health"
	"rove/internal/observe"
	"rove/internal/supervisor"
)

// Reset makes this server the only one, with the data that it has. The others are removed and the epoch
// raised, which fences them, and the revision jumps past anything that they may have served.
// It can be repeated after a crash at any point; until it has finished, the marker bars an ordinary start.
func (k *Keeper) Reset(ctx context.Context, children *supervisor.Supervisor) error {
	n, docs, dir := k.Node, k.Docs, k.Node.DataDir
	rebuilt, old := dir.Etcd()+".new", dir.Etcd()+".old"
	if !HasData(dir) && atomicfile.Exists(dir.ResetMarker()) && atomicfile.Exists(old) {
		if err := atomicfile.Rename(old, dir.Etcd()); err != nil {
			return err
		}
	}
	if !HasData(dir) || learnerOf(dir) != 0 {
		return fault.Errorf("this server has no whole copy of the cluster's data in %s", dir.Etcd()).Remedy("run the reset on a server that has")
	}
	if err := atomicfile.Write(dir.ResetMarker(), nil, atomicfile.Private); err != nil {
		return err
	}
	if err := k.standAlone(ctx, children); err != nil {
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
func (k *Keeper) standAlone(ctx context.Context, children *supervisor.Supervisor) error {
	defer children.Start(supervisor.Spec{
		Name: component.Etcd,
		Prepare: func(context.Context) ([]string, error) {
			return k.Node.EtcdArgs(component.EtcdStart{Token: Token(k.Docs.Record.Get()), Alone: true}), nil
		},
	}).Stop()
	report := k.Board.Reporter(health.Reconcile, "the reset")
	return observe.Poll(ctx, func(ctx context.Context) (err error) {
		defer func() { report(err) }()
		if err := k.maintain(ctx); err != nil { // under a space alarm nothing could be written
			return err
		}
		if _, err := k.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Alone(k.Node.Member.ID()), nil }); err != nil {
			return err
		}
		_, err = k.Docs.Record.Update(ctx, func(r cluster.Record) (cluster.Record, error) {
			r.Epoch++
			return r, nil
		})
		return err
	})
}
