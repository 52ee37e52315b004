package enrol

import (
	"context"
	"sync"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config/dsn"
	"rove/internal/mesh"
	"rove/internal/mesh/join"
	"rove/internal/store/datastore"
)

// silent is how long a server must have been out of reach before a newcomer may take its name.
const silent = 10 * time.Second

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

	mu sync.Mutex
	// contested is by holder and newcomer.
	contested map[[2]identity.ID]contest
}

type contest struct{ first, last time.Time }

// Membership implements join.Host.
func (h *Host) Membership() cluster.Membership { return h.Own }

// Record implements join.Host.
func (h *Host) Record() cluster.Record { return h.Docs.Record.Get() }

// JoinTokens implements join.Host.
func (h *Host) JoinTokens(ctx context.Context) ([]cluster.JoinToken, error) {
	roster, err := h.Docs.Roster.Fetch(ctx)
	return roster.JoinTokens, err
}

// Admit implements join.Host.
func (h *Host) Admit(ctx context.Context, a cluster.Applicant) (w join.Welcome, err error) {
	if a.Role == cluster.Server && h.Store.Kind != dsn.Embedded {
		return w, cluster.Refuse(cluster.OtherDatastore, "this cluster keeps its data in %s", h.Store)
	}
	record := h.Record()
	roster, err := h.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Admit(a, record.Settings) })
	if holder, taken := roster.ByName(a.Name); taken && err != nil && cluster.AsRefusal(err).Reason == cluster.NameTaken {
		return w, h.contest(ctx, holder, a, err)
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
func (h *Host) contest(ctx context.Context, holder cluster.Entry, a cluster.Applicant, taken error) error {
	leaving := cluster.Refuse(cluster.Busy, "the former %s is being removed, to free its name", holder.Name)
	if holder.Leaving {
		return leaving
	}
	if a.Role != cluster.Server || !holder.IsServer() || holder.ID() == h.Mesh.Self.Key.ID() {
		return taken
	}
	silence := h.silence(holder.ID(), a.Key.ID(), h.Mesh.Seen(holder.ID()))
	if l, linked := h.Mesh.To(holder.ID()); linked && l.Answers() {
		return taken
	}
	if silence < silent {
		return cluster.Refuse(cluster.Busy, "the name %s is that of a server that does not answer; it will be freed if that lasts", holder.Name)
	}
	if err := h.Dismiss(ctx, holder.ID()); err != nil {
		return err
	}
	return leaving
}

// silence returns for how long a newcomer has been asking, with no pause, and never found the holder there.
func (h *Host) silence(holder, newcomer identity.ID, there bool) time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	pair, now := [2]identity.ID{holder, newcomer}, time.Now()
	c := h.contested[pair]
	if there || now.Sub(c.last) > silent/2 {
		c.first = now
	}
	if c.last = now; h.contested == nil {
		h.contested = map[[2]identity.ID]contest{}
	}
	h.contested[pair] = c
	return now.Sub(c.first)
}
