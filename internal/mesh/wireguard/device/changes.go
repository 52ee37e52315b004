package device

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.zx2c4.com/wireguard/device"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"
)

const (
	// keepalive has a new peer shake hands at once.
	keepalive = 25 * time.Second
	// urgency is for how long after a path has come up a missing handshake is not left to WireGuard, which tries each 5 s.
	urgency = 10 * time.Second
)

// Config is how the device should be.
type Config struct {
	Private wgtypes.Key
	Port    uint16
	Peers   []Peer
}

// Peer is one of the device's.
type Peer struct {
	Key     wgtypes.Key
	Carries []netip.Prefix
	// Endpoint has worked since Since, which is zero while there is no path.
	Endpoint  netip.AddrPort
	Since     time.Time
	RoundTrip time.Duration
}

// memo is what was last done for a peer.
type memo struct{ aimed, reset time.Time }

// memos are by peer.
type memos map[wgtypes.Key]memo

// change brings a device to a config.
type change struct {
	// removals come first, in a call of their own: wgctrl splits a long one so that it loses the endpoint of a key that is named twice.
	removals []wgtypes.PeerConfig
	wgtypes.Config
	// memos hold once the change is made.
	memos memos
	// waiting means that a handshake is due.
	waiting bool
}

func changeTo(want Config, have *wgtypes.Device, last memos, now time.Time) (c change) {
	if have.PrivateKey != want.Private {
		c.PrivateKey = &want.Private
	}
	if have.ListenPort != int(want.Port) {
		c.ListenPort = new(int(want.Port))
	}
	own := want.Private.PublicKey()
	held := map[wgtypes.Key]wgtypes.Peer{}
	for _, p := range have.Peers {
		held[p.PublicKey] = p
	}
	c.memos = memos{}
	for _, p := range settle(want.Peers) {
		current, exists := held[p.Key]
		delete(held, p.Key)
		m := last[p.Key]
		unshaken := now.Sub(p.Since) < urgency && now.Sub(current.LastHandshakeTime) > device.RejectAfterTime
		c.waiting = c.waiting || unshaken
		switch {
		case unshaken && !now.Before(p.resetAt(own, m)):
			// Only a peer that is new does not wait out its last try, which had no path to take.
			c.removals = append(c.removals, wgtypes.PeerConfig{PublicKey: p.Key, Remove: true})
			c.Peers = append(c.Peers, p.config(new(keepalive)))
			m.reset = now
		case !exists, !p.sameRanges(current):
			c.Peers = append(c.Peers, p.config(nil))
		case p.Since.IsZero():
		case !p.Since.Equal(m.aimed), current.Endpoint.String() != p.Endpoint.String():
			// WireGuard turns to wherever a packet last came from. It also keeps a source address, which a move may
			// have taken, until it is given an endpoint.
			c.Peers = append(c.Peers, wgtypes.PeerConfig{PublicKey: p.Key, Endpoint: net.UDPAddrFromAddrPort(p.Endpoint)})
		}
		m.aimed = p.Since
		c.memos[p.Key] = m
	}
	for key := range held {
		c.removals = append(c.removals, wgtypes.PeerConfig{PublicKey: key, Remove: true})
	}
	return c
}

// resetAt is when to start a handshake afresh. Two that cross cancel each other, so the ends take turns by their keys.
func (p Peer) resetAt(own wgtypes.Key, m memo) time.Time {
	turn := 300*time.Millisecond + 3*p.RoundTrip
	first, pause := p.Since, 3*turn
	if bytes.Compare(own[:], p.Key[:]) > 0 {
		first, pause = first.Add(turn), 4*turn
	}
	if again := m.reset.Add(pause); again.After(first) {
		return again
	}
	return first
}

func (p Peer) config(keepalive *time.Duration) wgtypes.PeerConfig {
	c := wgtypes.PeerConfig{PublicKey: p.Key, PersistentKeepaliveInterval: keepalive}
	if !p.Since.IsZero() {
		c.Endpoint = net.UDPAddrFromAddrPort(p.Endpoint)
	}
	c.ReplaceAllowedIPs = true
	for _, r := range p.Carries {
		c.AllowedIPs = append(c.AllowedIPs, net.IPNet{IP: r.Addr().AsSlice(), Mask: net.CIDRMask(r.Bits(), r.Addr().BitLen())})
	}
	return c
}

func (p Peer) sameRanges(current wgtypes.Peer) bool {
	foreign := func(n net.IPNet) bool {
		return !slices.ContainsFunc(p.Carries, func(r netip.Prefix) bool { return r.String() == n.String() })
	}
	return len(current.AllowedIPs) == len(p.Carries) && !slices.ContainsFunc(current.AllowedIPs, foreign)
}
