package controlplane

import (
	"context"
	"net"

	"rove/internal/base/observe"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
)

// Router gives each connection for the API to this server's API server or, while that is not ready, to another's.
// A load balancer that checks only the port then never sends a client to a dead end.
type Router struct {
	// Socket is where this server's API server takes connections over.
	Socket  string
	Serving *observe.Value[bool]
	// Relay carries a connection to whichever server is ready.
	Relay func(context.Context, net.Conn)
	// Metrics serves a connection from Prometheus, which is no call to the API.
	Metrics func(context.Context, net.Conn)
}

// Route serves one connection.
func (r Router) Route(ctx context.Context, call portmux.Call) {
	// Only from this host: an API server that is cut off still answers from its cache, and knows of no new revocation.
	fromHere := wire.AddrPort(call.Conn.RemoteAddr()).Addr().IsLoopback()
	if fromHere && (call.ServerName == credentials.ProbeName || call.ServerName == credentials.LoopbackName) {
		_ = portmux.Give(r.Socket, call.Conn, call.Consumed) // no other server's answer would do
		return
	}
	if call.ServerName == credentials.MetricsName {
		r.Metrics(ctx, &wire.Replayed{Conn: call.Conn, Consumed: call.Consumed})
		return
	}
	if r.Serving.Get() {
		if portmux.Give(r.Socket, call.Conn, call.Consumed) == nil {
			return
		}
		r.Serving.Set(false)
	}
	r.Relay(ctx, &wire.Replayed{Conn: call.Conn, Consumed: call.Consumed})
}
