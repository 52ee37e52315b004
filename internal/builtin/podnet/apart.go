package podnet

import (
	"net/netip"
	"time"

	"rove/internal/cluster/identity"
)

// A peer is apart once so many tries in a row have gone unanswered. They are counted, and not timed, since the
// machine may sleep.
var (
	// acrossNAT is for a peer that VXLAN is not expected to reach.
	acrossNAT = schedule{100 * time.Millisecond, 5}
	// usual is more than a move takes, or the news that a peer is off.
	usual      = schedule{500 * time.Millisecond, 10}
	slowUplink = schedule{time.Second, 15}
)

type schedule struct {
	pause time.Duration
	tries int
}

// pairing is what a verdict on VXLAN holds for.
type pairing struct {
	from, to               netip.Addr
	outsideFrom, outsideTo netip.Addr
}

// subject is a peer to try.
type subject struct {
	Site
	pairing
	slow bool
}

// record is how the tries of one pairing have gone.
type record struct {
	pairing
	began, next time.Time
	misses      int
	// roundTrip is zero until there is an answer.
	roundTrip time.Duration
}

// verdicts decides which peers VXLAN does not reach.
type verdicts struct {
	records map[identity.ID]*record
	// apart outlasts a peer's absence, and a move until that has been tried.
	apart map[identity.ID]bool
}

// idlePause is how often a peer is tried once there is a verdict. It keeps a node to ten tries a second.
func idlePause(peers int) time.Duration {
	return max(2*time.Second, time.Duration(peers)*100*time.Millisecond)
}

// due returns the peers to try now, and when to ask again.
func (v *verdicts) due(now time.Time, subjects []subject) (due []subject, next time.Time) {
	next = now.Add(time.Hour)
	records := map[identity.ID]*record{}
	for _, s := range subjects {
		r := v.records[s.ID]
		if r == nil || r.pairing != s.pairing {
			r = &record{pairing: s.pairing, began: now, next: now}
		}
		records[s.ID] = r
		if !now.Before(r.next) {
			plan := r.schedule(s.slow)
			if r.misses >= plan.tries {
				v.apart[s.ID] = true
				plan.pause = idlePause(len(subjects))
			}
			r.misses++
			r.next = now.Add(plan.pause)
			due = append(due, s)
		}
		if r.next.Before(next) {
			next = r.next
		}
	}
	v.records = records
	return due, next
}

func (r *record) schedule(slow bool) schedule {
	switch {
	case r.outsideFrom != r.outsideTo && r.roundTrip == 0:
		return acrossNAT
	case slow:
		return slowUplink
	}
	return usual
}

// answered takes the answer to a try that was sent at some time.
func (v *verdicts) answered(now time.Time, id identity.ID, sent time.Time) {
	r := v.records[id]
	if r == nil || sent.Before(r.began) || sent.After(now) {
		return
	}
	r.misses = 0
	r.roundTrip = max(now.Sub(sent), 1)
	r.next = now.Add(idlePause(len(v.records)))
	delete(v.apart, id)
}
