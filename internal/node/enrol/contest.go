package enrol

import (
	"maps"
	"sync"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// silent is how long a server must have been out of reach before a newcomer may take its name.
const silent = 10 * time.Second

// claim is all that decides whether a newcomer gets a name that is taken.
type claim struct {
	holder cluster.Entry
	// role is the newcomer's.
	role cluster.Role
	// servers is how many the roster has, the holder included.
	servers int
	sighting
	// silence is how long the holder has been missing.
	silence time.Duration
}

// sighting is what this server knows of the holder at one moment.
type sighting struct {
	answers bool
	// seen means that this server, or one that it is linked to, has a link to the holder.
	seen bool
	// witnesses is how many servers that covers, this one included.
	witnesses int
}

type ruling int

const (
	keepName ruling = iota
	awaitSilence
	freeName
	awaitRemoval
)

// open reports whether the name could change hands at all.
func (c claim) open() bool { return c.role == cluster.Server && c.holder.IsServer() }

// missing reports whether the holder is known to be out of reach. A server that is itself cut off knows nothing of
// the kind, so it takes most of the holder's peers: one of those would be linked to a holder that is with a majority.
func (c claim) missing() bool { return !c.answers && !c.seen && c.witnesses > (c.servers-1)/2 }

func (c claim) rule() ruling {
	switch {
	case c.holder.Leaving:
		return awaitRemoval
	case !c.open() || c.answers:
		return keepName
	case !c.missing() || c.silence < silent:
		return awaitSilence
	}
	return freeName
}

// contests remembers for how long each holder has been missing. The zero value is ready for use.
type contests struct {
	mu sync.Mutex
	// watches is by holder and newcomer.
	watches map[[2]identity.ID]watch
}

type watch struct{ first, last time.Time }

// silence returns for how long a newcomer has been asking, with no pause, and has found the holder missing each time.
func (cs *contests) silence(holder, newcomer identity.ID, missing bool, now time.Time) time.Duration {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	maps.DeleteFunc(cs.watches, func(_ [2]identity.ID, w watch) bool { return now.Sub(w.last) > silent/2 })
	pair := [2]identity.ID{holder, newcomer}
	if !missing {
		delete(cs.watches, pair)
		return 0
	}
	w, watched := cs.watches[pair]
	if !watched {
		w.first = now
	}
	w.last = now
	if cs.watches == nil {
		cs.watches = map[[2]identity.ID]watch{}
	}
	cs.watches[pair] = w
	return now.Sub(w.first)
}
