package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/wire"
	"rove/internal/store/etcd/membership"
)

// seat is on disk while the data there is a learner's.
//
// A learner that was dropped must lose its data before it is added again: if it answered under its old ID,
// the leader would take that for its own removal, and exit. So only a server with no data is ever added.
type seat struct {
	Learner uint64 `json:"learner"`
}

// learnerOf returns the ID of the learner whose data is on disk, or zero for a voter's.
func learnerOf(dir datadir.Dir) uint64 {
	s, _ := fsutil.Load[seat](dir.EtcdSeat())
	return s.Learner
}

// Prepare returns etcd's arguments. A server with no data first waits until it is added as a learner.
func (k *Keeper) Prepare(ctx context.Context) (args []string, err error) {
	report := k.Conditions.Reporter(health.Joining, component.Etcd)
	defer report(nil)
	err = observe.Poll(ctx, func(ctx context.Context) error {
		start, err := k.start(ctx)
		args = k.Node.EtcdArgs(start)
		report(err)
		return err
	})
	return args, err
}

func (k *Keeper) start(ctx context.Context) (start component.EtcdStart, err error) {
	dir, url := k.Node.DataDir, k.Node.Member.EtcdPeerURL()
	start.Token = Token(k.Docs.Record.Get())
	if HasData(dir) && learnerOf(dir) == 0 {
		return start, nil
	}
	members, askErr := mesh.AskServer(ctx, k.Mesh, membersMethod, wire.None{})
	var self membership.Member
	for _, m := range members {
		if m.URL == url {
			self = m
		} else {
			start.Others = append(start.Others, m.URL)
		}
	}
	if askErr == nil && self.ID != learnerOf(dir) && HasData(dir) {
		if err := Discard(dir); err != nil { // a dropped learner's, which never voted
			return start, err
		}
	}
	others := slices.ContainsFunc(k.Docs.Roster.Get().Servers(), func(e cluster.Entry) bool { return e.EtcdPeerURL() != url })
	switch {
	case HasData(dir):
		// Also if nobody answers: it may have been promoted unawares, and be needed for quorum.
		return start, nil
	case self.Learner:
		return start, fsutil.Save(dir.EtcdSeat(), seat{self.ID})
	case !others:
		return start, fmt.Errorf("this server belongs to a cluster, but its datastore, %s, is empty; rove will not create another over it: put that folder back, give its datastore-endpoint, or restore a snapshot", dir.Etcd())
	case self.ID != 0:
		return start, fmt.Errorf("this server votes in etcd, but its data, %s, is gone: stop rove, run rove reset --identity, and join again", dir.Etcd())
	case askErr != nil:
		return start, fmt.Errorf("waiting for a server with quorum to add this one to etcd: %w", askErr)
	}
	return start, errors.New("waiting for this server's turn to join etcd; if a voter is down, start it or run rove node remove NAME")
}

// watchSeat notices when this server's learner is promoted, or dropped.
func (k *Keeper) watchSeat(ctx context.Context) error {
	id := learnerOf(k.Node.DataDir)
	if id == 0 || !k.running() {
		return nil
	}
	members, askErr := mesh.AskServer(ctx, k.Mesh, membersMethod, wire.None{})
	if askErr != nil {
		members, _ = k.members(ctx, clientv3.WithSerializable())
	}
	switch i := slices.IndexFunc(members, func(m membership.Member) bool { return m.ID == id }); {
	case i >= 0 && !members[i].Learner:
		return fsutil.Remove(k.Node.DataDir.EtcdSeat())
	case i < 0 && askErr == nil:
		k.Process.Restart()
	}
	return nil
}
