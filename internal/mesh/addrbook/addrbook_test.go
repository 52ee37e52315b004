package addrbook

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

func open(t testing.TB, n clustertest.Node, stored Stored) *Book {
	t.Helper()
	b, err := New(n.Self, n.Membership, stored)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func at(t testing.TB, b *Book, address string) Entry {
	t.Helper()
	if err := b.Publish(NodeInfo{Address: netip.MustParseAddr(address)}); err != nil {
		t.Fatal(err)
	}
	return b.Own()
}

func TestNewestNodeInfoWins(t *testing.T) {
	c := clustertest.New(t)
	server, agent := c.Add("server", cluster.Server), c.Add("agent", cluster.Agent)
	ours, theirs := open(t, server, Stored{}), open(t, agent, Stored{})
	shows := func(b *Book, want string) {
		t.Helper()
		if peer, _ := b.Peer(agent.ID()); peer.Address.String() != want {
			t.Errorf("got %s, want %s", peer.Address, want)
		}
	}
	old, moved := at(t, theirs, "10.0.0.1"), at(t, theirs, "10.0.0.2")
	ours.Add(moved)
	ours.Add(old)
	shows(ours, "10.0.0.2")

	// It restarts, having lost its book.
	agent.Lineage = agent.Lineage.Next()
	ours.Add(at(t, open(t, agent, Stored{}), "10.0.0.3"))
	shows(open(t, server, ours.Stored()), "10.0.0.3")

	ours.Remove(cluster.Removals{IDs: []identity.ID{agent.ID()}})
	reopened := open(t, server, ours.Stored())
	reopened.Add(moved)
	shows(reopened, "invalid IP")
}

func TestNewEpochFencesOldServers(t *testing.T) {
	c := clustertest.New(t)
	old, agent := c.Add("old", cluster.Server), c.Add("agent", cluster.Agent)
	c.Epoch++
	b := open(t, agent, Stored{})
	stale := at(t, open(t, old, Stored{}), "10.0.0.1")
	b.Add(stale)
	b.Add(at(t, open(t, c.Add("survivor", cluster.Server), Stored{}), "10.0.0.2"))
	if peers := b.Peers(); len(peers) != 1 || !b.Bars(stale.Claim) || b.Bars(b.Own().Claim) {
		t.Errorf("got %d peers", len(peers))
	}
}

func FuzzOpen(f *testing.F) {
	c := clustertest.New(f)
	entry := at(f, open(f, c.Add("agent", cluster.Agent), Stored{}), "10.0.0.1")
	text, _ := json.Marshal(entry.Signed)
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		var signed Signed
		_ = json.Unmarshal(text, &signed)
		if _, err := signed.Open(c.Trust().CA); err == nil && !bytes.Equal(signed.NodeInfo, entry.Signed.NodeInfo) {
			t.Fatal("node info that the node did not sign passes")
		}
	})
}

func TestNoAddressInDisguise(t *testing.T) {
	c := clustertest.New(t)
	b := open(t, c.Add("agent", cluster.Agent), Stored{})
	for _, address := range []string{"::ffff:10.43.0.1", "::1%x"} {
		if _, err := at(t, b, address).Signed.Open(b.CA()); err == nil {
			t.Errorf("%s passes", address)
		}
	}
}
