package backend

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/clusterstate"
	"rove/internal/store/datastore"
)

// Sync follows the cluster's documents in the datastore, and writes there what this server has to add.
type Sync struct {
	Config config.Config
	// AgentSecret is the agent token that this server was given, or empty.
	AgentSecret string
	Docs        datastore.Docs
	Book        *addrbook.Book
	Conditions  *health.Conditions
	// Live returns all the members that are linked to a server, or none. Links wakes when that may have changed.
	Live  func() []addrbook.Entry
	Links observe.Source
	// Fail ends the node.
	Fail func(error)
	// Dismiss starts the removal of a member.
	Dismiss func(context.Context, identity.ID) error
	// Addons is set to the cluster's.
	Addons *observe.Value[cluster.Addons]

	// Stored is whether the datastore answers, and holds this cluster.
	Stored observe.Value[bool]
	// Stated is whether the settings that this server was started with have been written there.
	Stated observe.Value[bool]
}

// Run runs until ctx ends.
func (s *Sync) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { s.followRecord(ctx) })
	wg.Go(func() { s.Docs.Roster.Follow(ctx, func(error) {}) })
	wg.Go(func() { s.Docs.State.Follow(ctx, func(error) {}) })
	wg.Go(func() { s.keepState(ctx) })
	wg.Go(func() { s.followAddons(ctx) })
	wg.Go(func() { s.stateBackend(ctx) })
	wg.Go(func() { s.keepTokenFiles(ctx) })
	observe.Loop{Inputs: []observe.Source{s.Docs.Roster, s.Book, s.Links}, Step: s.accountForPeers, Report: s.Conditions.Retrying("the roster")}.Run(ctx)
	wg.Wait()
}

func (s *Sync) followRecord(ctx context.Context) {
	report := s.Conditions.Reporter(health.Datastore, "")
	report(errors.New("waiting for the datastore"))
	s.Docs.Record.Follow(ctx, func(err error) {
		// The datastore is another cluster's, or the cluster has been restored without this server.
		if err != nil && cluster.AsRefusal(err).Reason != cluster.Busy {
			s.Fail(err)
		}
		report(err)
		s.Stored.Set(err == nil)
	})
}

func (s *Sync) followAddons(ctx context.Context) {
	if observe.Poll(ctx, s.writeSettings) != nil {
		return
	}
	s.Stated.Set(true)
	observe.Loop{Inputs: []observe.Source{s.Docs.Record}, Step: func(context.Context) error {
		settings := s.Docs.Record.Get().Settings
		s.Addons.Set(settings.Addons)
		overruled := map[string]string{}
		for _, difference := range settings.Frontend.Differences(s.Config.Cluster.Frontend) {
			name, _, _ := strings.Cut(difference, " ")
			overruled[name] = difference + ", since another server has started"
		}
		s.Conditions.Replace(health.Overruled, overruled)
		return nil
	}}.Run(ctx)
}

// writeSettings writes the cluster-wide settings that this server was started with.
func (s *Sync) writeSettings(ctx context.Context) error {
	_, err := s.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.WithTLSNames(s.Config.TLSNames), nil })
	if err != nil {
		return err
	}
	_, err = s.Docs.Record.Update(ctx, func(r cluster.Record) (cluster.Record, error) {
		r.AgentSecret = cmp.Or(s.AgentSecret, r.AgentSecret)
		r.Settings.Addons = r.Settings.Addons.With(s.Config.Cluster.Addons)
		r.Settings.Frontend = r.Settings.Frontend.With(s.Config.Cluster.Frontend, time.Now())
		return r, nil
	})
	return err
}

func (s *Sync) keepTokenFiles(ctx context.Context) {
	observe.Reconciler[cluster.Record]{
		Want: s.Docs.Record, Resync: credentials.CheckEvery(), Report: s.Conditions.Retrying("the tokens' files"),
		Apply: func(_ context.Context, r cluster.Record) error { return datastore.WriteTokens(s.Config.DataDir, r) },
	}.Run(ctx)
}

func (s *Sync) state() clusterstate.Keeper {
	return clusterstate.Keeper{Book: s.Book, Record: s.Docs.Record, Roster: s.Docs.Roster, State: s.Docs.State, Dismiss: s.Dismiss}
}

// keepState writes the cluster state, but not to a datastore that may be another cluster's.
func (s *Sync) keepState(ctx context.Context) {
	state := s.state()
	observe.Loop{Inputs: append(state.Inputs(), &s.Stored), Report: s.Conditions.Retrying("the cluster state"), Step: func(ctx context.Context) error {
		if !s.Stored.Get() {
			state.Learn()
			return nil
		}
		return state.Write(ctx)
	}}.Run(ctx)
}

// accountForPeers enters the members that the roster has lost, as by a restore from before they joined.
func (s *Sync) accountForPeers(ctx context.Context) error {
	if roster := s.Docs.Roster.Get(); reflect.DeepEqual(roster, roster.Accounting(s.peers())) {
		return nil
	}
	_, err := s.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		if err := s.state().Refresh(ctx); err != nil {
			return r, err
		}
		return r.Accounting(s.peers()), nil
	})
	return err
}

func (s *Sync) peers() (seen []cluster.Sighting) {
	live := map[identity.ID]bool{}
	for _, entry := range s.Live() {
		live[entry.ID()] = true
	}
	for _, peer := range s.Book.Peers() {
		seen = append(seen, cluster.Sighting{Claim: peer.Claim, Live: live[peer.ID()]})
	}
	return seen
}
