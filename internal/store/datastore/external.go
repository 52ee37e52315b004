package datastore

import (
	"context"
	"errors"
	"maps"
	"slices"

	"rove/internal/base/fault"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config/dsn"
	"rove/internal/mesh/addrbook"
)

// ErrNeeded is a server that the cluster cannot do without.
var ErrNeeded = errors.New("cannot be removed")

// External looks after a server's part in a datastore that rove does not run.
type External struct {
	Docs     Docs
	Book     *addrbook.Book
	Endpoint dsn.Endpoint
	// Answers reports whether the datastore did when it was last asked.
	Answers func() bool
	// Alive reports whether a peer answers on its link right now.
	Alive func(identity.ID) bool
	// Suggest is given each other server's node info as a place to dial. It stays out of the book until a link
	// has been judged, or a clone could write its start over the original's.
	Suggest func(addrbook.Entry)
}

// Dismiss removes a member.
func (x *External) Dismiss(ctx context.Context, id identity.ID) error {
	_, err := x.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		if servers := r.Servers(); len(servers) == 1 && servers[0].ID() == id {
			return r, fault.Errorf("%s %w: it is the last server", servers[0].Name, ErrNeeded).Remedy("first add another")
		}
		return r.Remove(id), nil
	})
	return err
}

// Describe describes the datastore. How many failures that can take is its own affair.
func (x *External) Describe(context.Context) *Status {
	return &Status{Kind: string(x.Endpoint.Kind), Location: x.Endpoint.String(), Quorum: x.Answers(), Members: []EtcdMember{}}
}

// Meet shows that this server is alive, leaves its node info in the datastore, and takes the other servers'. They
// so find each other wherever they move.
func (x *External) Meet(ctx context.Context) error {
	own := x.Book.Own()
	for _, signed := range x.Docs.NodeInfos.Get() {
		if entry, err := signed.Open(x.Book.CA()); err == nil && entry.ID() != own.ID() {
			x.Suggest(entry)
		}
	}
	if err := x.answerChallenges(ctx); err != nil {
		return err
	}
	if slices.Equal(x.Docs.NodeInfos.Get()[own.ID()].NodeInfo, own.Signed.NodeInfo) {
		return nil
	}
	_, err := x.Docs.NodeInfos.Update(ctx, func(old NodeInfos) (NodeInfos, error) {
		infos := NodeInfos{}
		maps.Copy(infos, old)
		infos[own.ID()] = own.Signed
		maps.DeleteFunc(infos, func(_ identity.ID, signed addrbook.Signed) bool {
			entry, err := signed.Open(x.Book.CA())
			return err == nil && x.Book.Bars(entry.Claim)
		})
		return infos, nil
	})
	return err
}

// answerChallenges vouches for this server, and for a live one that may only have lost its way to the datastore.
func (x *External) answerChallenges(ctx context.Context) error {
	for _, server := range x.Docs.Roster.Get().Servers() {
		id := server.ID()
		if !server.Challenged || id != x.Book.Own().ID() && !x.Alive(id) {
			continue
		}
		if _, err := x.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
			return r.Edit(id, func(e *cluster.Entry) { e.Challenged = false }), nil
		}); err != nil {
			return err
		}
	}
	return nil
}
