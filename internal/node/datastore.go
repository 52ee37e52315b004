package node

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config/dsn"
	"rove/internal/mesh/addrbook"
	"rove/internal/node/enrol"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/snapshots"
)

// keeper looks after a server's part in its datastore.
type keeper interface {
	// Dismiss starts the removal of a member.
	Dismiss(context.Context, identity.ID) error
	Describe(context.Context) *datastore.Status
}

func (p *controlPlane) startDatastore() error {
	agentSecret, err := enrol.AgentSecret(p.config)
	if err != nil {
		return err
	}
	if p.store.Kind == dsn.Embedded {
		k := &etcd.Keeper{Node: p.spec, Client: p.storage.client.Client, Docs: p.docs, Mesh: p.mesh, Conditions: p.conditions, Log: p.log}
		k.Process, p.keeper = p.storage.runEtcd(k.Prepare), k
		p.spawn(k.Run)
	} else {
		p.startExternal()
	}

	report := p.conditions.Reporter(health.Datastore, "")
	report(errors.New("waiting for the datastore"))
	p.spawn(func(ctx context.Context) {
		p.docs.Record.Follow(ctx, func(err error) {
			// The datastore is another cluster's, or the cluster has been restored without this server.
			if err != nil && cluster.AsRefusal(err).Reason != cluster.Busy {
				p.fail(err)
			}
			report(err)
			p.stored.Set(err == nil)
		})
	})
	p.spawn(func(ctx context.Context) { p.docs.Roster.Follow(ctx, func(error) {}) })
	p.spawn(func(ctx context.Context) {
		if observe.Poll(ctx, func(ctx context.Context) error { return p.state(ctx, agentSecret) }) == nil {
			p.console.Done("The datastore answers: %s", p.store)
			observe.Loop{Inputs: on(p.docs.Record), Step: func(context.Context) error {
				p.recorded.Set(p.docs.Record.Get().Settings.Addons)
				return nil
			}}.Run(ctx)
		}
	})
	p.reconcile("the roster", observe.Loop{Inputs: on(p.docs.Roster, p.book), Step: p.accountForPeers})
	if !p.config.Snapshots.Disabled {
		p.spawn(func(ctx context.Context) { p.taker().OnSchedule(ctx, p.conditions.Reporter(health.SnapshotFailed, "")) })
	}
	return nil
}

func (p *controlPlane) startExternal() {
	x := &datastore.External{Docs: p.docs, Book: p.book, Endpoint: p.store, Answers: p.stored.Get, Suggest: p.mesh.Rumour}
	p.keeper = x
	p.spawn(func(ctx context.Context) { p.docs.NodeInfos.Follow(ctx, func(error) {}) })
	p.reconcile("this server's node info in the datastore", observe.Loop{
		Inputs: on(p.book, p.docs.NodeInfos, p.docs.Roster, &p.stored), Every: 10 * time.Second,
		Step: func(ctx context.Context) error {
			if !p.stored.Get() {
				return nil // and nothing is written to a datastore that may be another cluster's
			}
			return x.Meet(ctx)
		},
	})
	if kine := p.storage.kine; kine != nil && p.store.Shared() {
		// Its connections from an address that is gone would hang for many minutes.
		held := p.host.Address.Get().Usable
		p.reconcile("the database's connections", observe.Loop{Inputs: on(&p.host.Address), Step: func(context.Context) error {
			now := p.host.Address.Get().Usable
			if slices.ContainsFunc(held, func(a netip.Addr) bool { return !slices.Contains(now, a) }) {
				kine.Restart()
			}
			held = now
			return nil
		}})
	}
}

// state writes the cluster-wide settings that this server was started with.
func (p *controlPlane) state(ctx context.Context, agentSecret string) error {
	_, err := p.docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.WithTLSNames(p.config.TLSNames), nil })
	if err == nil {
		_, err = p.docs.Record.Update(ctx, func(r cluster.Record) (cluster.Record, error) {
			r.AgentSecret, r.Settings.Addons = cmp.Or(agentSecret, r.AgentSecret), r.Settings.Addons.With(p.config.Cluster.Addons)
			return r, nil
		})
	}
	return err
}

// accountForPeers enters the members that the roster has lost, as by a restore from before they joined.
func (p *controlPlane) accountForPeers(ctx context.Context) error {
	var members []cluster.Member
	for _, peer := range p.book.Peers() {
		members = append(members, peer.Member)
	}
	if roster := p.docs.Roster.Get(); reflect.DeepEqual(roster, roster.Accounting(members)) {
		return nil
	}
	_, err := p.docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Accounting(members), nil })
	return err
}

func (p *controlPlane) taker() snapshots.Taker {
	return snapshots.Taker{
		Config: p.config, Node: p.spec.Member.Name, Store: p.storage.client, Record: p.disk.Record,
		NodeInfos: func() []addrbook.Signed { return p.book.Stored().NodeInfos },
	}
}
