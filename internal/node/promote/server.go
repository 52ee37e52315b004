// Package promote makes an agent a server in place. The roster decides: once that lists the node as a server, any server
// that is linked to it hands it the cluster's keys, so the change is finished whatever stops half-way.
package promote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/clusterstate"
	"rove/internal/mesh/join"
	"rove/internal/mesh/upload"
	"rove/internal/mesh/wire"
	"rove/internal/node/promote/promoteapi"
	"rove/internal/store/datastore"
)

// The calls that a server makes on an agent.
const (
	// checkMethod returns the names of the settings of servers that the node would have.
	checkMethod wire.Method[wire.None, []string] = "promote-check"
	// becomeMethod goes on to upload a join.Welcome, which may be too large for a request.
	becomeMethod wire.Method[wire.None, wire.None] = "promote"
)

// Server is a server's part in a promotion.
type Server struct {
	Mesh   *mesh.Mesh
	Roster clusterstate.Document[cluster.Roster]
	// Embedded is whether the datastore is rove's own etcd.
	Embedded bool
	// Tuning names the settings of this server that every server ought to have.
	Tuning    []string
	Datastore func(context.Context) *datastore.Status
	// Admit returns what a member needs in order to be a server, once this one is ready for another.
	Admit func(context.Context, cluster.Applicant) (join.Welcome, error)
}

// Promote lists a node as a server, if nothing speaks against that.
func (s Server) Promote(ctx context.Context, name string) (promoteapi.Progress, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	roster, err := s.Roster.Fetch(ctx)
	if err != nil {
		return promoteapi.Progress{}, err
	}
	entry, listed := roster.ByName(name)
	if !listed {
		return promoteapi.Progress{}, errNoNode(name)
	}
	if entry.IsServer() {
		return s.Progress(ctx, name)
	}
	warnings, err := s.check(ctx, entry.Member)
	if err != nil {
		return promoteapi.Progress{}, err
	}
	if _, err := s.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Promote(entry.ID()) }); err != nil {
		return promoteapi.Progress{}, err
	}
	progress, err := s.Progress(ctx, name)
	progress.Warnings = warnings
	return progress, err
}

func errNoNode(name string) error {
	return fault.Errorf("the cluster has no node %q", name).Remedy("rove status lists them")
}

func (s Server) check(ctx context.Context, agent cluster.Member) (warnings []string, _ error) {
	if !s.Embedded {
		return nil, fault.Errorf("this cluster's datastore is not rove's own etcd, and only its owner can let %s in", agent.Name).
			Remedy("remove the node, reset its identity, and start it as a server with the datastore-endpoint")
	}
	l, linked := s.Mesh.To(agent.ID())
	if !linked {
		return nil, fault.Errorf("%s does not answer", agent.Name).Remedy("start it, and run the command again")
	}
	peer, _ := s.Mesh.Book.Peer(agent.ID())
	if err := suitable(peer.Entry, l.Remote.Addr(), s.Mesh.Book.Entries()); err != nil {
		return nil, err
	}
	if err := roomInEtcd(s.Datastore(ctx)); err != nil {
		return nil, err
	}
	tuning, err := checkMethod.Call(ctx, l, wire.None{})
	if err != nil {
		return nil, fmt.Errorf("%s could not run as a server: %w", agent.Name, err)
	}
	if lacking := slices.DeleteFunc(slices.Clone(s.Tuning), func(name string) bool { return slices.Contains(tuning, name) }); len(lacking) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s has %s, and %s has not; add them to its %s, and restart it",
			s.Mesh.Book.Own().Name, strings.Join(lacking, ", "), agent.Name, config.DefaultFile))
	}
	return warnings, nil
}

// suitable returns why an agent whose link comes from an address could not be a server among these members.
func suitable(agent addrbook.Entry, from netip.Addr, members []addrbook.Entry) error {
	if !agent.Capabilities.Has(cluster.TakesPromotion) {
		return fault.Errorf("the rove on %s is from before rove node promote", agent.Name).Remedy("upgrade it first")
	}
	if !slices.Contains(slices.Concat(agent.Addresses, agent.External), from.WithZone("")) {
		return fault.Errorf("%s is behind NAT, at %s, where other nodes could not call a server", agent.Name, from).
			Remedy("forward TCP 6443 to it, and give it node-external-ip %s", from)
	}
	for _, other := range members {
		if other.ID() == agent.ID() {
			continue
		}
		if err := serves(agent.Build, other); err != nil {
			return fault.Errorf("%s could not be a server beside %s: %w", agent.Name, other.Name, err).Remedy("upgrade it first")
		}
	}
	return nil
}

