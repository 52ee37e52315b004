package apihooks

import (
	"context"
	"net"
	"net/http"
	"net/http/httptrace"
	"regexp"
	"sync/atomic"
)

// Dialer is as in net.Dialer.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// Watched returns a dialer whose connections AbortBrokenLogs can judge.
func Watched(dial Dialer) Dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watched{Conn: conn}, nil
	}
}

type watched struct {
	net.Conn
	ended atomic.Bool
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil {
		w.ended.Store(true)
	}
	return n, err
}

// LocalAddr is the way back to w through the connections that others wrap around it.
func (w *watched) LocalAddr() net.Addr { return watchedAddr{w.Conn.LocalAddr(), w} }

type watchedAddr struct {
	net.Addr
	conn *watched
}

// Close comes before any read has failed if HTTP/2 gives up on its pings.
func (w *watched) Close() error {
	w.ended.Store(true)
	return w.Conn.Close()
}

var podLog = regexp.MustCompile(`^/api/v1/namespaces/[^/]+/pods/[^/]+/log$`)

// AbortBrokenLogs breaks the response to a request for a pod's log if the connection to the kubelet broke. The API
// server would end it as if the log were complete, and kubectl would exit with 0.
func AbortBrokenLogs(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !podLog.MatchString(r.URL.Path) {
			next.ServeHTTP(w, r)
			return
		}
		var used, answered atomic.Pointer[watched]
		next.ServeHTTP(w, r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
			GotConn:              func(info httptrace.GotConnInfo) { used.Store(watchedUnder(info.Conn)) },
			GotFirstResponseByte: func() { answered.Store(used.Load()) },
		})))
		if conn := answered.Load(); conn != nil && conn.ended.Load() && r.Context().Err() == nil {
			panic(http.ErrAbortHandler)
		}
	})
}

// watchedUnder returns nil for a connection that is not watched.
func watchedUnder(conn net.Conn) *watched {
	addr, _ := conn.LocalAddr().(watchedAddr)
	return addr.conn
}
