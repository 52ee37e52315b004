// Package restore rebuilds a cluster from a snapshot, in any kind of datastore, with this server as its
// only one. Until one last step the old data is untouched, and after it the restore is finished by whichever
// rove runs next.
package restore

import (
	"cmp"
	"slices"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/store/archive"
)

// revisionGap takes a restored datastore past any revision that a watcher has seen.
const revisionGap = 1_000_000_000

// Intent is what a restore is asked to do.
type Intent struct {
	// Key is a new one. Another restore, of which this disk knows nothing, may have removed its present key for good.
	Key  identity.Key
	Name string
	// Isolated makes a cluster of its own, which the snapshot's takes for a stranger.
	Isolated bool
	// Epoch is the highest that was learnt anywhere but on this disk.
	Epoch uint64
}

// Plan is what a restore makes of a snapshot.
type Plan struct {
	archive.Manifest
	// Replaced names the other servers, which are shut out.
	Replaced []string
	// Deleted are the snapshot's join tokens that are known to have been deleted since, and stay so.
	Deleted []cluster.JoinToken
	// base is the revision to start from.
	base int64
	// asOf is when the snapshot was taken, or zero if the plan holds something later.
	asOf time.Time
}

func plan(h archive.Header, m archive.Manifest, p past, in Intent, now time.Time) (out Plan, err error) {
	if in.Isolated {
		out, err = isolate(m)
		out.Record.Epoch = cluster.NextEpoch(1, now) // which names what the restore stages
	} else {
		out = succeed(m, p, in, now)
	}
	if err != nil {
		return Plan{}, err
	}
	self := cluster.Applicant{Key: in.Key.PublicKey(), Name: in.Name, Role: cluster.Server}
	if out.Roster, err = out.Roster.Admit(self, out.Record.Settings); err != nil {
		return Plan{}, err
	}
	// Each epoch has revisions of its own, so they rise even where the last datastore cannot be asked.
	out.base = max(int64(out.Record.Epoch)*revisionGap, h.Revision+revisionGap, p.revision+revisionGap)
	if !slices.ContainsFunc(p.witnesses, func(w witness) bool { return w.laterRecord || w.laterRoster }) {
		out.asOf = h.Created
	}
	return out, nil
}

// isolate keeps the objects, and none of the members or their addresses.
func isolate(m archive.Manifest) (out Plan, err error) {
	out.Manifest = m
	out.Record, err = m.Record.Isolated()
	out.State = cluster.SignedState{}
	out.NodeInfos = nil
	out.Roster.JoinTokens = nil
	out.Roster.Grants = nil
	for _, e := range m.Roster.Entries {
		out.Roster = out.Roster.Remove(e.ID())
	}
	return out, err
}

// succeed has the restored cluster take the place of the present one. What that has revoked does not come back.
func succeed(m archive.Manifest, p past, in Intent, now time.Time) Plan {
	out := Plan{Manifest: m}
	out.Record.Epoch = cluster.NextEpoch(max(m.Record.Epoch, p.epoch, in.Epoch), now)
	// An earlier restore here has changed this server's key, but not its name and seat.
	if own, ok := m.Roster.ByName(in.Name); ok && own.IsServer() && own.Name == p.member.Name && own.Seat == p.member.Seat {
		out.Roster = out.Roster.Rekeyed(own.ID(), in.Key.PublicKey())
	}
	for _, w := range p.witnesses {
		out.Record = w.newerTokens(out.Record)
		out.Roster = w.newerAccess(out.Roster)
		for _, id := range w.roster.Removed {
			out.Roster = out.Roster.Remove(id)
		}
		for _, t := range out.Roster.JoinTokens {
			if _, listed := w.roster.WithoutJoinToken(t.ID()); w.laterRoster && !listed {
				out.Roster, _ = out.Roster.WithoutJoinToken(t.ID())
				out.Deleted = append(out.Deleted, t)
			}
		}
	}
	// Those who have revoked the shared certificates once may have done so again, where no witness saw it.
	if out.Roster.AdminGeneration > 0 {
		out.Roster = out.Roster.WithoutSharedAdmins(now)
	}
	for _, server := range out.Roster.Servers() {
		if server.ID() != in.Key.ID() {
			out.Replaced = append(out.Replaced, server.Name)
		}
	}
	out.Roster = out.Roster.Alone(in.Key.ID())
	return out
}

// newerAccess returns r with what the witness knows to have been granted or revoked since. The new epoch suspends every
// grant all the same, since no witness is sure to have seen the last revocation.
func (w witness) newerAccess(r cluster.Roster) cluster.Roster {
	r = r.After(w.roster)
	if w.laterRoster && len(w.roster.Entries) > 0 {
		r.Grants = w.roster.Grants
	}
	return r
}

// newerTokens returns r with the witness's tokens, where those are the newer.
func (w witness) newerTokens(r cluster.Record) cluster.Record {
	if w.laterRecord {
		r.AgentSecret = cmp.Or(w.record.AgentSecret, r.AgentSecret)
	}
	superseded := slices.Contains(r.FormerSecrets, w.record.ServerSecret)
	supersedes := slices.Contains(w.record.FormerSecrets, r.ServerSecret)
	switch {
	case supersedes && (!superseded || len(w.record.FormerSecrets) > len(r.FormerSecrets)): // a token can be rotated back
		r.ServerSecret = w.record.ServerSecret
		r.FormerSecrets = w.record.FormerSecrets
	case !superseded && w.laterRecord: // rotated by a release that kept no history
		r = r.Rotated(w.record.ServerSecret)
	}
	return r
}
