package mesh_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
)

func TestACrowdIsLinkedFirstAndToldAfterwards(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server)}
	for i := range 45 {
		nodes = append(nodes, c.Add(fmt.Sprint("a", i), cluster.Agent))
	}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		server, agents := meshes[0], meshes[1:]
		server.Serving.Set(true)
		for _, l := range server.Links() {
			l.Close()
		}
		for _, a := range agents {
			info := a.Book.Own().NodeInfo
			info.HostName = "renamed"
			check(t, a.Book.Publish(info))
		}
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		for _, a := range agents {
			check(t, observe.Until(ctx, func() bool { return len(a.Servers()) == 1 && a.Servers()[0].Serving }, a))
		}
		synctest.Wait()
		waiting := slices.DeleteFunc(slices.Clone(agents), func(a *mesh.Mesh) bool { return !a.AwaitsTurn() })
		if len(waiting) == 0 {
			t.Error("no agent had to wait for news of the others")
		}
		if present := len(server.Present()); present != len(meshes)-len(waiting) {
			t.Errorf("the server has %d present, while %d of %d wait", present, len(waiting), len(meshes))
		}

		if all := server.AllPresent(); all != nil {
			t.Errorf("the server takes %d for all who are present, while some wait", len(all))
		}

		time.Sleep(time.Second) // less than a turn may last, so each has been given back
		synctest.Wait()
		for _, a := range agents {
			renamed := slices.DeleteFunc(a.Present(), func(e addrbook.Entry) bool { return e.HostName != "renamed" })
			if len(renamed) != len(agents) {
				t.Fatalf("%s knows the news of %d agents", a.Book.Own().Name, len(renamed))
			}
		}
		if all := server.AllPresent(); len(all) != len(meshes) {
			t.Errorf("the server has %d of %d present in the end", len(all), len(meshes))
		}
	})
}

func TestAServerKnowsOfTheQueueAtAnother(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("s2", cluster.Server)}
	for i := range 45 {
		nodes = append(nodes, c.Add(fmt.Sprint("a", i), cluster.Agent))
	}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		busy, other := meshes[0], meshes[1]
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		check(t, observe.Until(ctx, func() bool { return len(other.AllPresent()) == len(meshes) }, other))
		// Spread out, the rush lasts for longer than news of it takes.
		for i, l := range busy.Links() {
			if !l.Peer.IsServer() {
				time.AfterFunc(time.Duration(i)*time.Millisecond, l.Close)
			}
		}
		check(t, observe.Until(ctx, func() bool { return other.AllPresent() == nil }, other))
		check(t, observe.Until(ctx, func() bool { return len(other.AllPresent()) == len(meshes) }, other))
	})
}

func TestALinkHasOneGossipStream(t *testing.T) {
	c := clustertest.New(t)
	meshtest.Linked(t, []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent)}, func(t *testing.T, meshes []*mesh.Mesh) {
		l := meshes[1].Servers()[0]
		_, _, _ = mesh.Gossip.Stream(t.Context(), l, wire.None{}) // the link may end before the answer comes
		synctest.Wait()
		if l.Life().Err() == nil {
			t.Error("the server keeps a link that has opened a second")
		}
	})
}
