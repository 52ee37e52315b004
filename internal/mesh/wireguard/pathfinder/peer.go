package pathfinder

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

const (
	// The longest pauses between searches: for a direct way, and for a LAN once there is that.
	// The first is well below the 30 s for which a NAT remembers an unanswered packet, so two nodes' pings meet.
	searchPause, idleSearchPause = 5 * time.Second, 30 * time.Second
	// maxTrials bounds the ways that pings from ever new addresses can make a node try.
	maxTrials = 128
)

// peer is a member, and the ways to it.
type peer struct {
	plan.Peer
	tag    frame.Tag
	place  uint64
	seenAt []netip.AddrPort
	trials map[Way]*trial
	// best is for its traffic. hop is the best that is not relayed, for frames that it or this node relays.
	best, hop choice

	// searches counts those since the last reason to hurry.
	searches   int
	nextSearch time.Time
}

// choice is a way that is in use. When it dies and there is no other it stays, since it may only be slow.
type choice struct {
	Way
	// since is when it was chosen or came back, and zero while it is dead.
	since time.Time
}

func (c choice) up() bool { return !c.since.IsZero() }

func (p *peer) tunnelled() bool { return len(p.Carries) > 0 }

// hurry starts the search again.
func (p *peer) hurry() {
	p.searches = 0
	p.nextSearch = time.Time{}
}

// forget drops all proofs, as after a move of either end.
func (p *peer) forget() {
	clear(p.trials)
	p.seenAt = nil
	p.best.since = time.Time{}
	p.hop.since = time.Time{}
	p.hurry()
}

// forgetAllBut is for a move of the peer's, which one way has shown. What it says of itself is new already.
func (p *peer) forgetAllBut(way Way) {
	proof, seenAt := p.trials[way], p.seenAt
	p.forget()
	p.trials[way], p.seenAt = proof, seenAt
}

// addTrial makes room, if need be, at the cost of the way that has been unanswered for longest.
func (p *peer) addTrial(way Way, now time.Time) *trial {
	if len(p.trials) >= maxTrials {
		ways := slices.DeleteFunc(slices.Collect(maps.Keys(p.trials)), func(w Way) bool { return w == p.best.Way || w == p.hop.Way })
		delete(p.trials, slices.MinFunc(ways, func(a, b Way) int {
			return cmp.Or(p.trials[a].answered.Compare(p.trials[b].answered), p.trials[a].asked.Compare(p.trials[b].asked))
		}))
	}
	p.trials[way] = &trial{id: rand.Uint64(), asked: now}
	return p.trials[way]
}

// choose reports whether either choice has changed.
func (p *peer) choose(now time.Time) bool {
	best := p.revise(p.best, now, func(Way) bool { return true })
	hop := p.revise(p.hop, now, func(w Way) bool { return !w.Relayed() })
	if p.lost(p.best, now) || p.lost(p.hop, now) {
		p.hurry()
	}
	changed := best != p.best || hop != p.hop
	p.best, p.hop = best, hop
	return changed
}

func (p *peer) lost(c choice, now time.Time) bool { return c.up() && !p.trials[c.Way].alive(now) }

func (p *peer) revise(c choice, now time.Time, fits func(Way) bool) choice {
	if p.lost(c, now) {
		c.since = time.Time{}
	}
	for way, t := range p.trials {
		if fits(way) && t.alive(now) && (!c.up() || t.beats(p.trials[c.Way])) {
			c = choice{way, now}
		}
	}
	return c
}

// heartbeats returns the ways in use that are due for a ping.
func (p *peer) heartbeats(now time.Time) (due []Way) {
	for _, c := range []choice{p.best, p.hop} {
		if c.up() && now.Sub(p.trials[c.Way].answered) >= heartbeat {
			due = append(due, c.Way)
		}
	}
	return due
}

// searchDue reports whether it is time to try other ways, and if so plans the next time.
func (p *peer) searchDue(now time.Time) bool {
	longest := searchPause
	if p.best.up() {
		if rank := p.trials[p.best.Way].rank; rank == onLAN {
			return false
		} else if rank == direct {
			longest = idleSearchPause
		}
	}
	if now.Before(p.nextSearch) {
		return false
	}
	// The first few come at the full pace, since the other end has often yet to hear of this one.
	doublings := min(max(p.searches-3, 0), 8)
	p.nextSearch = now.Add(min(Pace<<doublings, longest) - Pace/4)
	p.searches++
	return true
}

func (p *peer) prune(now time.Time) {
	maps.DeleteFunc(p.trials, func(_ Way, t *trial) bool { return now.Sub(t.asked) > 2*Trust && !t.alive(now) })
}
