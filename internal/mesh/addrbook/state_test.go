package addrbook

import (
	"encoding/json"
	"testing"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

func disabling(addon cluster.Addon, revision uint64) cluster.Addons {
	return cluster.Addons{Off: map[cluster.Addon]bool{addon: true}, Revision: revision}
}

func stateOf(t *testing.T, c *clustertest.Cluster, s cluster.State) cluster.SignedState {
	t.Helper()
	s.Cluster = c.ID()
	signed, err := c.SignState(s)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

func saying(n clustertest.Node, info NodeInfo) Entry {
	signed, _ := sign(info, n.Membership.MembershipCert, n.Self.Key)
	entry, _ := signed.Open(n.Membership.Trust.CA)
	return entry
}

func TestAddonsThroughAnUpgrade(t *testing.T) {
	c := clustertest.New(t)
	c.Settings.Addons = disabling(cluster.Runtimes, 0)
	s1, s2, agent := c.Add("s1", cluster.Server), c.Add("s2", cluster.Server), c.Add("a1", cluster.Agent)
	b, _ := New(agent.Self, agent.Membership, Stored{})
	capable := cluster.OwnCapabilities()
	for _, step := range []struct {
		what string
		do   func()
		off  cluster.Addon
	}{
		{"joining", func() {}, cluster.Runtimes},
		{"a released server's word", func() { b.Add(saying(s1, NodeInfo{Serial: 1, Addons: disabling(cluster.Traefik, 1)})) }, cluster.Traefik},
		{"its upgrade, before any state", func() { b.Add(saying(s1, NodeInfo{Serial: 2, Capabilities: capable})) }, cluster.Traefik},
		{"a state", func() { b.Accept(stateOf(t, c, cluster.State{Version: 2, Addons: disabling(cluster.CoreDNS, 2)})) }, cluster.CoreDNS},
		{"an older state", func() { b.Accept(stateOf(t, c, cluster.State{Version: 1, Addons: disabling(cluster.Traefik, 7)})) }, cluster.CoreDNS},
		{"a released server that is behind", func() { b.Add(saying(s2, NodeInfo{Serial: 1, Addons: disabling(cluster.Traefik, 1)})) }, cluster.CoreDNS},
		{"one that has changed them", func() { b.Add(saying(s2, NodeInfo{Serial: 2, Addons: disabling(cluster.KubeProxy, 3)})) }, cluster.KubeProxy},
		{"an agent's word", func() {
			b.Add(saying(c.Add("a2", cluster.Agent), NodeInfo{Serial: 1, Addons: disabling(cluster.Traefik, 9)}))
		}, cluster.KubeProxy},
		{"a restart", func() { b, _ = New(agent.Self, agent.Membership, b.Stored()) }, cluster.KubeProxy},
	} {
		step.do()
		if got := b.Addons(); len(got.Off) != 1 || got.On(step.off) {
			t.Errorf("after %s: %v, want %s off", step.what, got, step.off)
		}
	}
}

func TestAllKeepState(t *testing.T) {
	c := clustertest.New(t)
	server, old, fresh := c.Add("s1", cluster.Server), c.Add("old", cluster.Agent), c.Add("fresh", cluster.Agent)
	b, _ := New(server.Self, server.Membership, Stored{})
	b.SetRoster(c.Roster.Edit(fresh.ID(), func(e *cluster.Entry) { e.Number = 1 }))
	if b.AllKeepState() {
		t.Error("a member with no number that was never heard from is taken to")
	}
	b.Add(saying(old, NodeInfo{Serial: 1}))
	if b.AllKeepState() {
		t.Error("a member with no capabilities is taken to")
	}
	b.Add(saying(old, NodeInfo{Serial: 2, Capabilities: cluster.OwnCapabilities()}))
	if !b.AllKeepState() {
		t.Error("they do not, once that is upgraded")
	}
}

func TestStateThatIsNoNewsWakesNobody(t *testing.T) {
	c := clustertest.New(t)
	server := c.Add("s1", cluster.Server)
	b, _ := New(server.Self, server.Membership, Stored{})
	newest := stateOf(t, c, cluster.State{Version: 2})
	b.Accept(newest)
	wake, cancel := observe.Wake(b)
	defer cancel()
	forged := cluster.SignedState{Text: stateOf(t, c, cluster.State{Version: 3}).Text, Signature: newest.Signature}
	for _, state := range []cluster.SignedState{newest, stateOf(t, c, cluster.State{Version: 1}), forged, {}} {
		b.Accept(state)
		if len(wake) > 0 {
			t.Fatalf("%q is taken for news", state.Text)
		}
	}
}

func TestReleasedBookKeepsItsRemovals(t *testing.T) {
	c := clustertest.New(t)
	agent, gone := c.Add("a1", cluster.Agent), c.Add("gone", cluster.Agent)
	text, _ := json.Marshal(map[string][]identity.ID{"removed": {"zz", gone.ID()}})
	var stored Stored
	if err := json.Unmarshal(text, &stored); err != nil {
		t.Fatal(err)
	}
	if b, _ := New(agent.Self, agent.Membership, stored); !b.Bars(cluster.Claim{Member: gone.Member}) {
		t.Error("a removed member is let in")
	}
}
