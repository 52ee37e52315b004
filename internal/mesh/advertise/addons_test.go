package advertise

import (
	"testing"
	"testing/synctest"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

func without(addon cluster.Addon, revision uint64) cluster.Addons {
	return cluster.Addons{Off: map[cluster.Addon]bool{addon: true}, Revision: revision}
}

func TestAddonsRideOnNodeInfoOnlyForAMemberThatNeedsThem(t *testing.T) {
	c := clustertest.New(t)
	server := c.Add("s1", cluster.Server)
	alone := c.Roster
	c.Add("perhaps-released", cluster.Agent)
	synctest.Test(t, func(t *testing.T) {
		book, _ := addrbook.New(server.Self, server.Membership, addrbook.Stored{})
		var recorded observe.Value[cluster.Addons]
		recorded.Set(without(cluster.Traefik, 1))
		go Publisher{Config: config.Config{Role: cluster.Server}, Book: book, Address: &observe.Value[nodeip.State]{}, Addons: &recorded}.Run(t.Context(), nil)
		for _, roster := range []cluster.Roster{alone, c.Roster, alone} {
			book.SetRoster(roster)
			synctest.Wait()
			if published := !book.Own().Addons.On(cluster.Traefik); published != (len(roster.Entries) > 1) {
				t.Errorf("with %d members, published is %t", len(roster.Entries), published)
			}
		}
	})
}

func TestServerGoesByItsRecordUnlessItHearsOfALaterChange(t *testing.T) {
	c := clustertest.New(t)
	state, _ := c.SignState(cluster.State{Cluster: c.ID(), Addons: without(cluster.CoreDNS, 2)})
	server, agent := c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)
	for _, row := range []struct {
		node     clustertest.Node
		recorded uint64
		off      cluster.Addon
	}{{server, 1, cluster.CoreDNS}, {server, 3, cluster.Traefik}, {agent, 3, cluster.CoreDNS}} {
		book, _ := addrbook.New(row.node.Self, row.node.Membership, addrbook.Stored{States: []cluster.SignedState{state}})
		if got := NewestAddons(book, without(cluster.Traefik, row.recorded)); got.On(row.off) {
			t.Errorf("%s with revision %d recorded: %v", row.node.Name, row.recorded, got)
		}
	}
}
