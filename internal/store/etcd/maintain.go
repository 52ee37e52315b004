package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/store/etcd/membership"
)

// worthFreeing is the waste below which a database is left alone, since a member stands still while it
// is defragmented.
const worthFreeing = 64 << 20

// maintain gives back the space that compaction has freed, and clears a space alarm once there is room.
// The API server compacts every five minutes, except under an alarm, when it cannot write that it has.
func (k *Keeper) maintain(ctx context.Context) error {
	status, err := k.status(ctx)
	if err != nil || status.Leader == 0 || status.IsLearner {
		return nil // the datastore's own condition says what is wrong
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if len(status.Errors) > 0 {
		return k.relieve(ctx, status)
	}
	k.Conditions.Clear(health.DatastoreFull, "")
	if waste := status.DbSize - status.DbSizeInUse; waste > worthFreeing && waste > status.DbSizeInUse && k.myTurn(time.Now()) {
		return k.defragment(ctx)
	}
	return nil
}

// myTurn gives each server a minute of its own, so that they do not all stand still together.
func (k *Keeper) myTurn(now time.Time) bool {
	servers := k.Docs.Roster.Get().Servers()
	place := slices.IndexFunc(servers, func(e cluster.Entry) bool { return e.Seat == k.Node.Member.Seat })
	return place >= 0 && int(now.Unix()/60)%len(servers) == place
}

func (k *Keeper) defragment(ctx context.Context) error {
	k.Log.Info("defragmenting etcd")
	_, err := pb.NewMaintenanceClient(k.Client.ActiveConnection()).Defragment(ctx, &pb.DefragmentRequest{})
	return err
}

func (k *Keeper) relieve(ctx context.Context, status *clientv3.StatusResponse) error {
	alarms, err := k.Client.AlarmList(ctx)
	if err != nil || !slices.ContainsFunc(alarms.Alarms, func(a *pb.AlarmMember) bool { return a.Alarm == pb.AlarmType_NOSPACE }) {
		return err
	}
	k.Conditions.Raise(health.DatastoreFull, "", fmt.Sprintf("etcd has reached its limit of %d MiB, and takes only reads and deletions", status.DbSizeQuota>>20))
	if revision := status.Header.Revision; revision != k.tidied {
		if _, err := k.Client.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return err
		}
		if err := k.defragment(ctx); err != nil {
			return err
		}
		k.tidied = revision
		if status, err = k.status(ctx); err != nil {
			return err
		}
	}
	if status.DbSize > status.DbSizeQuota/10*9 {
		return nil
	}
	// Each member clears its own alarm, and that of any that has since left.
	members, err := k.members(ctx)
	for _, alarm := range alarms.Alarms {
		left := !slices.ContainsFunc(members, func(m membership.Member) bool { return m.ID == alarm.MemberID })
		if err == nil && alarm.Alarm == pb.AlarmType_NOSPACE && (left || alarm.MemberID == status.Header.MemberId) {
			k.tidied = 0
			_, err = k.Client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm))
		}
	}
	return err
}
