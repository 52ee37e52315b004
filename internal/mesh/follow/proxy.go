package follow

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/mesh/wire"
)

// Await is asked of a proxy, on its own port. It answers once it has a server.
const Await wire.Method[Request, Route] = "await"

// Request says which cluster is meant, and where else to look for it.
type Request struct {
	CA      []byte        `json:"ca"`
	Targets []string      `json:"targets"`
	Within  time.Duration `json:"within"`
}

// Route is the server that a proxy sends new connections to.
type Route struct {
	Server  string `json:"server"`
	Address string `json:"address"`
}

const (
	// clientPatience is how long a connection waits for a server.
	clientPatience = 30 * time.Second
	// tlsHandshake is the first byte of TLS, which no call of rove's begins with.
	tlsHandshake = 0x16
)

// Proxy leads to one cluster.
type Proxy struct {
	// CA is the cluster's, as PEM.
	CA []byte
	// Memory is the file in which it keeps where servers were.
	Memory string
	// Nearby calls found with each host:port on the LAN that may be a server, until its context ends.
	Nearby func(ctx context.Context, found func(target string))
	// Idle is how long it lasts without a connection.
	Idle time.Duration

	servers servers
	calls   wire.Mux[wire.None]
	// open counts connections, and lastUsed is when the last one ended.
	open, lastUsed atomic.Int64
}

// Serve serves until ctx ends, or it has been idle.
func (p *Proxy) Serve(ctx context.Context, l net.Listener) error {
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(p.CA) {
		return errors.New("the kubeconfig has no CA certificate")
	}
	p.servers.tls = &tls.Config{RootCAs: roots, ServerName: apiName, MinVersion: tls.VersionTLS13}
	p.servers.memory = p.Memory
	p.servers.known, _ = fsutil.Load[[]string](p.Memory)
	p.servers.calling, p.servers.paths = map[string]bool{}, map[path]*life{}
	wire.Handle(&p.calls, Await, p.await)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	began := time.Now()
	go p.servers.run(ctx, p.Nearby)
	go wire.Serve(ctx, l, func(conn net.Conn) {
		p.open.Add(1)
		p.handle(ctx, conn)
		p.lastUsed.Store(int64(time.Since(began)))
		p.open.Add(-1)
	})
	for observe.Sleep(ctx, p.Idle/4) {
		if p.open.Load() == 0 && time.Since(began)-time.Duration(p.lastUsed.Load()) > p.Idle {
			break
		}
	}
	return nil
}

func (p *Proxy) handle(ctx context.Context, conn net.Conn) {
	first := make([]byte, 1)
	_ = conn.SetReadDeadline(time.Now().Add(clientPatience))
	if _, err := io.ReadFull(conn, first); err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	if first[0] != tlsHandshake {
		p.calls.Serve(ctx, wire.None{}, &wire.Replayed{Conn: conn, Consumed: first})
		return
	}
	server, carries, err := p.dial(ctx)
	if err != nil {
		return
	}
	_, _ = server.Write(first) // the splice finds out if this failed
	wire.Splice(carries, conn, server)
}

// dial returns a connection to a server, and the context that it should end with.
func (p *Proxy) dial(ctx context.Context) (net.Conn, context.Context, error) {
	ctx, cancel := context.WithTimeout(ctx, clientPatience)
	defer cancel()
	for {
		best, err := p.servers.await(ctx)
		if err != nil {
			return nil, nil, err
		}
		conn, err := wire.ConnectWithin(best.heard, best.path.remote, wire.SlowConnectTimeout)
		if err == nil {
			return conn, best.carries, nil
		}
		if !observe.Sleep(ctx, 100*time.Millisecond) {
			return nil, nil, err
		}
	}
}

func (p *Proxy) await(ctx context.Context, _ wire.None, r Request) (Route, error) {
	if !bytes.Equal(r.CA, p.CA) {
		return Route{}, fault.Errorf("this port is that of another cluster's proxy").Remedy("change the port of server: in the kubeconfig")
	}
	p.servers.suggest(r.Targets...)
	ctx, cancel := context.WithTimeout(ctx, r.Within)
	defer cancel()
	best, err := p.servers.await(ctx)
	if err != nil {
		return Route{}, fault.Errorf("no server of the cluster answers on this LAN, or where one was last").
			Remedy("check that one runs, and that its port is open to this machine; if it is elsewhere, run: rove connect --server ADDRESS")
	}
	return Route{best.Server, best.path.remote.String()}, nil
}
