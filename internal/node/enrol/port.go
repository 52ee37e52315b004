package enrol

import (
	"context"
	"fmt"
	"net"
	"slices"

	"rove/internal/base/health"
	"rove/internal/base/wellknown"
	"rove/internal/mesh/join"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
	"rove/internal/node/daemon"
)

// Port is a server's one TCP port, which answers from the start, at first as a server with no cluster.
type Port struct {
	Mux  portmux.Mux
	Gate *join.Gate
	// Public answers the clients that show no certificate.
	Public wire.Mux[wire.None]
}

// OpenPort listens, and serves for the process's whole life.
func OpenPort(p *daemon.Process) (*Port, error) {
	gate, err := join.NewGate(p.Self.Key, p.Log)
	if err != nil {
		return nil, err
	}
	port := &Port{Gate: gate}
	port.Mux.Report = p.Conditions.Reporter(health.PortFlooded, "")
	port.Mux.Handle(join.ALPN, gate.Serve)
	hosts := []string{""}
	if addr, only := p.Config.Bound(); only {
		hosts = slices.Compact([]string{addr.String(), wellknown.Loopback.String()})
	}
	for _, host := range hosts {
		listener, err := wire.ListenAhead(p.Life, net.JoinHostPort(host, fmt.Sprint(p.Config.APIPort)))
		if err != nil {
			return nil, err
		}
		p.Go(func(ctx context.Context) { port.Mux.Serve(ctx, listener) })
	}
	return port, nil
}
