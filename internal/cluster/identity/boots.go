package identity

import (
	"crypto/rand"
	"time"
)

// remembered is how many starts back a node can prove its descent. A node that has started more often
// than this unseen is taken at its word.
const remembered = 32

// Boot is one start of a node.
type Boot struct {
	Count uint64 `json:"count"`
	ID    string `json:"id"`
}

// Lineage is a disk's recent starts. A counter alone would let a rolled-back disk catch up by
// restarting; the IDs show that it took another path.
type Lineage struct {
	Count uint64 `json:"count"`
	// Recent holds boot IDs, the current one first.
	Recent []string `json:"recent"`
	// Ran is for how long the node ran in all its earlier starts. Of two copies of a disk, it tells which is the older.
	Ran time.Duration `json:"ran,omitempty"`
}

// Next returns the lineage after one more start.
func (l Lineage) Next() Lineage {
	kept := l.Recent[:min(len(l.Recent), remembered-1)]
	return Lineage{Count: l.Count + 1, Recent: append([]string{rand.Text()[:12]}, kept...), Ran: l.Ran}
}

// Current is the latest start.
func (l Lineage) Current() Boot {
	if len(l.Recent) == 0 {
		return Boot{Count: l.Count}
	}
	return Boot{Count: l.Count, ID: l.Recent[0]}
}

// Follows reports whether this disk has been through the start that a peer last saw of it.
func (l Lineage) Follows(seen Boot) bool {
	if seen == (Boot{}) {
		return true
	}
	if l.Count < seen.Count {
		return false
	}
	back := l.Count - seen.Count
	return back >= uint64(len(l.Recent)) || l.Recent[back] == seen.ID
}
