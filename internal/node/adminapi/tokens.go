package adminapi

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
)

// Tokens answers the commands about tokens.
type Tokens struct {
	Config config.Config
	Docs   datastore.Docs
	Book   *addrbook.Book
	// SaveSnapshot takes one under a name, and returns where it is.
	SaveSnapshot func(ctx context.Context, name string) ([]string, error)
}

// Register makes s answer them.
func (t Tokens) Register(s *Server) {
	Answer(s, CreateToken, t.create)
	Answer(s, ListTokens, t.list)
	Answer(s, DeleteToken, t.delete)
	Answer(s, RotateToken, t.rotate)
}

func (t Tokens) create(ctx context.Context, r TokenRequest) (NewToken, error) {
	secret, now := token.NewSecret(), clock.Plausible()
	created := cluster.JoinToken{Key: token.Derive(secret), Description: r.Description}
	if r.TTL > 0 {
		created.Expires = now.Add(r.TTL).UTC()
	}
	_, err := t.Docs.Roster.Update(ctx, func(roster cluster.Roster) (cluster.Roster, error) { return roster.WithJoinToken(created, now), nil })
	if err != nil {
		return NewToken{}, err
	}
	addr := append(slices.Clone(t.Book.Own().Addresses), wellknown.Loopback)[0]
	return NewToken{
		TokenEntry: describe(created),
		Token:      t.Docs.Record.Get().Token(secret).Format(token.ForAgent),
		Server:     "https://" + netip.AddrPortFrom(addr, cmp.Or(t.Config.AdvertisePort, t.Config.APIPort)).String(),
	}, nil
}

func (t Tokens) list(ctx context.Context, _ wire.None) ([]TokenEntry, error) {
	roster, err := t.Docs.Roster.Fetch(ctx)
	entries := []TokenEntry{}
	for _, joinToken := range roster.JoinTokens {
		entries = append(entries, describe(joinToken))
	}
	return entries, err
}

func describe(t cluster.JoinToken) TokenEntry {
	return TokenEntry{ID: t.ID(), Description: t.Description, Expires: t.Expires, Expired: t.Expired(clock.Now())}
}

func (t Tokens) delete(ctx context.Context, id string) (wire.None, error) {
	_, err := t.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		r, found := r.WithoutJoinToken(id)
		if !found {
			return r, fault.Errorf("there is no token with that ID").Remedy("rove token list shows the IDs")
		}
		return r, nil
	})
	return wire.None{}, err
}

// rotate changes only who can join and who can open the record, so no node notices.
func (t Tokens) rotate(ctx context.Context, given string) (Rotation, error) {
	next, err := token.Parse(cmp.Or(given, token.NewSecret()))
	if err != nil {
		return Rotation{}, err
	}
	rotation := Rotation{New: token.Fingerprint(next.Secret), File: t.Config.DataDir.ServerToken()}
	record, err := t.Docs.Record.Update(ctx, func(record cluster.Record) (cluster.Record, error) {
		if next.Secret == record.AgentSecret {
			return record, fault.Errorf("that is the agent token, whose holders could then join as servers").Remedy("choose another")
		}
		rotation.Old = token.Fingerprint(record.ServerSecret)
		return record.Rotated(next.Secret), nil
	})
	if err != nil {
		return Rotation{}, err
	}
	if err := datastore.WriteTokens(t.Config.DataDir, record); err != nil {
		return Rotation{}, fmt.Errorf("the token is rotated, but this server cannot write its files: %w", err)
	}
	// The rotation has happened, so a snapshot that fails is no error: a script would rotate again.
	rotation.Saved, err = t.SaveSnapshot(ctx, "token-rotated")
	if err != nil {
		rotation.NotSaved = err.Error()
	}
	return rotation, nil
}
