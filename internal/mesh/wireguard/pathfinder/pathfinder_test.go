package pathfinder

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

// sites are a server, and two agents on networks of their own.
func sites(t *testing.T) (w *world, server, a, b *node) {
	w = newWorld(t)
	return w, w.add("server", "198.51.100.1", true), w.add("a", "203.0.113.1", false), w.add("b", "192.0.2.1", false)
}

func TestTheBestPathThatWorksIsTaken(t *testing.T) {
	w, server, a, b := sites(t)
	near := w.add("near", "203.0.113.2", false)
	a.noUDP = true
	w.tell(w.nodes...)
	if path := w.within(time.Second, a, server, plan.TCP); path.Obstacle != plan.NoUDP {
		t.Errorf("got %+v", path)
	}
	if path := w.within(time.Second, b, a, plan.Relayed); path.Relay != server.id || path.Obstacle != plan.Unanswered {
		t.Errorf("got %+v", path)
	}
	w.run(time.Minute)
	a.noUDP = false
	w.within(6*time.Second, a, b, plan.Direct)
	w.within(6*time.Second, a, near, plan.LAN)
	w.within(6*time.Second, a, server, plan.Direct)
}

func TestNodesBehindNATLearnFromServersWhereToSend(t *testing.T) {
	w, _, a, b := sites(t)
	a.hidden, b.hidden = true, true
	w.tell(w.nodes...)
	w.within(2*time.Second, a, b, plan.Direct)
}

func TestADeadPathAndThenItsRelayAreLeft(t *testing.T) {
	w, first, a, b := sites(t)
	second := w.add("second", "198.51.100.2", true)
	w.tell(w.nodes...)
	w.run(time.Minute)
	w.separate(a, b, true)
	relay := w.within(4*time.Second, a, b, plan.Relayed).Relay
	first.off, second.off = relay == first.id, relay == second.id
	w.run(4 * time.Second)
	if path := w.within(0, a, b, plan.Relayed); path.Relay == relay {
		t.Errorf("got %+v", path)
	}
}

func TestAMoveIsFollowedWithNoNewPlanForThePeers(t *testing.T) {
	w, _, a, b := sites(t)
	w.tell(w.nodes...)
	w.run(time.Minute)
	a.at = netip.MustParseAddr("198.18.0.1")
	w.tell(a)
	w.run(2 * Pace)
	if path := w.within(0, b, a, plan.Direct); path.Endpoint.Addr() != a.at {
		t.Errorf("got %+v", path)
	}
}

func TestAnIdleLANCostsOnlyHeartbeats(t *testing.T) {
	w := newWorld(t)
	w.tell(w.add("a", "10.1.0.1", true), w.add("b", "10.1.0.2", false))
	w.run(time.Minute)
	w.sent = 0
	w.run(10 * heartbeat)
	if w.sent != 10*4 {
		t.Errorf("%d probes were sent", w.sent)
	}
}

func TestRecordingsChangeNothing(t *testing.T) {
	w, server, a, _ := sites(t)
	w.tell(w.nodes...)
	old := frame.Probe{From: frame.TagOf(a.id), Place: a.place + 1, Trial: 1}
	w.run(time.Minute)
	before := server.Paths()[a.id]
	for i := range 10 * maxTrials {
		stranger := Leg{Addr: netip.AddrPortFrom(netip.MustParseAddr("198.18.0.9"), uint16(i+1))}
		old.Pong = i%2 == 0
		server.Hear(w.now, stranger, frame.HoldsProbe, old)
		if server.Leads(w.now, stranger, old.From) {
			t.Fatal("a stranger would be relayed for")
		}
	}
	if after := server.Paths()[a.id]; after != before || len(server.peers[old.From].trials) > maxTrials {
		t.Errorf("got %+v, with %d trials", after, len(server.peers[old.From].trials))
	}
}

func TestAPeersWordLeadsNowhereOdd(t *testing.T) {
	w, server, a, b := sites(t)
	w.tell(w.nodes...)
	w.separate(a, b, true)
	w.run(time.Minute)
	for _, addr := range []netip.Addr{
		netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("10.42.0.5"), netip.MustParseAddr("224.0.0.1"), netip.MustParseAddr("::ffff:10.42.0.5"),
		netip.MustParseAddr("2001:db8::1").WithZone("x\nallowed_ip=0.0.0.0/0"), a.at,
	} {
		ping := frame.Probe{From: frame.TagOf(b.id), Place: b.place, SeenAt: []netip.AddrPort{netip.AddrPortFrom(addr, 53)}}
		a.Hear(w.now, a.Hop(frame.TagOf(server.id)), frame.HoldsProbe|frame.Relayed, ping)
		w.now = w.now.Add(Pace)
		errands := a.Tick(w.now)
		if len(errands) == 0 {
			t.Fatalf("%s: the news started no search", addr)
		}
		for _, e := range errands {
			if e.Way.Addr.Addr() == addr {
				t.Errorf("%q is pinged", addr)
			}
		}
		w.run(time.Second)
	}
}

func TestAfterAnyFaultsEveryPairIsDirectAgain(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		w, _, _, _ := sites(t)
		w.add("second", "198.18.0.1", true)
		w.tell(w.nodes...)
		for i := range 30 {
			n, other := w.nodes[random.IntN(4)], w.nodes[random.IntN(4)]
			switch random.IntN(5) {
			case 0:
				n.off = !n.off
			case 1:
				n.noUDP = !n.noUDP
			case 2:
				w.separate(n, other, random.IntN(2) == 0)
			case 3:
				n.at = netip.AddrFrom4([4]byte{100, 64, byte(i), 1})
				w.tell(n, other)
			case 4:
				n.Finder = New(w.now)
				w.tell(n)
			}
			w.run(time.Duration(random.IntN(40)) * time.Second / 2)
		}
		clear(w.cut)
		for _, n := range w.nodes {
			n.off, n.noUDP = false, false
		}
		w.tell(w.nodes...)
		w.run(6 * time.Second)
		for i, a := range w.nodes {
			for _, b := range w.nodes[:i] {
				if path := w.within(0, a, b, plan.Direct); path.Endpoint.Addr() != b.at {
					t.Fatalf("seed %d: got %+v", seed, path)
				}
			}
		}
	}
}
