package apilb

import (
	"context"
	"net"
	"net/netip"

	"rove/internal/base/observe"
	"rove/internal/mesh"
	"rove/internal/mesh/wire"
)

// Over returns a node's balancer: over its own API server while that is serving, and those of the servers that
// it has links to. The own one's connections last as long as life.
func Over(life context.Context, own netip.AddrPort, serving observe.Reader[bool], m *mesh.Mesh) Balancer {
	return Balancer{Inputs: []observe.Source{m, m.Book, serving}, Backends: func() []Backend {
		backends := []Backend{{Addr: own, Ready: serving.Get(), Local: true, Life: life}}
		for _, server := range m.Servers() {
			backends = append(backends, Backend{Addr: server.Remote, Ready: server.Serving, Life: server.Life()})
		}
		return backends
	}}
}

// Listen takes one of the node's fixed addresses, and returns what serves the API there until its context ends.
func (b Balancer) Listen(at netip.AddrPort) (serve func(context.Context), err error) {
	listener, err := net.Listen("tcp", at.String())
	return func(ctx context.Context) {
		wire.Serve(ctx, listener, func(client net.Conn) { b.Relay(ctx, client) })
	}, err
}

// Await returns once some API server is ready.
func (b Balancer) Await(ctx context.Context) error { return observe.Until(ctx, b.Ready, b.Inputs...) }
