package etcd

import (
	"context"
	"fmt"
	"slices"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/cluster"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd/membership"
)

// pulse is how one server's etcd is doing.
type pulse struct {
	// Steady means that its process has stayed up for a while.
	Steady bool `json:"steady"`
	// Empty means that it has no data, and so may be added.
	Empty bool `json:"blank"`
	// Member is zero unless etcd answers, and Leader unless it knows of one.
	Member uint64 `json:"member,omitempty"`
	Leader uint64 `json:"leader,omitempty"`
}

func (k *Keeper) status(ctx context.Context) (*clientv3.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, quick/2)
	defer cancel()
	return clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(k.Client, k.Client.ActiveConnection()), k.Client).Status(ctx, "")
}

func (k *Keeper) running() bool { return k.Process.Running() }

func (k *Keeper) pulse(ctx context.Context) pulse {
	if !k.running() {
		return pulse{Empty: !HasData(k.Node.DataDir)}
	}
	p := pulse{Steady: k.Process.Steady()}
	if status, err := k.status(ctx); err == nil {
		p.Member, p.Leader = status.Header.MemberId, status.Leader
	}
	return p
}

// view asks each server how it is doing.
func (k *Keeper) view(ctx context.Context, members []membership.Member, roster cluster.Roster) membership.View {
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	entries := roster.Servers()
	v := membership.View{Self: k.Node.Member.EtcdPeerURL(), Members: members, Servers: make([]membership.Server, len(entries))}
	var wg sync.WaitGroup
	for i, e := range entries {
		wg.Go(func() {
			v.Servers[i] = membership.Server{Name: e.Name, URL: e.EtcdPeerURL(), Leaving: e.Leaving, Reachable: k.reachable(ctx, e, members)}
		})
	}
	wg.Wait()
	return v
}

func (k *Keeper) reachable(ctx context.Context, server cluster.Entry, members []membership.Member) bool {
	var p pulse
	if l, linked := k.Mesh.To(server.ID()); linked {
		p, _ = pulseMethod.Call(ctx, l, wire.None{})
	} else if server.ID() == k.Node.Member.ID() {
		p = k.pulse(ctx)
	}
	switch i := slices.IndexFunc(members, func(m membership.Member) bool { return m.URL == server.EtcdPeerURL() }); {
	case i < 0:
		return p.Empty
	case members[i].Learner:
		return p.Member == members[i].ID || p.Steady // it answers nothing while it takes a snapshot
	default:
		return p.Member == members[i].ID
	}
}

// Describe returns etcd as this server sees it, with or without quorum, or nil if it does not answer.
func (k *Keeper) Describe(ctx context.Context) *datastore.Status {
	own := k.pulse(ctx)
	if own.Member == 0 {
		return nil
	}
	members, err := k.members(ctx, clientv3.WithSerializable())
	if err != nil {
		return nil
	}
	v := k.view(ctx, members, k.Docs.Roster.Get())
	d := &datastore.Status{Kind: "etcd", Quorum: own.Leader != 0 && v.Tolerance() >= 0, Tolerates: max(0, v.Tolerance())}
	for _, s := range v.Servers {
		described := datastore.EtcdMember{Name: s.Name, State: datastore.Queued, Reachable: s.Reachable}
		if i := slices.IndexFunc(members, func(m membership.Member) bool { return m.URL == s.URL }); i >= 0 {
			described.ID, described.State = fmt.Sprintf("%x", members[i].ID), datastore.Voter
			if members[i].Learner {
				described.State = datastore.Learner
			}
			if members[i].ID == own.Leader {
				d.Leader = s.Name
			}
		}
		if s.Leaving {
			described.State = datastore.Leaving
		}
		d.Members = append(d.Members, described)
	}
	return d
}
