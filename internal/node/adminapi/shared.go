package adminapi

import (
	"context"
	"net"
	"slices"
	"strings"

	"rove/internal/base/fault"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// forward asks a node to serve one shared call on the stream.
const forward wire.Method[forwarding, wire.None] = "admin"

type forwarding struct {
	// ViewOnly is for a caller that may change nothing.
	ViewOnly bool `json:"viewOnly,omitempty"`
}

var errViewOnly = fault.Errorf("this server cannot reach its datastore, and so cannot tell whether this kubeconfig has been revoked; until then it changes nothing for it").
	Remedy("use another server, or run the command on this one")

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
	wire.Handle(&s.views, method, func(context.Context, wire.None, Request) (none Response, _ error) { return none, errViewOnly })
}

// Show is Share for a command that changes nothing. A server that has lost its datastore passes only these on.
func Show[Request, Response any](s *Server, method wire.Method[Request, Response], answer func(context.Context, Request) (Response, error)) {
	for _, mux := range []*wire.Mux[wire.None]{&s.mux, &s.shared, &s.views} {
		wire.Handle(mux, method, func(ctx context.Context, _ wire.None, request Request) (Response, error) { return answer(ctx, request) })
	}
}

// serveShared answers one call from another machine.
func (s *Server) serveShared(ctx context.Context, f forwarding, conn net.Conn) {
	if f.ViewOnly {
		s.views.Serve(ctx, wire.None{}, conn)
	} else {
		s.shared.Serve(ctx, wire.None{}, conn)
	}
}

// Views returns what leads to the commands that change nothing, from within this process.
func (s *Server) Views() wire.Opener { return inProcess{&s.views} }

type inProcess struct{ mux *wire.Mux[wire.None] }

func (p inProcess) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go p.mux.Serve(ctx, wire.None{}, far)
	return near, nil
}

// ServeLinks lets servers give this node the shared commands. A server also passes commands on to other nodes.
func (s *Server) ServeLinks(m *mesh.Mesh) {
	wire.HandleStream(&m.Calls, forward, func(_ context.Context, l *link.Link, f forwarding) (wire.None, func(net.Conn), error) {
		if !l.Peer.IsServer() {
			return wire.None{}, nil, fault.Errorf("only a server may give a node commands")
		}
		return wire.None{}, func(stream net.Conn) { s.serveShared(l.Life(), f, stream) }, nil
	})
	if !m.Book.Own().IsServer() {
		return
	}
	Show(s, remote.ListNodes, func(context.Context, wire.None) ([]remote.Node, error) { return listNodes(m), nil })
	for _, mux := range []*wire.Mux[wire.None]{&s.mux, &s.shared, &s.views} {
		wire.HandleStream(mux, remote.Reach, func(ctx context.Context, _ wire.None, name string) (wire.None, func(net.Conn), error) {
			carry, err := s.reach(ctx, m, name, forwarding{ViewOnly: mux == &s.views})
			return wire.None{}, carry, err
		})
	}
}

func listNodes(m *mesh.Mesh) (nodes []remote.Node) {
	for i, e := range m.Book.Entries() {
		id := e.ID()
		nodes = append(nodes, remote.Node{
			Name: e.Name, ID: id, Role: e.Role, Reached: m.Reaches(id), Self: i == 0, Address: e.Address, Outside: e.Network.Outside, Version: e.Build.Rove,
		})
	}
	slices.SortFunc(nodes, func(a, b remote.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// reach returns what carries a caller to the node with this name.
func (s *Server) reach(ctx context.Context, m *mesh.Mesh, name string, f forwarding) (carry func(net.Conn), _ error) {
	if name == m.Book.Own().Name {
		return func(caller net.Conn) { s.serveShared(ctx, f, caller) }, nil
	}
	peers := m.Book.Peers()
	i := slices.IndexFunc(peers, func(p addrbook.Peer) bool { return p.Name == name })
	if i < 0 {
		return nil, fault.Errorf("there is no node %q", name).Remedy("rove status lists them")
	}
	l, linked := m.To(peers[i].ID())
	if !linked {
		return nil, fault.Errorf("%s has no link to the server %s", name, m.Book.Own().Name)
	}
	_, stream, err := forward.Stream(ctx, l, f)
	return func(caller net.Conn) { wire.Splice(l.Life(), caller, stream) }, err
}
