package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd/membership"
)

// reconcile makes etcd's members follow the roster. Only the leader does, so changes come one at a time.
func (k *Keeper) reconcile(ctx context.Context) error {
	for {
		if own := k.pulse(ctx); own.Member == 0 || own.Member != own.Leader {
			k.reconciler = membership.Reconciler{}
			return nil
		}
		members, err := k.members(ctx)
		if err != nil || settled(members, k.Docs.Roster.Get()) {
			return err
		}
		roster, err := k.Docs.Roster.Fetch(ctx)
		if err != nil {
			return err
		}
		view := k.view(ctx, members, roster)
		action := k.reconciler.Next(time.Now(), view)
		if action.Verb == membership.Wait {
			return nil
		}
		switch err := k.apply(ctx, action); {
		case errors.Is(err, rpctypes.ErrUnhealthy) && len(view.Down()) > 0:
			return fmt.Errorf("etcd will not %s a member while %s is down: start it, or run rove node remove", action.Verb, view.Down()[0])
		case errors.Is(err, rpctypes.ErrMemberLearnerNotReady), errors.Is(err, rpctypes.ErrUnhealthy):
			// The learner is catching up, or etcd wants 5 s of steady peers first.
			if !observe.Sleep(ctx, 250*time.Millisecond) {
				return nil
			}
		case err != nil:
			return fmt.Errorf("%s %s: %w", action.Verb, action.URL, err)
		default:
			k.Log.Info("changed etcd's membership", "change", action.Verb, "member", action.URL)
		}
	}
}

// settled reports whether the voters are exactly the servers.
func settled(members []membership.Member, roster cluster.Roster) bool {
	servers := roster.Servers()
	return len(members) == len(servers) && !slices.ContainsFunc(servers, func(e cluster.Entry) bool {
		return e.Leaving || !slices.ContainsFunc(members, func(m membership.Member) bool { return m.URL == e.EtcdPeerURL() && !m.Learner })
	})
}

func (k *Keeper) apply(ctx context.Context, a membership.Action) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	switch a.Verb {
	case membership.Add:
		_, err = k.Client.MemberAddAsLearner(ctx, []string{a.URL})
	case membership.Promote:
		_, err = k.Client.MemberPromote(ctx, a.Member)
	case membership.Drop:
		_, err = k.Client.MemberRemove(ctx, a.Member)
	case membership.HandOver:
		_, err = k.Client.MoveLeader(ctx, a.Member)
	case membership.Forget:
		_, err = k.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
			for _, server := range r.Servers() {
				if server.EtcdPeerURL() == a.URL {
					r = r.Remove(server.ID())
				}
			}
			return r, nil
		})
	case membership.Wait:
	}
	return err
}

// Dismiss starts the removal of a member. An agent goes at once; a server once etcd has let go of it.
func (k *Keeper) Dismiss(ctx context.Context, id identity.ID) error {
	_, err := k.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		entry, listed := r.ByID(id)
		if !listed || !entry.IsServer() {
			return r.Remove(id), nil
		}
		members, err := k.members(ctx)
		if err != nil {
			return r, err
		}
		if err := k.view(ctx, members, r).CanLose(entry.EtcdPeerURL()); err != nil {
			return r, fault.Errorf("%s %w: %w", entry.Name, datastore.ErrNeeded, err).
				Remedy("first add a server, or start or remove those that are down; rove status shows them")
		}
		return r.Edit(id, func(e *cluster.Entry) { e.Leaving = true }), nil
	})
	return err
}
