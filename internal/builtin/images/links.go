package images

import (
	"context"
	"time"

	"github.com/opencontainers/go-digest"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/cri"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/store/blobs"
)

// The calls on links.
const (
	libraryMethod blobs.Method = "image-library"
	// ownMethod reads a node's own containerd, and relayMethod has a server look on every node.
	ownMethod   blobs.Method = "registry-own"
	relayMethod blobs.Method = "registry-relay"
)

// ServeLibrary lets members read a server's library.
func ServeLibrary(m *mesh.Mesh, library *Library) {
	blobs.Serve(&m.Calls, libraryMethod, func(*link.Link) blobs.Source { return library.Files })
}

// Libraries returns those of the servers that a node is linked to.
func Libraries(m *mesh.Mesh) blobs.Source { return blobs.OnServers(m, libraryMethod) }

// Registry is a node's part in the embedded registry. Agents have no links with each other, so a server passes their blobs on.
type Registry struct {
	Mesh *mesh.Mesh
	// On is whether the cluster has the embedded registry.
	On func() bool
	// Own is nil on a server that runs no pods.
	Own blobs.Source
}

// Serve answers other nodes.
func (r Registry) Serve() {
	blobs.Serve(&r.Mesh.Calls, ownMethod, func(from *link.Link) blobs.Source {
		if !r.On() || r.Own == nil || !from.Peer.IsServer() {
			return blobs.Sources{}
		}
		return r.Own
	})
	blobs.Serve(&r.Mesh.Calls, relayMethod, func(from *link.Link) blobs.Source {
		if !r.On() || !r.Mesh.Book.Own().IsServer() {
			return blobs.Sources{}
		}
		if r.Own == nil {
			return r.peers(ownMethod, from.ID)
		}
		return blobs.Sources{r.Own, r.peers(ownMethod, from.ID)}
	})
}

// Open implements blobs.Source, with the blobs of every other node.
func (r Registry) Open(ctx context.Context, d cluster.Digest) (blobs.Content, error) {
	if !r.On() {
		return blobs.Content{}, blobs.ErrAbsent
	}
	if r.Mesh.Book.Own().IsServer() {
		return r.peers(ownMethod, "").Open(ctx, d)
	}
	servers := r.peers(relayMethod, "")
	servers.Search *= 2 // for theirs
	return servers.Open(ctx, d)
}

// peers gives up soon, since containerd can still ask the image's own registry.
func (r Registry) peers(method blobs.Method, but identity.ID) blobs.Peers {
	return blobs.Peers{Method: method, Search: r.Mesh.Patience(), Patience: 5 * time.Second, Candidates: func() (peers []wire.Opener) {
		asked := map[identity.ID]bool{but: true}
		for _, l := range r.Mesh.Links() {
			if !asked[l.ID] && l.Peer.Capabilities.Has(cluster.SharesImages) {
				asked[l.ID] = true
				peers = append(peers, l)
			}
		}
		return peers
	}}
}

// Containerd is a node's own blobs. It is a blobs.Source.
type Containerd struct{ *cri.Runtime }

// Open implements blobs.Source.
func (c Containerd) Open(ctx context.Context, d cluster.Digest) (blobs.Content, error) {
	if !d.Valid() {
		return blobs.Content{}, blobs.ErrAbsent
	}
	blob, err := c.OpenBlob(ctx, digest.Digest(d))
	if err != nil {
		return blobs.Content{}, err
	}
	return blobs.Content{ReadSeekCloser: blob, Size: blob.Size()}, nil
}
