package meshtest

import (
	"log/slog"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh"
)

// Linked runs test with the nodes' meshes, once those have linked. It is for what runs on top of links. The first node has to
// be a server, and the nodes are at 10.0.0.1 and on.
func Linked(t *testing.T, nodes []clustertest.Node, test func(*testing.T, []*mesh.Mesh)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, cluster.Record{}, slog.New(slog.NewTextHandler(t.Output(), nil)))
		defer w.close()
		addr := netip.MustParseAddr("10.0.0.1")
		seeds := []string{withPort(addr.String())}
		for _, n := range nodes {
			m := &machine{host: w.network.plug(addr), log: w.log.With("machine", n.Name)}
			m.disk = disk{name: n.Name, role: n.Role, seeds: seeds, self: n.Self, membership: &n.Membership}
			w.machines[n.Name] = m
			m.start(w.ctx)
			addr = addr.Next()
		}
		pass(3 * time.Second)
		var meshes []*mesh.Mesh
		for _, n := range nodes {
			meshes = append(meshes, w.machines[n.Name].node.mesh.Load())
		}
		test(t, meshes)
	})
}
