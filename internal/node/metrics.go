package node

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"

	"rove/internal/base/wellknown"
	"rove/internal/config/registries"
	"rove/internal/kube/credentials"
	"rove/internal/node/status"
	"rove/internal/store/snapshots"
)

// serveMetrics serves what rove has to say over plain HTTP. Only /metrics ever answers another machine.
func (m *member) serveMetrics() error {
	at := wellknown.Local(wellknown.MetricsPort).String()
	if m.config.ExposeMetrics {
		at = fmt.Sprint(":", wellknown.MetricsPort)
	}
	listener, err := net.Listen("tcp", at)
	if err != nil {
		return err
	}
	local := http.NewServeMux()
	if m.pods != nil {
		local.Handle(registries.Route, m.pods.registries)
	}
	if m.config.Pprof {
		local.HandleFunc("/debug/pprof/", pprof.Index)
		local.HandleFunc("/debug/pprof/profile", pprof.Profile)
	}
	open := http.NewServeMux()
	open.Handle("/metrics", status.Handler(m.sample))
	open.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if caller, _ := netip.ParseAddrPort(r.RemoteAddr); caller.Addr().IsLoopback() {
			local.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	server := &http.Server{Handler: open, ReadHeaderTimeout: 10 * time.Second}
	m.spawn(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { server.Close() })()
		_ = server.Serve(listener)
	})
	return nil
}

func (m *member) sample() status.Sample {
	s := status.Sample{Linked: map[string]bool{}, Moves: m.moves.Load(), Conditions: m.conditions.List(), Expiry: map[string]time.Time{}}
	for _, peer := range m.book.Peers() {
		if peer.IsServer() || m.config.IsServer() {
			s.Linked[peer.Name] = m.mesh.Reaches(peer.ID())
		}
	}
	for _, held := range credentials.Inventory(m.config.DataDir) {
		s.Expiry[held.Name] = held.Expires
	}
	if m.config.IsServer() {
		s.Snapshot = snapshots.Newest(m.life, m.config)
	}
	return s
}
