package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"sync/atomic"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/follow"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/enrol"
	"rove/internal/node/monitoring"
	"rove/internal/store/datastore"
)

// door is where a server's port lets in those that are no members: administrators, and Prometheus.
type door struct {
	member  *member
	port    *enrol.Port
	guard   *adminapi.Guard
	metrics atomic.Pointer[monitoring.Endpoint]
}

func startDoor(m *member, docs datastore.Docs, stored observe.Reader[bool], port *enrol.Port) *door {
	guard := &adminapi.Guard{Roster: docs.Roster, Epoch: m.disk.Record.Epoch, Stored: stored}
	m.Go(guard.Run)
	return &door{member: m, port: port, guard: guard}
}

// open lets them in from now on.
func (d *door) open(api *adminapi.Server) {
	m := d.member
	gateway := adminapi.Gateway{API: api, Bundle: m.spec.APIBundle(), ClientCA: m.disk.Record.CAs.Client.Certificate, Guard: d.guard, Public: &d.port.Public}
	greeting := func() follow.Greeting { return m.greeting(d.guard.Roster.Get()) }
	follow.Greet(&d.port.Public, greeting)
	adminapi.Share(api, follow.ListTargets, func(context.Context, wire.None) ([]string, error) { return greeting().Targets, nil })
	d.port.Mux.Handle(remote.ALPN, gateway.Serve)
	d.metrics.Store(&monitoring.Endpoint{
		TLS: gateway.TLS(tls.RequireAndVerifyClientCert, "http/1.1"), Server: api.Views(), Book: m.mesh.Book, Addons: m.addons,
		Admit: func(ctx context.Context, c *x509.Certificate) error {
			_, err := d.guard.Admit(ctx, c, cluster.MonitoringRole)
			return err
		},
	})
}

func (d *door) serveMetrics(ctx context.Context, conn net.Conn) {
	if endpoint := d.metrics.Load(); endpoint != nil {
		endpoint.Serve(ctx, conn)
	}
}
