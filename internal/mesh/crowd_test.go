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

		time.Sleep(time.Second) // less than a turn may last, so each has been given back
		synctest.Wait()
		for _, a := range agents {
			renamed := slices.DeleteFunc(a.Present(), func(e addrbook.Entry) bool { return e.HostName != "renamed" })
			if len(renamed) != len(agents) {
				t.Fatalf("%s knows the news of %d agents", a.Book.Own().Name, len(renamed))
			}
		}
	})
}
