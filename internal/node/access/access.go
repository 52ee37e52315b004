// Package access gives out kubeconfigs, and takes them back.
package access

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/cluster"
	"rove/internal/kube/controlplane"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
)

// refresh has another server read the roster, and act on it, now.
const refresh wire.Method[wire.None, wire.None] = "refresh-access"

// refreshLimit is within what the gateway allows a caller that has revoked itself.
const refreshLimit = 3 * time.Second

// Service answers a server's commands about access.
type Service struct {
	Roster   *datastore.Doc[cluster.Roster]
	Files    *controlplane.Files
	Mesh     *mesh.Mesh
	Bindings Bindings
	// Enforce has this server's API server go by the roster as it is now.
	Enforce func(context.Context) error
	// Note adds to the history.
	Note func(kind report.EventKind, subject, message string)
}

// Register makes api answer them, and other servers able to hurry this one.
func (s Service) Register(api *adminapi.Server) {
	adminapi.Answer(api, adminapi.GetKubeconfig, s.kubeconfig)
	adminapi.Share(api, report.GrantAccess, s.grant)
	adminapi.Show(api, report.ListAccess, s.list)
	adminapi.Share(api, report.RevokeAccess, s.revoke)
	adminapi.Share(api, report.ResumeAccess, s.resume)
	wire.Handle(&s.Mesh.Calls, refresh, func(ctx context.Context, l *link.Link, _ wire.None) (wire.None, error) {
		if !l.Peer.IsServer() {
			return wire.None{}, errors.New("only a server may ask that")
		}
		return wire.None{}, s.refresh(ctx)
	})
}

func (s Service) epoch() uint64 { return s.Files.Record.Get().Epoch }

func (s Service) list(ctx context.Context, _ wire.None) ([]report.Grant, error) {
	roster, err := s.Roster.Fetch(ctx)
	grants := []report.Grant{}
	for _, g := range roster.Grants {
		grants = append(grants, s.describe(g))
	}
	return grants, needsDatastore(err)
}

func (s Service) describe(g cluster.Grant) report.Grant {
	described := report.Grant{Name: g.Name, Role: g.Role, Namespace: g.Namespace, Created: g.Created, Expires: g.Expires, State: report.Active}
	switch {
	case clock.Now().After(g.Expires):
		described.State = report.Expired
	case g.Epoch != s.epoch():
		described.State = report.Suspended
	}
	return described
}

func (s Service) revoke(ctx context.Context, which report.GrantSelection) (report.AccessChange, error) {
	if which.Shared {
		return s.revokeShared(ctx)
	}
	var revoked cluster.Grant
	_, err := s.Roster.Update(ctx, func(r cluster.Roster) (_ cluster.Roster, err error) {
		revoked, err = find(r, which.Name)
		return r.WithoutGrants(func(g cluster.Grant) bool { return g.ID == revoked.ID }), err
	})
	if err != nil {
		return report.AccessChange{}, needsDatastore(err)
	}
	s.Note(report.Access, revoked.Name, "revoked the access of "+revoked.Name)
	return s.spread(ctx, revoked.Name), nil
}

func (s Service) revokeShared(ctx context.Context) (report.AccessChange, error) {
	_, err := s.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		return r.WithoutSharedAdmins(clock.Now()), s.checkServers(r)
	})
	if err != nil {
		return report.AccessChange{}, needsDatastore(err)
	}
	s.Note(report.Access, cluster.SharedAdmin, "revoked every copy of the servers' own kubeconfigs")
	return s.spread(ctx, cluster.SharedAdmin), nil
}

func (s Service) resume(ctx context.Context, which report.GrantSelection) (report.AccessChange, error) {
	var names []string
	_, err := s.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		if _, err := find(r, which.Name); err != nil && !which.All {
			return r, err
		}
		meant := func(g cluster.Grant) bool {
			return (which.All || g.Name == which.Name) && s.describe(g).State == report.Suspended
		}
		names = []string{}
		for _, g := range r.Grants {
			if meant(g) {
				names = append(names, g.Name)
			}
		}
		return r.Resumed(s.epoch(), meant), nil
	})
	if err != nil {
		return report.AccessChange{}, needsDatastore(err)
	}
	for _, name := range names {
		s.Note(report.Access, name, "resumed the access of "+name)
	}
	return s.spread(ctx, names...), nil
}

func find(r cluster.Roster, name string) (cluster.Grant, error) {
	g, found := r.Grant(name)
	if !found {
		return g, fault.Errorf("there is no grant %q", name).Remedy("rove access list shows them")
	}
	return g, nil
}

// checkServers refuses while a server is of a version that would let revoked certificates in, and drop the roster's grants.
func (s Service) checkServers(r cluster.Roster) error {
	var older []string
	for _, server := range r.Servers() {
		peer, _ := s.Mesh.Book.Peer(server.ID())
		if server.ID() != s.Files.Node.Member.ID() && !peer.Capabilities.Has(cluster.KeepsGrants) {
			older = append(older, server.Name)
		}
	}
	if older != nil {
		return fault.Errorf("these servers are not known to run a version that can take access back: %s", strings.Join(older, ", ")).
			Remedy("start and upgrade them, or remove them")
	}
	return nil
}

func needsDatastore(err error) error {
	if errors.Is(err, datastore.ErrSilent) {
		return fault.Errorf("grants are kept in the datastore: %w", err).Remedy("start more servers; rove status shows what is missing")
	}
	return err
}

// spread has every server take a change up at once, and says which have.
func (s Service) spread(ctx context.Context, names ...string) report.AccessChange {
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	servers := s.Roster.Get().Servers()
	errs := make([]error, len(servers))
	var calls sync.WaitGroup
	for i, server := range servers {
		calls.Go(func() { errs[i] = s.hurry(ctx, server) })
	}
	calls.Wait()
	change := report.AccessChange{Names: names, Servers: []string{}, Unanswered: []remote.Silence{}}
	for i, server := range servers {
		if errs[i] != nil {
			change.Unanswered = append(change.Unanswered, remote.Silence{Node: server.Name, Error: errs[i].Error()})
		} else {
			change.Servers = append(change.Servers, server.Name)
		}
	}
	slices.Sort(change.Servers)
	return change
}

func (s Service) hurry(ctx context.Context, server cluster.Entry) error {
	if server.ID() == s.Files.Node.Member.ID() {
		return s.refresh(ctx)
	}
	l, linked := s.Mesh.To(server.ID())
	if !linked {
		return errors.New("there is no link to it")
	}
	_, err := refresh.Call(ctx, l, wire.None{})
	return err
}

func (s Service) refresh(ctx context.Context) error {
	if _, err := s.Roster.Fetch(ctx); err != nil {
		return err
	}
	return errors.Join(s.Files.Ensure(ctx), s.Enforce(ctx))
}
