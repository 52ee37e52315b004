package node

import (
	"context"
	"io"
	"net"
	"net/http"

	"rove/internal/base/observe"
	"rove/internal/builtin/images"
	"rove/internal/builtin/images/imageapi"
	"rove/internal/cluster"
	"rove/internal/config/registries"
	"rove/internal/kube/component"
	"rove/internal/mesh/upload"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/store/blobs"
	"rove/internal/store/volumes"
)

// startImages has the node keep the cluster's images. plane is nil on an agent.
func startImages(m *member, a *admin, plane *plane) {
	book := m.mesh.Book
	keeper := &images.Keeper{Images: observe.View(book.Images, book), Servers: images.Libraries(m.mesh), Links: m.mesh, Conditions: m.Conditions}
	if plane == nil {
		onlyServers(a.api, string(imageapi.Import), string(imageapi.List), string(imageapi.Delete))
	} else {
		keeper.Library = startLibrary(m, a.api, plane)
	}
	if m.runtime != nil {
		keeper.Runtime = m.runtime.Client
		keeper.Room = func() (int64, error) { return volumes.RoomBesidePods(component.ContainerdRoot(m.Config.DataDir)) }
	}
	m.Go(func(ctx context.Context) {
		// The node's own archives come first, so that the cluster's image wins a name that both have.
		if m.runtime == nil || observe.Until(ctx, m.runtime.Imported.Get, &m.runtime.Imported) == nil {
			keeper.Run(ctx)
		}
	})
	adminapi.Show(a.api, imageapi.Holdings, func(ctx context.Context, _ wire.None) ([]imageapi.Holding, error) { return keeper.Holdings(ctx) })
	m.embeddedRegistry().Serve()
}

func startLibrary(m *member, api *adminapi.Server, plane *plane) *images.Library {
	library := &images.Library{Files: blobs.Folder(m.Config.DataDir.Server("images")), Catalogue: plane.docs, Changed: m.mesh.Book.Accept}
	if err := library.Tidy(); err != nil {
		m.Log.Warn("an unfinished import of images is left", "error", err)
	}
	images.ServeLibrary(m.mesh, library)
	adminapi.ShareStream(api, imageapi.Import, func(ctx context.Context, none wire.None) (wire.None, func(net.Conn), error) {
		// An upload would be in vain without the datastore.
		_, err := plane.docs.FetchImages(ctx)
		return none, func(conn net.Conn) {
			upload.Receive(conn, func(archive io.Reader) ([]cluster.Image, error) { return library.Import(ctx, archive) })
		}, err
	})
	adminapi.Share(api, imageapi.Delete, library.Delete)
	adminapi.Show(api, imageapi.List, func(context.Context, wire.None) ([]cluster.Image, error) { return m.mesh.Book.Images().Current, nil })
	return library
}

func (m *member) hasRegistry() bool { return m.addons.Get().On(cluster.EmbeddedRegistry) }

func (m *member) embeddedRegistry() images.Registry {
	registry := images.Registry{Mesh: m.mesh, On: m.hasRegistry}
	if m.runtime != nil {
		registry.Own = images.Containerd{Runtime: m.runtime.Client}
	}
	return registry
}

// mirrors serves what containerd asks of rove.
func (m *member) mirrors() http.Handler {
	mux := http.NewServeMux()
	mux.Handle(registries.PeersRoute, images.Mirror{From: m.embeddedRegistry()})
	mux.Handle(registries.Route, m.runtime.Registries)
	return mux
}
