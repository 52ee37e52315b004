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

// past is what is known of the cluster as it was until now, besides the snapshot.
type past struct {
	epoch    uint64
	revision int64
	removed  []identity.ID
	// serverSecret is empty unless this disk was a server's.
	serverSecret string
}

// plan returns the restored record and roster, and the revision to start from.
func plan(h archive.Header, m archive.Manifest, p past, self cluster.Applicant, now time.Time) (_ archive.Manifest, base int64, err error) {
	m.Record.Epoch = cluster.NextEpoch(max(m.Record.Epoch, p.epoch), now)
	// A token that was rotated away, or a node that was removed, does not come back.
	m.Record.ServerSecret = cmp.Or(p.serverSecret, m.Record.ServerSecret)
	for _, id := range p.removed {
		m.Roster = m.Roster.Remove(id)
	}
	if m.Roster, err = m.Roster.Alone(self.Key.ID()).Admit(self, m.Record.Settings); err != nil {
		return m, 0, err
	}
	// Each epoch has revisions of its own, so they rise even where the last datastore cannot be asked.
	return m, slices.Max([]int64{int64(m.Record.Epoch) * revisionGap, h.Revision + revisionGap, p.revision + revisionGap}), nil
}
