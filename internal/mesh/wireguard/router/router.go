// Package router is the process that keeps a WireGuard path to each peer. It probes, tells WireGuard where to send, and
// carries what has to be relayed or go over TCP. It never sees a packet's content. It outlives rove, as pods do.
package router

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wireguard/device"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/pathfinder"
	"rove/internal/mesh/wireguard/plan"
)

// router joins a finder to the network.
type router struct {
	self    frame.Tag
	port    *port
	streams *streams
	// changed wakes whoever configures the device.
	changed observe.Signal

	mu      sync.Mutex
	plan    plan.Plan
	finder  *pathfinder.Finder
	members map[frame.Tag]member
	probes  outbox
}

// member is a peer of the plan.
type member struct {
	plan.Peer
	secret *frame.Secret
	// standIn is nil unless ranges are routed to it.
	standIn *standIn
}

// newRouter returns one with no plan. All that it is given have to have the same node, key and port.
func newRouter(self identity.ID, port *port) *router {
	r := &router{self: frame.TagOf(self), port: port, probes: outbox{port: port}, finder: pathfinder.New(time.Now())}
	r.streams = &streams{
		all:  map[netip.AddrPort]*stream{},
		port: port,
		take: func(out *outbox, from netip.AddrPort, f frame.Frame) bool {
			return r.take(out, pathfinder.Leg{Addr: from, TCP: true}, f)
		},
		proved: func(from netip.AddrPort, member frame.Tag) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.finder.Leads(time.Now(), pathfinder.Leg{Addr: from, TCP: true}, member)
		},
	}
	return r
}

func (r *router) follow(next plan.Plan) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	members := map[frame.Tag]member{}
	for _, p := range next.Peers {
		tag := frame.TagOf(p.ID)
		m := r.members[tag]
		if m.secret == nil || m.Key != p.Key {
			m.secret = frame.SecretOf(next.Private, p.Key)
		}
		m.Peer = p
		if len(p.Carries) == 0 {
			m.standIn = nil
		} else if m.standIn == nil {
			out := &outbox{port: r.port}
			if m.standIn, err = newStandIn(next.Port, func(packets [][]byte) { r.carry(out, tag, packets) }); err != nil {
				return err
			}
		}
		members[tag] = m
	}
	for tag, m := range r.members {
		if m.standIn != nil && m.standIn != members[tag].standIn {
			m.standIn.conn.Close()
		}
	}
	r.plan, r.members = next, members
	if moved := r.finder.Follow(next); moved {
		r.streams.closeAll()
	}
	r.changed.Notify()
	r.consult(r.finder.Tick)
	return nil
}

func (r *router) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.consult(r.finder.Tick)
}

// consult runs one step of the finder, and does as that says. It needs the lock.
func (r *router) consult(step func(now time.Time) []pathfinder.Errand) {
	before := r.finder.Changes
	for _, e := range step(time.Now()) {
		m := r.members[e.To]
		r.send(&r.probes, r.finder.FirstLeg(e.Way), m.secret.Seal(e.Probe, e.To), !e.Probe.Pong && slices.Contains(m.TCP, e.Way.Addr))
	}
	r.probes.flush()
	if r.finder.Changes != before {
		r.changed.Notify()
	}
}

// send never waits.
func (r *router) send(out *outbox, leg pathfinder.Leg, f frame.Frame, mayDial bool) {
	if leg.TCP {
		r.streams.send(leg.Addr, f, mayDial)
	} else if leg.Addr.IsValid() {
		out.udp(leg.Addr, f.Append)
	}
}

// carry sends packets that WireGuard has given to a peer's stand-in.
func (r *router) carry(out *outbox, to frame.Tag, packets [][]byte) {
	r.mu.Lock()
	way, _ := r.finder.Best(to)
	leg := r.finder.FirstLeg(way)
	r.mu.Unlock()
	for _, packet := range packets {
		if way.Direct() {
			// WireGuard has followed a relayed packet. Answering that in kind would keep both ends on the relay.
			out.udp(leg.Addr, func(b []byte) []byte { return append(b, packet...) })
		} else {
			r.send(out, leg, frame.Frame{To: to, From: r.self, Body: packet}, false)
		}
	}
	out.flush()
}

// take reports whether a frame was a member's probe for this node.
func (r *router) take(out *outbox, from pathfinder.Leg, f frame.Frame) (probed bool) {
	switch {
	case f.To != r.self:
		r.relay(out, from, f)
	case f.Has(frame.HoldsProbe):
		return r.hear(from, f)
	default:
		// WireGuard checks who sent it. A frame within a frame would come round again.
		if s := r.member(f.From).standIn; s != nil && len(f.Body) > 0 && f.Body[0] != frame.Magic {
			out.deliver(s, f.Body)
		}
	}
	return false
}

func (r *router) member(tag frame.Tag) member {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.members[tag]
}

func (r *router) hear(from pathfinder.Leg, f frame.Frame) (opened bool) {
	secret := r.member(f.From).secret
	if secret == nil {
		return false
	}
	probe, opened := secret.Open(f)
	if opened {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.consult(func(now time.Time) []pathfinder.Errand { return r.finder.Hear(now, from, f.Flags, probe) })
	}
	return opened
}

// relay passes a frame on, once, between two members that have each proved where they are.
func (r *router) relay(out *outbox, from pathfinder.Leg, f frame.Frame) {
	r.mu.Lock()
	onward := r.finder.Hop(f.To)
	now := time.Now()
	allowed := r.plan.Relays && r.finder.Leads(now, from, f.From) && r.finder.Leads(now, onward, f.To)
	r.mu.Unlock()
	if !allowed || f.Has(frame.Relayed) {
		return
	}
	f.Flags |= frame.Relayed
	if from.TCP || onward.TCP {
		f.Flags |= frame.CrossedTCP
	}
	r.send(out, onward, f, false)
}

func (r *router) paths() map[identity.ID]plan.Path {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.finder.Paths()
}

// deviceConfig returns how WireGuard has to be for the paths of now.
func (r *router) deviceConfig() device.Config {
	r.mu.Lock()
	defer r.mu.Unlock()
	config := device.Config{Private: r.plan.Private, Port: r.plan.Port}
	paths := r.finder.Paths()
	for tag, m := range r.members {
		if m.standIn == nil {
			continue
		}
		way, since := r.finder.Best(tag)
		peer := device.Peer{Key: m.Key, Carries: m.Carries, Endpoint: m.standIn.endpoint(), Since: since, RoundTrip: paths[m.ID].RoundTrip}
		if way.Direct() {
			peer.Endpoint = way.Addr
		}
		config.Peers = append(config.Peers, peer)
	}
	return config
}
