package images

import (
	"io"
	"sync/atomic"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
	"rove/internal/store/blobs"
)

func TestAnAgentGetsAnotherAgentsBlob(t *testing.T) {
	s, c := newSite(t), clustertest.New(t)
	root := s.put("app:1", "amd64", "text").Root
	nodes := []clustertest.Node{c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent), c.Add("a2", cluster.Agent)}
	meshtest.Linked(t, nodes, func(t *testing.T, meshes []*mesh.Mesh) {
		var holderOn atomic.Bool
		on := func() bool { return true }
		asker := Registry{Mesh: meshes[1], On: on, Own: blobs.Sources{}}
		Registry{Mesh: meshes[0], On: on}.Serve()
		Registry{Mesh: meshes[2], On: holderOn.Load, Own: s.Files}.Serve()
		if _, err := asker.Open(t.Context(), root.Digest); err == nil {
			t.Error("a node serves with the registry off")
		}
		holderOn.Store(true)
		content, err := asker.Open(t.Context(), root.Digest)
		check(t, err)
		defer content.Close()
		digester := cluster.NewDigester()
		if _, err := io.Copy(digester, content); err != nil || digester.Blob() != root {
			t.Errorf("got %v: %v", digester.Blob(), err)
		}
	})
}
