package pathfinder

import (
	"net/netip"
	"time"

	"rove/internal/mesh/wireguard/frame"
)

const (
	// heartbeat is how often a way that is in use is tried. It also keeps NATs' mappings.
	heartbeat = 2 * time.Second
	// Pace is how soon an unanswered ping is repeated, and so how often Tick has to be called.
	Pace = 250 * time.Millisecond
	// patience, and three round trips, is how long a heartbeat may go unanswered.
	patience = 1500 * time.Millisecond
	// Trust is how long a way that has answered is taken to lead to that peer. It is above the round trip of a full uplink.
	Trust = 15 * time.Second
)

// Leg is one step between two hosts: a UDP endpoint, or the far end of a TCP connection.
type Leg struct {
	Addr netip.AddrPort
	TCP  bool
}

// Way leads to a peer: by a leg of its own, or else through the server Via.
type Way struct {
	Leg
	Via frame.Tag
}

// Relayed reports whether the way is through a server.
func (w Way) Relayed() bool { return w.Via != frame.Tag{} }

// Direct reports whether WireGuard can take the way by itself.
func (w Way) Direct() bool { return w.Addr.IsValid() && !w.TCP }

// rank orders ways, the best first.
type rank int

const (
	onLAN rank = iota
	direct
	relayed
	overTCP
	relayedOverTCP
)

// trial is what is known of a way.
type trial struct {
	// id is known only to whoever has received a ping.
	id              uint64
	asked, answered time.Time
	// echoed is when the last ping that was answered had been sent.
	echoed    time.Time
	roundTrip time.Duration
	rank      rank
	// saw is where the peer sees this node.
	saw netip.AddrPort
}

// alive reports whether traffic may be sent this way. A nil trial is one that was never made.
func (t *trial) alive(now time.Time) bool {
	return t != nil && now.Sub(t.answered) < heartbeat+patience+3*t.roundTrip
}

func (t *trial) trusted(now time.Time) bool { return t != nil && now.Sub(t.answered) < Trust }

// rested reports whether another ping would not be a mere copy of the last. Ticks are not exact.
func (t *trial) rested(now time.Time) bool {
	return t == nil || now.Sub(t.asked) >= max(Pace*3/4, t.roundTrip/2)
}

// beats reports whether a way is so much better than the one in use that a change is worth reordering packets.
func (t *trial) beats(current *trial) bool {
	const noise = 10 * time.Millisecond
	if t.rank != current.rank {
		return t.rank < current.rank
	}
	return t.roundTrip+noise < current.roundTrip*2/3
}
