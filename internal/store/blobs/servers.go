package blobs

import (
	"time"

	"rove/internal/mesh"
	"rove/internal/mesh/wire"
)

// OnServers returns the servers that a node is linked to, as a source that outlasts the restart of one.
func OnServers(m *mesh.Mesh, method Method) Peers {
	return Peers{Method: method, Search: 40 * time.Second, Patience: 2 * time.Minute, Candidates: func() (servers []wire.Opener) {
		for _, l := range m.Servers() {
			servers = append(servers, l)
		}
		return servers
	}}
}
