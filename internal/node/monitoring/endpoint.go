package monitoring

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// Endpoint is what a server shows Prometheus on its port. It needs no API server.
type Endpoint struct {
	// TLS demands a certificate of the cluster's, and Admit says why its holder may not scrape.
	TLS   *tls.Config
	Admit func(context.Context, *x509.Certificate) error
	// Server leads to every node.
	Server wire.Opener
	Book   *addrbook.Book
	Addons observe.Reader[cluster.Addons]
}

// Serve answers the requests on a connection, until that or ctx ends.
func (e Endpoint) Serve(ctx context.Context, conn net.Conn) {
	l := &oneConn{conn: tls.Server(conn, e.TLS), done: make(chan struct{})}
	server := &http.Server{
		Handler: e.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute, WriteTimeout: 2 * scrapeLimit,
		ErrorLog: log.New(io.Discard, "", 0), // anyone may fail a handshake
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				l.Close()
			}
		},
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	_ = server.Serve(l)
}

func (e Endpoint) handler() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /targets", e.discover)
	routes.HandleFunc("GET /nodes/{node}/{job}", e.scrape)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := e.Admit(r.Context(), r.TLS.PeerCertificates[0]); err != nil {
			w.Header().Set("Connection", "close")
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

// group is one target, as Prometheus's HTTP discovery has it.
type group struct {
	Targets []string          `json:"targets"`
	Labels  map[string]string `json:"labels"`
}

func (e Endpoint) discover(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(targets(r.Host, e.Book.Entries(), e.Addons.Get()))
}

// targets are all at the address by which Prometheus has found this server. A member that is off is one too, and is down.
func targets(address string, members []addrbook.Entry, addons cluster.Addons) (groups []group) {
	for _, m := range members {
		jobs := []Job{Rove}
		if m.IsServer() {
			jobs = append(jobs, APIServer)
		}
		if m.Node != nil && addons.NodeDNS() {
			jobs = append(jobs, CoreDNS)
		}
		for _, job := range jobs {
			groups = append(groups, group{[]string{address}, map[string]string{
				"__metrics_path__": "/nodes/" + m.Name + "/" + string(job), "job": string(job), "instance": m.Name,
			}})
		}
	}
	return groups
}

func (e Endpoint) scrape(w http.ResponseWriter, r *http.Request) {
	packed, err := Scrape.Call(r.Context(), remote.On(e.Server, r.PathValue("node")), Job(r.PathValue("job")))
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = w.Write(packed)
		return
	}
	_, _ = io.Copy(w, text)
}

// oneConn is a listener that yields one connection.
type oneConn struct {
	conn     net.Conn
	accepted bool
	done     chan struct{}
	closing  sync.Once
}

func (l *oneConn) Accept() (net.Conn, error) {
	if !l.accepted {
		l.accepted = true
		return l.conn, nil
	}
	<-l.done
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error {
	l.closing.Do(func() { close(l.done) })
	return nil
}

func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
