package tunnel

import (
	"context"
	"net"

	"rove/internal/mesh"
	"rove/internal/mesh/wire"
)

// Listen takes the socket of the API server's egress selector, and returns what serves it until its context ends.
func Listen(socket string, m *mesh.Mesh, direct bool) (serve func(context.Context), err error) {
	listener, err := wire.ListenUnix("unix", socket)
	return func(ctx context.Context) {
		wire.Serve(ctx, listener, func(conn net.Conn) { Connect(ctx, m, conn, direct) })
	}, err
}
