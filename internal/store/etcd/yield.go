package etcd

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// yielding is on disk from when a server gives way until its data has been set aside.
type yielding struct {
	At time.Time `json:"at"`
	// Epoch is that of the data.
	Epoch uint64 `json:"epoch"`
	// To names the server that had quorum, and Roster is that one's.
	To     string         `json:"to"`
	Roster cluster.Roster `json:"roster"`
}

// yield has this server start again without its data, once a peer has shown that it has quorum and will take it back.
// Every component restarts, since all that they have cached is from the wrong history.
func (k *Keeper) yield(ctx context.Context, to identity.ID, name string) error {
	l, linked := k.Mesh.To(to)
	if !linked {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*quick)
	defer cancel()
	roster, err := readmitMethod.Call(ctx, l, wire.None{})
	if err != nil {
		k.Conditions.Raise(health.WentBack, name, fmt.Sprintf("this server's data is not the cluster's, and %s does not take it back: %v", name, err))
		return err
	}
	dir := k.Node.DataDir
	decision := yielding{At: dir.UnusedTime(time.Now()), Epoch: k.Docs.Record.Get().Epoch, To: name, Roster: roster}
	if err := fsutil.Save(dir.Yielding(), decision); err != nil {
		return err
	}
	k.Restart(fmt.Sprintf("This server's data is not the majority's: a disk was put back to an earlier copy. It rejoins through %s", name))
	return nil
}

// readmit lets a server give up its data, if this one's etcd can do without it meanwhile.
func (k *Keeper) readmit(ctx context.Context, from *link.Link, _ wire.None) (cluster.Roster, error) {
	if !from.Peer.IsServer() {
		return cluster.Roster{}, errors.New("only a server has a place in etcd")
	}
	members, err := k.members(ctx)
	if err != nil {
		return cluster.Roster{}, err
	}
	if !k.view(ctx, members, k.Docs.Roster.Get()).Spares(from.Peer.EtcdPeerURL()) {
		return cluster.Roster{}, errors.New("etcd would have no quorum without it")
	}
	return k.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Readmit(from.Peer.Member) })
}

// FinishYielding sets etcd's data aside if the server had decided to, and returns where that is now. etcd must not
// be running.
func FinishYielding(dir datadir.Dir) (folder string, err error) {
	y, err := fsutil.Load[yielding](dir.Yielding())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", fault.Errorf("%w", err).Remedy("delete that file, and the server decides again")
	}
	if y.overruled(dir) {
		return "", fsutil.Remove(dir.Yielding())
	}
	if folder, err = SetAside(dir, y.At); err != nil {
		return "", err
	}
	failpoint.Reach("yield/set-aside")
	if err := errors.Join(fsutil.Save(dir.Roster(), y.Roster), fsutil.Remove(dir.EtcdSeat())); err != nil {
		return "", err
	}
	return folder, fsutil.Remove(dir.Yielding())
}

// overruled reports whether a person has since begun to rebuild the cluster on this disk.
func (y yielding) overruled(dir datadir.Dir) bool {
	record, err := fsutil.Load[cluster.Record](dir.Record())
	return err == nil && record.Epoch != y.Epoch || fsutil.Exists(dir.Restoring()) || fsutil.Exists(dir.ResetMarker())
}
