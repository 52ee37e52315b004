package mesh_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
)

func TestWhatRunsOverLinks(t *testing.T) {
	c := clustertest.New(t)
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("s2", cluster.Server), c.Add("a1", cluster.Agent), c.Add("a2", cluster.Agent)}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		s1, s2, a1 := meshes[0], meshes[1], meshes[2]
		if other := nodes[3].ID(); a1.Reaches(other) || !a1.Seen(other) || !s2.Reaches(other) {
			t.Error("an agent should be linked to the servers, and known to the other agent through them")
		}

		const who wire.Method[wire.None, string] = "who"
		wire.Handle(&s1.Calls, who, func(context.Context, *link.Link, wire.None) (string, error) { return "", errors.New("busy") })
		wire.Handle(&s2.Calls, who, func(_ context.Context, l *link.Link, _ wire.None) (string, error) { return l.Peer.Name, nil })
		if name, err := mesh.AskServer(t.Context(), a1, who, wire.None{}); name != "a1" {
			t.Errorf("the next server is not asked: %q, %v", name, err)
		}

		s2.HandleEtcd(func(_ context.Context, _ identity.ID, conn net.Conn) { _, _ = io.WriteString(conn, "raft") })
		_, conn, err := s1.DialEtcd(t.Context(), nodes[1].ID())
		check(t, err)
		if got, _ := io.ReadAll(conn); string(got) != "raft" {
			t.Errorf("a server reads %q from another's etcd", got)
		}
		if _, _, err := a1.DialEtcd(t.Context(), nodes[1].ID()); err == nil {
			t.Error("an agent reaches etcd")
		}
	})
}
