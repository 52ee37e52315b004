package join

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"rove/internal/cluster"
)

// doubtPatience is how long a cluster on the LAN is waited for that neither proves the token nor refuses it. A server of
// the first release is such a one while it frees a name, or has no quorum.
const doubtPatience = time.Minute

// findings are what a search has learnt of the clusters around it. They only decide.
type findings struct {
	// pinned means that only the token's own cluster gets past its offer.
	pinned bool
	// sawOwn means that the node's own cluster exists, though it may have gone quiet since.
	sawOwn bool
	// proved are the clusters that have shown that they know the token, and strangers those on the LAN that do not.
	proved, strangers map[cluster.ID]bool
	// doubtful has when each of the rest was first met.
	doubtful map[cluster.ID]time.Time
}

func newFindings(pinned bool) *findings {
	return &findings{pinned: pinned, proved: map[cluster.ID]bool{}, strangers: map[cluster.ID]bool{}, doubtful: map[cluster.ID]time.Time{}}
}

// verdict is where a search stands.
type verdict struct {
	// welcome is nil unless the node has been admitted.
	welcome *Result
	// refused is set if the node's own cluster will not have it.
	refused error
	// alone means that no cluster that may be the node's own has been met.
	alone bool
	// reasons say why nothing else has come of it.
	reasons []string
}

// weigh takes in the latest attempt at each address.
func (f *findings) weigh(attempts []attempt, now time.Time) (v verdict) {
	for _, a := range attempts {
		if a.Proved && a.InCluster {
			f.proved[a.Cluster] = true
		}
	}
	hope := false
	for _, a := range attempts {
		own := f.isOwn(a)
		if own {
			f.sawOwn = true
			delete(f.doubtful, a.Cluster)
		}
		switch {
		case a.welcomed():
			return verdict{welcome: &a.Result}
		case own && a.refusal() != nil:
			v.refused = fmt.Errorf("cannot join through %s: %w", a.address, a.refusal())
		case own:
			hope = true
			v.reasons = append(v.reasons, f.describe(a))
		case a.named && a.err != nil:
			v.reasons = append(v.reasons, f.describe(a))
		case a.Cluster == "":
		case a.refusesToken() || a.TokenUnknown:
			f.strangers[a.Cluster] = true
		case f.doubtful[a.Cluster].IsZero():
			f.doubtful[a.Cluster] = now
		}
	}
	doubts := f.doubts(now)
	if hope || len(doubts) > 0 {
		v.refused = nil
	}
	for id := range f.proved {
		if !hope {
			v.reasons = append(v.reasons, fmt.Sprintf("cluster %s knows the token, but no longer answers", id))
		}
	}
	v.alone = !f.sawOwn && len(doubts) == 0
	v.reasons = slices.Compact(slices.Sorted(slices.Values(append(v.reasons, doubts...))))
	return v
}

// isOwn reports whether an answer is from the cluster that the node is meant for.
func (f *findings) isOwn(a attempt) bool {
	// The first release proves nothing with a refusal, but finds other faults only once the token is right.
	otherFault := a.refusal() != nil && !a.refusesToken()
	return a.InCluster && a.named || a.Cluster != "" && (f.pinned || f.proved[a.Cluster] || otherFault)
}

// doubts describes the clusters that may yet turn out to be the node's own.
func (f *findings) doubts(now time.Time) (doubts []string) {
	for _, id := range slices.Sorted(maps.Keys(f.doubtful)) {
		if !f.proved[id] && !f.strangers[id] && now.Sub(f.doubtful[id]) < doubtPatience {
			doubts = append(doubts, fmt.Sprintf("cluster %s is on this network, and has a minute to say whether the token is its own", id))
		}
	}
	return doubts
}

func (f *findings) describe(a attempt) string {
	if f.proved[a.Cluster] {
		return fmt.Sprintf("%s, of cluster %s, which knows the token: %s", a.address, a.Cluster, brief(a.err))
	}
	return fmt.Sprintf("%s: %s", a.address, brief(a.err))
}

// refusal returns the server's refusal, if that will not pass.
func (a attempt) refusal() *cluster.Refusal {
	if refusal, ok := errors.AsType[*cluster.Refusal](a.err); ok && refusal.Reason != cluster.Busy {
		return refusal
	}
	return nil
}

func (a attempt) refusesToken() bool {
	refusal := a.refusal()
	return refusal != nil && (refusal.Reason == cluster.WrongToken || refusal.Reason == cluster.OtherCluster)
}

// brief leaves out the addresses that network errors repeat, which also differ from one try to the next.
func brief(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Sprint(err)
}
