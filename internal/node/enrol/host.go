package enrol

import (
	"context"
	"errors"
	"slices"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config/dsn"
	"rove/internal/mesh"
	"rove/internal/mesh/join"
	"rove/internal/store/datastore"
)

// Host admits nodes to the cluster of the server that it runs on. It implements join.Host.
type Host struct {
	Own   cluster.Membership
	Docs  datastore.Docs
	Mesh  *mesh.Mesh
	Store dsn.Endpoint
	// Dismiss starts the removal of a member.
	Dismiss func(context.Context, identity.ID) error
	// MakeRoom returns once this server does nothing that only a lone one may.
	MakeRoom func(context.Context) error
	// Stated is whether the settings that this server was started with, such as a new agent token, are in the datastore.
	Stated observe.Reader[bool]

	contests contests
}

// Membership implements join.Host.
func (h *Host) Membership() cluster.Membership { return h.Own }

// Terms implements join.Host.
func (h *Host) Terms(ctx context.Context) (join.Terms, error) {
	err := h.refresh(ctx)
	roster := h.Docs.Roster.Get()
	return join.Terms{Record: h.Docs.Record.Get(), JoinTokens: roster.JoinTokens, HasGrants: len(roster.Grants) > 0 || roster.AdminGeneration > 0}, err
}

func (h *Host) refresh(ctx context.Context) error {
	if _, err := h.Docs.Record.Fetch(ctx); err != nil {
		return err
	}
	if observe.Until(ctx, h.Stated.Get, h.Stated) != nil {
		return errors.New("it has yet to write its settings to the datastore")
	}
	_, err := h.Docs.Roster.Fetch(ctx)
	return err
}

// Admit implements join.Host.
func (h *Host) Admit(ctx context.Context, a cluster.Applicant) (w join.Welcome, err error) {
	if a.Role == cluster.Server && h.Store.Kind != dsn.Embedded {
		return w, cluster.Refuse(cluster.OtherDatastore, "this cluster keeps its data in %s", h.Store)
	}
	record := h.Docs.Record.Get()
	roster, err := h.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Admit(a, record.Settings) })
	if holder, taken := roster.ByName(a.Name); taken && err != nil && cluster.AsRefusal(err).Reason == cluster.NameTaken {
		return w, h.contest(ctx, roster, holder, a, err)
	} else if err != nil {
		return w, err
	}
	entry, _ := roster.ByID(a.Key.ID())
	if entry.IsServer() {
		if err := h.MakeRoom(ctx); err != nil {
			return w, err
		}
		w.Record, w.Roster = &record, &roster
	}
	w.Membership, err = record.Membership(entry.Member)
	return w, err
}

// contest lets a wiped server take its name back, by removing its former self. Only a holder of the server
// token can, who could remove any node anyway.
func (h *Host) contest(ctx context.Context, roster cluster.Roster, holder cluster.Entry, a cluster.Applicant, taken error) error {
	c := claim{holder: holder, role: a.Role, servers: len(roster.Servers())}
	if c.open() {
		c.sighting = h.sight(holder.ID(), roster)
		c.silence = h.contests.silence(holder.ID(), a.Key.ID(), c.missing(), time.Now())
	}
	switch c.rule() {
	case keepName:
		return taken
	case awaitSilence:
		return cluster.Refuse(cluster.Busy, "the name %s is that of a server that does not answer; it will be freed if that lasts", holder.Name)
	case freeName:
		if err := h.Dismiss(ctx, holder.ID()); err != nil {
			return err
		}
	case awaitRemoval:
	}
	return cluster.Refuse(cluster.Busy, "the former %s is being removed, to free its name", holder.Name)
}

func (h *Host) sight(holder identity.ID, roster cluster.Roster) sighting {
	s := sighting{answers: holder == h.Mesh.Self.Key.ID() || h.Mesh.Answers(holder), seen: h.Mesh.Seen(holder), witnesses: 1}
	for _, server := range roster.Servers() {
		if slices.ContainsFunc(h.Mesh.Links(), func(l mesh.Linked) bool { return l.ID == server.ID() && l.Presence != nil }) {
			s.witnesses++
		}
	}
	return s
}
