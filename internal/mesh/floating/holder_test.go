package floating

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/host/floatingip"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/wire"
)

var (
	address = netip.MustParseAddr("10.1.0.200")
	key     = token.Key("a key of thirty-two characters..")
)

// lan is a switch with real holders on it.
type lan struct {
	t  *testing.T
	mu sync.Mutex
	// stranger is whether another machine has the address.
	stranger bool
	// cached is the node that a client's packets go to.
	cached  string
	adverts int
	nodes   []*node
}

// node is a Host and a socket.
type node struct {
	wire.PacketConn
	lan    *lan
	name   string
	wants  observe.Value[[]Want]
	holder *Holder
	stop   func()

	cutOff  bool
	added   bool
	expires time.Time
}

func newLAN(t *testing.T, count int, want Want) *lan {
	l := &lan{t: t}
	want.Addr, want.LAN = address, nodeip.LAN{Interface: "eth0", Prefix: netip.MustParsePrefix("10.1.0.1/24")}
	for i := range count {
		n := &node{lan: l, name: fmt.Sprint("n", i)}
		n.wants.Set([]Want{want})
		l.nodes = append(l.nodes, n)
	}
	for _, n := range l.nodes {
		n.start()
	}
	return l
}

func (n *node) start() {
	holder := &Holder{Self: identity.ID(n.name), Wants: &n.wants, Socket: Share(n, key), Host: n, Conditions: &health.Conditions{}}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	n.lan.change(func() { n.holder = holder })
	wg.Go(func() { holder.Run(ctx) })
	n.stop = func() {
		cancel()
		wg.Wait()
	}
	n.lan.t.Cleanup(n.stop)
}

func (l *lan) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
}

func (n *node) setFitness(f Fitness) {
	w := n.wants.Get()[0]
	w.Fitness = f
	n.wants.Set([]Want{w})
}

func (n *node) has() bool { return n.added && time.Now().Before(n.expires) }

func (n *node) Added() (places []floatingip.Place) {
	n.lan.change(func() {
		if n.added {
			places = append(places, floatingip.Place{Interface: "eth0", Addr: address})
		}
	})
	return places
}

func (n *node) Lease(_ floatingip.Place, lease time.Duration) error {
	n.lan.change(func() { n.added, n.expires = true, time.Now().Add(lease) })
	return nil
}

func (n *node) Release(floatingip.Place) error {
	n.lan.change(func() { n.added = false })
	return nil
}

func (n *node) Probe(floatingip.Place) (owners []string, _ error) {
	n.lan.change(func() {
		if n.lan.stranger {
			owners = append(owners, "stranger")
		}
		for _, other := range n.lan.nodes {
			if other.has() && other.cutOff == n.cutOff {
				owners = append(owners, other.name)
			}
		}
	})
	return owners, nil
}

func (n *node) Announce(floatingip.Place) error {
	n.lan.change(func() {
		if !n.cutOff {
			n.lan.cached = n.name
		}
	})
	return nil
}

func (n *node) HardwareAddr(string) string       { return n.name }
func (n *node) SetWriteDeadline(time.Time) error { return nil }

func (n *node) WriteToUDPAddrPort(packet []byte, _ netip.AddrPort) (int, error) {
	a, _ := openAdvert(packet, key)
	n.lan.change(func() {
		n.lan.adverts++
		for _, other := range n.lan.nodes {
			if other.cutOff == n.cutOff && len(other.holder.Socket.adverts) < cap(other.holder.Socket.adverts) {
				other.holder.Socket.adverts <- a
			}
		}
	})
	return len(packet), nil
}

// after returns the nodes that have the address after a while.
func (l *lan) after(d time.Duration) (holders []*node) {
	time.Sleep(d)
	synctest.Wait()
	l.change(func() { holders = slices.DeleteFunc(slices.Clone(l.nodes), func(n *node) bool { return !n.has() }) })
	return holders
}

// settled returns the one holder that there is after 3 s, which clients have been told of.
func (l *lan) settled() *node {
	l.t.Helper()
	holders := l.after(3 * time.Second)
	if len(holders) != 1 || holders[0].name != l.sendsTo() {
		l.t.Fatalf("%d nodes have the address, and clients send to %q", len(holders), l.sendsTo())
	}
	return holders[0]
}

func (l *lan) sendsTo() (name string) {
	l.change(func() { name = l.cached })
	return name
}

func TestOneHolderThroughFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, 3, Want{Fitness: Healthy})
		first := l.settled()
		if l.after(time.Minute); l.settled() != first {
			t.Fatal("the address has moved for no reason")
		}

		first.setFitness(Degraded)
		second := l.settled()
		first.setFitness(Healthy)
		if second == first || l.settled() != second {
			t.Fatal("the address has not gone to a fitter node, and stayed there")
		}

		for _, n := range l.nodes {
			n.setFitness(Degraded)
		}
		if l.after(time.Minute); l.settled() != second {
			t.Fatal("the address has moved, though no node is fitter")
		}

		l.change(func() { second.cutOff = true })
		if holders := l.after(3 * time.Second); len(holders) != 2 || l.sendsTo() == second.name {
			t.Fatalf("during a partition %d nodes have it, and clients send to %s", len(holders), l.sendsTo())
		}
		l.change(func() { second.cutOff = false })
		third := l.settled()

		third.stop()
		if holders := l.after(time.Second); len(holders) != 1 || holders[0] == third {
			t.Fatal("the address was not handed over at once")
		}
	})
}

func TestAnotherMachinesAddressIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, 2, Want{Fitness: Healthy})
		for range 2 { // before it is taken, and then while it is held
			l.change(func() { l.stranger = true })
			if holders := l.after(30 * time.Second); len(holders) != 0 {
				t.Fatal("the address was taken")
			}
			for _, n := range l.nodes {
				if said := fmt.Sprint(n.holder.Conditions.List()); !strings.Contains(said, "another machine, stranger") || len(n.holder.Taken.Get()) != 1 {
					t.Fatalf("%s says %s", n.name, said)
				}
			}
			l.change(func() { l.stranger = false })
			l.settled()
			for _, n := range l.nodes {
				if len(n.holder.Conditions.List())+len(n.holder.Taken.Get()) != 0 {
					t.Fatalf("%s still says that it is taken", n.name)
				}
			}
		}
	})
}

// The one that answers may be the holder's other interface, or a node whose rove has stopped.
func TestAMembersAnswerIsNoObstacle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, 2, Want{Fitness: Healthy, Members: []string{"stranger"}})
		l.change(func() { l.stranger = true })
		first := l.settled()
		if l.after(time.Minute); l.settled() != first {
			t.Fatal("the address has moved")
		}
	})
}

func TestAServicesAddressOutlastsARestart(t *testing.T) {
	for _, alone := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			l := newLAN(t, 1, Want{Fitness: Healthy, Alone: alone, Outlasts: true})
			n := l.settled()
			if alone && l.adverts != 0 {
				t.Errorf("a node with no rival sent %d adverts", l.adverts)
			}
			n.stop()
			l.after(time.Minute)
			n.start()
			for range 100 {
				if len(l.after(50*time.Millisecond)) != 1 {
					t.Fatal("the address has gone")
				}
			}
			n.wants.Set(nil)
			if len(l.after(time.Second)) != 0 {
				t.Fatal("an address that is not wanted has stayed")
			}
		})
	}
}

func TestAServicesAddressIsHandedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLAN(t, 2, Want{Fitness: Healthy, Outlasts: true})
		first := l.settled()
		first.stop()
		if l.settled() == first {
			t.Fatal("the stopped node has kept it")
		}
	})
}

func TestAThawedHolderListensFirst(t *testing.T) {
	now := time.Now()
	e := newElection("a", address, now)
	e.hold(now)
	if a := e.step(now.Add(time.Minute), Healthy, false); e.phase != listening || a.announce || a.claim.Holding {
		t.Fatalf("it is in phase %d, and does %+v", e.phase, a)
	}
}

func TestALosersFarewellDoesNotUnseatTheHolder(t *testing.T) {
	now := time.Now()
	e := newElection("a", address, now)
	e.step(now, Healthy, false)
	e.hear(now, "winner", "w", Claim{address, Healthy, true})
	e.hear(now, "loser", "l", Claim{address, Healthy, true})
	e.hear(now, "loser", "l", Claim{Addr: address})
	if e.step(now.Add(beat), Healthy, false).probe {
		t.Fatal("it goes for an address that is held")
	}
	e.hear(now.Add(beat), "winner", "w", Claim{Addr: address})
	if !e.step(now.Add(2*beat), Healthy, false).probe {
		t.Fatal("it waits, though the holder has let go")
	}
}

func FuzzOpenAdvert(f *testing.F) {
	packet, _ := advert{From: "a", Claims: []Claim{{address, Healthy, true}}}.seal(key)
	f.Add(packet)
	f.Fuzz(func(t *testing.T, packet []byte) {
		if _, ok := openAdvert(packet, token.Key("the key of some other cluster...")); ok {
			t.Fatal("another cluster's advert was believed")
		}
	})
}
