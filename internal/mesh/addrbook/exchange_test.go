package addrbook

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

// wire is an exchange's two ends, and the offers that are on their way to each.
type wire struct {
	ends    [2]*Exchange
	pending [2][]Offer
	// carried counts the serials and node infos that were sent.
	carried int
}

func connect(a, b *Book) *wire { return &wire{ends: [2]*Exchange{a.Exchange(), b.Exchange()}} }

func (w *wire) send(from int) {
	if o := w.ends[from].Next(); !reflect.DeepEqual(o, Offer{}) {
		w.pending[1-from], w.carried = append(w.pending[1-from], o), w.carried+len(o.Has)+len(o.NodeInfos)
	}
}

func (w *wire) deliver(to int) (delivered bool) {
	if delivered = len(w.pending[to]) > 0; delivered {
		w.ends[to].Take(w.pending[to][0])
		w.pending[to] = w.pending[to][1:]
	}
	return delivered
}

func (w *wire) settle() {
	for busy := true; busy; {
		w.send(0)
		w.send(1)
		busy = w.deliver(0) || w.deliver(1)
	}
}

func TestExchangesLeaveBooksAlike(t *testing.T) {
	c := clustertest.New(t)
	var books []*Book
	for i, role := range []cluster.Role{cluster.Server, cluster.Server, cluster.Server, cluster.Agent, cluster.Agent} {
		books = append(books, open(t, c.Add(fmt.Sprint("n", i), role), Stored{}))
		at(t, books[i], "10.0.0.1")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 200 {
		w := connect(books[0], books[1])
		for step := range random.IntN(12) {
			switch side := random.IntN(2); random.IntN(3) {
			case 0:
				books[side].Add(at(t, books[2+random.IntN(3)], fmt.Sprintf("10.1.%d.%d", round, step)))
			case 1:
				w.send(side)
			case 2:
				w.deliver(side)
			}
		}
		if random.IntN(3) == 0 {
			continue // the link dies half-way
		}
		w.settle()
		if ours, theirs := books[0].serials(), books[1].serials(); !maps.Equal(ours, theirs) {
			t.Fatalf("round %d: one has %v, and the other %v", round, ours, theirs)
		}
		again := connect(books[0], books[1])
		again.settle()
		at(t, books[0], fmt.Sprint("10.2.0.", round))
		if again.settle(); again.carried != 1 {
			t.Fatalf("round %d: books that were alike traded %d items for new node info", round, again.carried)
		}
	}
}

func TestAnAgentPassesOnOtherAgentsOnlyAtFirstOrAsARelay(t *testing.T) {
	c := clustertest.New(t)
	book := func(name string, role cluster.Role) *Book { return open(t, c.Add(name, role), Stored{}) }
	server, agent, otherServer, otherAgent := book("s1", cluster.Server), book("a1", cluster.Agent), book("s2", cluster.Server), book("a2", cluster.Agent)
	at(t, server, "10.0.0.1")
	move := func(subnet string) {
		at(t, agent, subnet+"2")
		agent.Add(at(t, otherServer, subnet+"3"))
		agent.Add(at(t, otherAgent, subnet+"4"))
	}
	knows := func(want string) {
		t.Helper()
		var got []string
		for _, p := range server.Peers() {
			got = append(got, p.Name+"="+p.Address.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the server has %s, not %s", got, want)
		}
	}
	move("10.0.0.")
	w := connect(server, agent)
	w.settle()
	knows("a1=10.0.0.2 a2=10.0.0.4 s2=10.0.0.3")
	move("10.1.0.")
	w.settle()
	knows("a1=10.1.0.2 a2=10.0.0.4 s2=10.1.0.3")
	w.ends[1].Relay(true)
	w.settle()
	knows("a1=10.1.0.2 a2=10.1.0.4 s2=10.1.0.3")

	w.ends[1].Relay(false)
	move("10.2.0.")
	w.settle()
	server.Add(otherAgent.Own())
	w.settle()
	w.ends[1].Relay(true)
	if o := w.ends[1].Next(); o.NodeInfos != nil {
		t.Error("the agent passes on what the server has shown meanwhile")
	}
}

func TestALargeBookGoesInSmallOffers(t *testing.T) {
	c := clustertest.New(t)
	server, agent := open(t, c.Add("server", cluster.Server), Stored{}), open(t, c.Add("agent", cluster.Agent), Stored{})
	at(t, server, "10.0.0.1")
	at(t, agent, "10.0.0.2")
	for i := range 100 {
		entry := at(t, open(t, c.Add(fmt.Sprint("n", i), cluster.Agent), Stored{}), "10.0.0.3")
		server.Add(entry)
		if i%10 == 9 {
			agent.Add(entry)
		}
	}
	x := server.Exchange()
	x.Take(Offer{Digest: []byte("another"), Has: agent.serials()})
	var sizes []int
	for o := x.Next(); o.NodeInfos != nil; o = x.Next() {
		sizes = append(sizes, len(o.NodeInfos))
	}
	if want := []int{32, 32, 27}; !slices.Equal(sizes, want) {
		t.Errorf("got offers of %v, want %v", sizes, want)
	}
}

func TestAnAgentThatWaitsIsNotToldWhatItHasLearntMeanwhile(t *testing.T) {
	c := clustertest.New(t)
	server, agent := open(t, c.Add("server", cluster.Server), Stored{}), open(t, c.Add("agent", cluster.Agent), Stored{})
	agent.Add(at(t, server, "10.0.0.1"))
	server.Add(at(t, agent, "10.0.0.2"))
	learnt := at(t, open(t, c.Add("learnt", cluster.Agent), Stored{}), "10.0.0.3")
	server.Add(learnt)
	server.Add(at(t, open(t, c.Add("unknown", cluster.Agent), Stored{}), "10.0.0.4"))

	w := connect(server, agent)
	w.send(0)
	w.deliver(1)
	w.send(1)
	if w.carried != 0 {
		t.Errorf("the agent sent %d items before the server had begun", w.carried)
	}
	agent.Add(learnt)
	w.settle()
	if serials, infos := 4+3, 1; w.carried != serials+infos || !maps.Equal(server.serials(), agent.serials()) {
		t.Errorf("%d items were sent; the server has %v, and the agent %v", w.carried, server.serials(), agent.serials())
	}
}

func TestTheDigestIsThatOfEarlierVersions(t *testing.T) {
	c := clustertest.New(t)
	b := open(t, c.Add("server", cluster.Server), Stored{})
	at(t, b, "10.0.0.1")
	for i := range 10 {
		b.Add(at(t, open(t, c.Add(fmt.Sprint("n", i), cluster.Agent), Stored{}), "10.0.0.2"))
		want, serials := sha256.New(), b.serials()
		for _, id := range slices.Sorted(maps.Keys(serials)) {
			fmt.Fprintln(want, id, serials[id])
		}
		if got := b.Exchange().Next().Digest; !bytes.Equal(got, want.Sum(nil)) {
			t.Fatalf("with %d peers it is %x, not %x", i+1, got, want.Sum(nil))
		}
	}
}

func TestAForgeryIsNotTakenForWhatIsHeld(t *testing.T) {
	c := clustertest.New(t)
	b := open(t, c.Add("server", cluster.Server), Stored{})
	entry := at(t, open(t, c.Add("agent", cluster.Agent), Stored{}), "10.0.0.2")
	b.Add(entry)
	if again, err := b.openInfo(entry.Signed); err != nil || again.Address != entry.Address {
		t.Errorf("got %+v, %v", again, err)
	}
	forged := entry.Signed
	forged.NodeInfo = bytes.ReplaceAll(forged.NodeInfo, []byte("10.0.0.2"), []byte("10.0.0.9"))
	if _, err := b.openInfo(forged); err == nil {
		t.Error("node info was changed, and still opens")
	}
}

func TestTheWholeBookIsSentOnce(t *testing.T) {
	b := open(t, clustertest.New(t).Add("server", cluster.Server), Stored{})
	at(t, b, "10.0.0.1")
	x := b.Exchange()
	if x.Take(Offer{}); len(x.Next().NodeInfos) != 1 {
		t.Error("a peer that opened with no digest was not sent the book")
	}
	x.Take(Offer{Digest: []byte("another"), Has: map[identity.ID]uint64{}})
	if again := x.Next(); !reflect.DeepEqual(again, Offer{}) {
		t.Errorf("a second opening was answered with %+v", again)
	}
}

func TestTheDigestFollowsARemoval(t *testing.T) {
	c := clustertest.New(t)
	b, other := open(t, c.Add("server", cluster.Server), Stored{}), open(t, c.Add("agent", cluster.Agent), Stored{})
	at(t, b, "10.0.0.1")
	alone := b.Exchange().Next().Digest
	b.Add(at(t, other, "10.0.0.2"))
	both := b.Exchange().Next().Digest
	b.Remove(cluster.Removals{IDs: []identity.ID{other.Own().ID()}})
	if again := b.Exchange().Next().Digest; slices.Equal(alone, both) || !slices.Equal(alone, again) {
		t.Errorf("alone, the digest is %x; with a peer, %x; alone again, %x", alone, both, again)
	}
}
