package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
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

// resignMethod asks a server with quorum to drop the caller's member, which has this ID and no data.
const resignMethod wire.Method[uint64, wire.None] = "etcd-resign"

// standing is all that a server's next step towards starting etcd depends on.
type standing struct {
	hasData bool
	// learner is the ID in the seat's file.
	learner uint64
	// answered is whether a server with quorum has listed etcd's members, and self is this server's among them.
	answered bool
	self     membership.Member
	// alone is whether the roster has no other server.
	alone bool
}

type step int

const (
	resume step = iota
	// discard is for the data of a learner that was dropped, which never voted.
	discard
	learn
	resign
	awaitTurn
	awaitQuorum
	// refuse is for the only server, whose data is gone.
	refuse
)

func (s standing) next() step {
	switch {
	case s.hasData && s.learner != 0 && s.answered && s.self.ID != s.learner:
		return discard
	case s.hasData:
		return resume // a learner too, if nobody answers: it may have been promoted unawares, and be needed for quorum
	case s.self.Learner:
		return learn
	case s.self.ID != 0:
		return resign
	case s.answered:
		return awaitTurn
	case s.alone:
		return refuse
	}
	return awaitQuorum
}

// Prepare returns etcd's arguments. A server with no data first waits until it is added as a learner.
func (k *Keeper) Prepare(ctx context.Context) (args []string, err error) {
	report := k.Conditions.Reporter(health.Joining, programs.Etcd)
	defer report(nil)
	err = observe.Poll(ctx, func(ctx context.Context) error {
		start, err := k.start(ctx)
		args = k.Node.EtcdArgs(start)
		report(err)
		return err
	})
	return args, err
}

// start takes one step, and fails unless etcd can start after it.
func (k *Keeper) start(ctx context.Context) (start component.EtcdStart, err error) {
	dir := k.Node.DataDir
	start.Token = Token(k.Docs.Record.Get())
	s := standing{hasData: HasData(dir), learner: learnerOf(dir), alone: len(k.Docs.Roster.Get().Servers()) <= 1}
	if s.hasData && s.learner == 0 {
		return start, nil // a voter asks nobody: all may be starting
	}
	members, askErr := mesh.AskServer(ctx, k.Mesh, membersMethod, wire.None{})
	s.answered = askErr == nil
	for _, m := range members {
		if m.URL == k.Node.Member.EtcdPeerURL() {
			s.self = m
		} else {
			start.Others = append(start.Others, m.URL)
		}
	}
	switch s.next() {
	case resume:
		return start, nil
	case learn:
		return start, fsutil.Save(dir.EtcdSeat(), seat{s.self.ID})
	case discard:
		err = Discard(dir)
		k.journal.load()
		return start, cmp.Or(err, errors.New("etcd dropped this server before it had caught up, so it joins again"))
	case resign:
		_, err = mesh.AskServer(ctx, k.Mesh, resignMethod, s.self.ID)
		return start, fmt.Errorf("this server votes in etcd, but %s is empty, so it joins again: %w", dir.Etcd(), cmp.Or(err, errors.New("its vote is given up")))
	case refuse:
		return start, fmt.Errorf("this server belongs to a cluster, but its datastore, %s, is empty; rove will not create another over it: put that folder back, give its datastore-endpoint, or restore a snapshot", dir.Etcd())
	case awaitQuorum:
		return start, fmt.Errorf("waiting for a server with quorum to add this one to etcd: %w", askErr)
	case awaitTurn:
	}
	return start, errors.New("waiting for this server's turn to join etcd; if a voter is down, start it or run rove node remove NAME")
}

// acceptResignation drops a member at the word of its own server. The reconciler then adds that as a learner.
func (k *Keeper) acceptResignation(ctx context.Context, from *link.Link, id uint64) (wire.None, error) {
	members, err := k.members(ctx)
	if err != nil {
		return wire.None{}, err
	}
	if !from.Peer.IsServer() || !slices.Contains(members, membership.Member{ID: id, URL: from.Peer.EtcdPeerURL()}) {
		return wire.None{}, errors.New("that is not the caller's vote")
	}
	k.Log.Info("dropping a voter that has lost its data", "server", from.Peer.Name)
	_, err = k.Client.MemberRemove(ctx, id)
	return wire.None{}, err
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
		if err := k.journal.renew(); err != nil {
			return err
		}
		return fsutil.Remove(k.Node.DataDir.EtcdSeat())
	case i < 0 && askErr == nil:
		k.Process.Restart()
	}
	return nil
}
