package status

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podnet"
	"rove/internal/config"
	"rove/internal/config/registries"
	"rove/internal/kube/credentials"
	"rove/internal/mesh"
	"rove/internal/store/snapshots"
)

// Endpoint serves what rove has to say over plain HTTP. Only /metrics ever answers another machine.
type Endpoint struct {
	Config     config.Config
	Mesh       *mesh.Mesh
	Moves      *Moves
	Conditions *health.Conditions
	// Registries, if set, serves containerd's rewritten requests.
	Registries http.Handler
	Paths      Paths
}

// Listen takes the port, and returns what serves it until its context ends.
func (e Endpoint) Listen() (serve func(context.Context), err error) {
	at := wellknown.Local(wellknown.MetricsPort).String()
	if e.Config.ExposeMetrics {
		at = fmt.Sprint(":", wellknown.MetricsPort)
	}
	listener, err := net.Listen("tcp", at)
	return func(ctx context.Context) {
		server := &http.Server{Handler: e.handler(ctx), ReadHeaderTimeout: 10 * time.Second}
		defer context.AfterFunc(ctx, func() { server.Close() })()
		_ = server.Serve(listener)
	}, err
}

func (e Endpoint) handler(ctx context.Context) http.Handler {
	local := http.NewServeMux()
	if e.Registries != nil {
		local.Handle(registries.Route, e.Registries)
	}
	if e.Config.Pprof {
		local.HandleFunc("/debug/pprof/", pprof.Index)
		local.HandleFunc("/debug/pprof/profile", pprof.Profile)
	}
	open := http.NewServeMux()
	open.Handle("/metrics", Handler(func() Sample { return e.sample(ctx) }))
	open.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if caller, _ := netip.ParseAddrPort(r.RemoteAddr); caller.Addr().IsLoopback() {
			local.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	return open
}

func (e Endpoint) sample(ctx context.Context) Sample {
	s := Sample{Linked: map[string]bool{}, Moves: e.Moves.count.Load(), Conditions: e.Conditions.List(), Expiry: map[string]time.Time{}}
	s.Paths = map[string]podnet.Path{}
	paths := e.Paths.get(ctx)
	for _, peer := range e.Mesh.Book.Peers() {
		if path, has := paths[peer.ID()]; has {
			s.Paths[peer.Name] = path
		}
		if peer.IsServer() || e.Config.IsServer() {
			s.Linked[peer.Name] = e.Mesh.Reaches(peer.ID())
		}
	}
	for _, held := range credentials.Inventory(e.Config.DataDir) {
		s.Expiry[held.Name] = held.Expires
	}
	if e.Config.IsServer() {
		s.Snapshot = snapshots.Newest(ctx, e.Config)
	}
	return s
}