func serves(build version.Build, other addrbook.Entry) error {
	if other.IsServer() {
		return build.Reads(other.Build)
	}
	return build.Serves(other.Build, false)
}

// roomInEtcd returns why etcd would not add a member now.
func roomInEtcd(status *datastore.Status) error {
	if status == nil || !status.Quorum {
		return errors.New("etcd has no quorum")
	}
	for _, m := range status.Members {
		if m.State == datastore.Voter && !m.Reachable {
			return fault.Errorf("etcd adds no member while the server %s is down", m.Name).Remedy("start it, or run rove node remove %s", m.Name)
		}
	}
	return nil
}

// Progress says how far a server has come.
func (s Server) Progress(ctx context.Context, name string) (promoteapi.Progress, error) {
	roster := s.Roster.Get()
	entry, listed := roster.ByName(name)
	if !listed {
		return promoteapi.Progress{}, errNoNode(name)
	}
	p := promoteapi.Progress{Name: name, Stage: promoteapi.Restarting, Answers: s.Mesh.Reaches(entry.ID()), Servers: len(roster.Servers())}
	isServer, serving := s.standing(entry.Member)
	votes := !s.Embedded
	if status := s.Datastore(ctx); status != nil {
		p.Tolerates = status.Tolerates
		votes = votes || slices.ContainsFunc(status.Members, func(m datastore.EtcdMember) bool { return m.Name == name && m.State == datastore.Voter })
	}
	switch {
	case !isServer:
	case !votes:
		p.Stage = promoteapi.JoiningEtcd
	case !serving:
		p.Stage = promoteapi.StartingAPI
	default:
		p.Stage = promoteapi.Done
	}
	return p, nil
}

// standing reports whether a member runs as a server, and whether its API is ready.
func (s Server) standing(m cluster.Member) (isServer, serving bool) {
	if m.ID() == s.Mesh.Self.Key.ID() {
		return true, s.Mesh.Serving.Get()
	}
	peer, _ := s.Mesh.Book.Peer(m.ID())
	return peer.IsServer(), slices.ContainsFunc(s.Mesh.Servers(), func(l mesh.Linked) bool { return l.ID == m.ID() && l.Serving })
}

// Run finishes promotions until ctx ends.
func (s Server) Run(ctx context.Context, report func(error)) {
	observe.Loop{Inputs: []observe.Source{s.Roster, s.Mesh}, Report: report, Step: func(ctx context.Context) (err error) {
		for _, server := range s.Roster.Get().Servers() {
			if l, linked := s.Mesh.To(server.ID()); linked && !l.Peer.IsServer() && !server.Leaving {
				err = errors.Join(err, s.handOver(ctx, l))
			}
		}
		return err
	}}.Run(ctx)
}

// handOver gives away the cluster's keys, and so goes only by the datastore's own word.
func (s Server) handOver(ctx context.Context, to mesh.Linked) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	roster, err := s.Roster.Fetch(ctx)
	if err != nil {
		return err
	}
	entry, listed := roster.ByID(to.ID)
	if !listed || !entry.IsServer() || entry.Leaving {
		return nil
	}
	welcome, err := s.Admit(ctx, cluster.Applicant{Key: entry.Key, Name: entry.Name, Role: cluster.Server})
	if err != nil {
		return err
	}
	if err := send(ctx, to, welcome); err != nil && to.Life().Err() == nil {
		return fmt.Errorf("%s: %w", entry.Name, err)
	}
	return nil
}

func send(ctx context.Context, to wire.Opener, w join.Welcome) error {
	text, err := json.Marshal(w)
	if err != nil {
		return err
	}
	_, conn, err := becomeMethod.Stream(ctx, to, wire.None{})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, err = upload.Send[wire.None](conn, bytes.NewReader(text))
	return err
}
