package adminapi

import (
	"context"
	"net"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// forward asks a node to serve one shared call on the stream.
const forward wire.Method[wire.None, wire.None] = "admin"

// Share is Answer for a command that an administrator may also give from elsewhere, by way of a server.
func Share[Request, Response any](s *Server, method wire.Method[Request, Response], answer func(context.Context, Request) (Response, error)) {
	ShareStream(s, method, func(ctx context.Context, request Request) (Response, func(net.Conn), error) {
		response, err := answer(ctx, request)
		return response, nil, err
	})
}

// ShareStream is Share for an answer that goes on to use the connection.
func ShareStream[Request, Response any](s *Server, method wire.Method[Request, Response], answer func(context.Context, Request) (Response, func(net.Conn), error)) {
	for _, mux := range []*wire.Mux[wire.None]{&s.mux, &s.shared} {
		wire.HandleStream(mux, method, func(ctx context.Context, _ wire.None, request Request) (Response, func(net.Conn), error) {
			return answer(ctx, request)
		})
	}
}

// ServeLinks lets servers give this node the shared commands. A server also passes commands on to other nodes.
func (s *Server) ServeLinks(m *mesh.Mesh) {
	wire.HandleStream(&m.Calls, forward, func(_ context.Context, l *link.Link, _ wire.None) (wire.None, func(net.Conn), error) {
		if !l.Peer.IsServer() {
			return wire.None{}, nil, fault.Errorf("only a server may give a node commands")
		}
		return wire.None{}, func(stream net.Conn) { s.shared.Serve(l.Life(), wire.None{}, stream) }, nil
	})
	if !m.Book.Own().IsServer() {
		return
	}
	Share(s, remote.ListNodes, func(context.Context, wire.None) ([]remote.Node, error) { return listNodes(m), nil })
	ShareStream(s, remote.Reach, func(ctx context.Context, name string) (wire.None, func(net.Conn), error) {
		carry, err := s.reach(ctx, m, name)
		return wire.None{}, carry, err
	})
}

func listNodes(m *mesh.Mesh) (nodes []remote.Node) {
	for _, e := range m.Book.Entries() {
		nodes = append(nodes, remote.Node{Name: e.Name, ID: e.ID(), Role: e.Role, Reached: m.Reaches(e.ID())})
	}
	slices.SortFunc(nodes, func(a, b remote.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// reach returns what carries a caller to the node with this name.
func (s *Server) reach(ctx context.Context, m *mesh.Mesh, name string) (carry func(net.Conn), _ error) {
	if name == m.Book.Own().Name {
		return func(caller net.Conn) { s.shared.Serve(ctx, wire.None{}, caller) }, nil
	}
	nodes := listNodes(m)
	i := slices.IndexFunc(nodes, func(n remote.Node) bool { return n.Name == name })
	if i < 0 {
		return nil, fault.Errorf("there is no node %q", name).Remedy("rove status lists them")
	}
	l, linked := m.To(nodes[i].ID)
	if !linked {
		return nil, fault.Errorf("%s has no link to the server %s", name, m.Book.Own().Name)
	}
	_, stream, err := forward.Stream(ctx, l, wire.None{})
	return func(caller net.Conn) { wire.Splice(l.Life(), caller, stream) }, err
}
