package backend

import (
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config/dsn"
	"rove/internal/host/nodeip"
	"rove/internal/kube/component"
	"rove/internal/mesh/meshtest"
	"rove/internal/store/datastore/datastoretest"
)

func TestNodeInfoIsWrittenOnlyToTheClustersOwnDatastore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := newBackend(t, dsn.Endpoint{Kind: dsn.Etcd})
		s := datastoretest.NewServer(t)
		m := meshtest.Unlinked(t, s.Node, "10.0.0.1")
		var stored observe.Value[bool]
		go b.Keep(Server{Node: component.Node{Member: s.Node.Member}, Docs: s.Docs, Mesh: m, Stored: &stored}).Run(t.Context())
		check := func(want netip.Addr) {
			t.Helper()
			time.Sleep(time.Second)
			infos, _ := s.Docs.NodeInfos.Fetch(t.Context())
			if entry, _ := infos[s.Node.ID()].Open(m.Book.CA()); entry.Address != want {
				t.Errorf("the datastore has %s, want %s", entry.Address, want)
			}
		}
		check(netip.Addr{})
		stored.Set(true)
		check(m.Book.Own().Address)
		check(meshtest.Move(t, m.Book, "10.0.0.2").Address)
	})
}

func TestAServerThatTheDatabaseHasLostListsItselfAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, _ := newBackend(t, dsn.Endpoint{Kind: dsn.Etcd})
		s := datastoretest.NewServer(t)
		own := forget(t, s, "s2", cluster.Server)
		var stored observe.Value[bool]
		stored.Set(true)
		go b.Keep(Server{Node: component.Node{Member: own.Member}, Docs: s.Docs, Mesh: meshtest.Unlinked(t, own, "10.0.0.2"), Stored: &stored}).Run(t.Context())
		time.Sleep(time.Second)
		if _, listed := s.Docs.Roster.Get().ByID(own.ID()); !listed {
			t.Errorf("it is not listed: %s", messages(b.Conditions))
		}
	})
}

func TestKineIsRestartedOnlyWhenAnAddressIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
		var address observe.Value[nodeip.State]
		var restarts atomic.Int32
		go restartOnLoss(t.Context(), &address, func() { restarts.Add(1) })
		for _, step := range []struct {
			usable   []netip.Addr
			restarts int32
		}{{[]netip.Addr{a}, 0}, {[]netip.Addr{b, a}, 0}, {[]netip.Addr{b}, 1}, {nil, 2}, {[]netip.Addr{a}, 2}} {
			address.Set(nodeip.State{Usable: step.usable})
			synctest.Wait()
			if got := restarts.Load(); got != step.restarts {
				t.Errorf("with %v: %d restarts, want %d", step.usable, got, step.restarts)
			}
		}
	})
}
