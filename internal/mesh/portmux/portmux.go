// Package portmux owns a server's one TCP port, and sorts its connections by their ClientHello.
package portmux

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"rove/internal/mesh/wire"
)

// HelloTimeout is how long a caller has for its ClientHello.
const HelloTimeout = 10 * time.Second

// Handler serves a connection in one of rove's protocols. It calls settled once the caller has proved
// itself, after which the connection no longer counts against the limits.
type Handler func(ctx context.Context, conn net.Conn, settled func())

// Call is a connection for the API server.
type Call struct {
	Conn *net.TCPConn
	// Consumed is what has been read of it.
	Consumed   []byte
	ServerName string
}

// Mux sorts connections. Those that nothing handles yet are closed. The zero value is ready for use.
type Mux struct {
	// Report, if set, is told when unfinished handshakes are closed to make room, and nil once that is over.
	Report func(error)

	pending   pending
	mu        sync.Mutex
	protocols map[string]Handler
	api       func(context.Context, Call)
	// plain are by the first byte of a connection.
	plain map[byte]func(Call)
}

// Handle gives h the connections that ask for this ALPN name.
func (f *Mux) Handle(protocol string, h Handler) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.protocols == nil {
		f.protocols = map[string]Handler{}
	}
	f.protocols[protocol] = h
}

// HandlePlain gives pass the connections that begin with a byte which no TLS does. They count against the limits
// until it returns, so it has to hand them on.
func (f *Mux) HandlePlain(first byte, pass func(Call)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.plain == nil {
		f.plain = map[byte]func(Call){}
	}
	f.plain[first] = pass
}

// HandleAPI gives serve all other connections.
func (f *Mux) HandleAPI(serve func(context.Context, Call)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.api = serve
}

// Serve takes connections from a TCP listener until ctx ends.
func (f *Mux) Serve(ctx context.Context, l net.Listener) {
	wire.Serve(ctx, l, func(conn net.Conn) {
		settle := f.pending.admit(conn, wire.AddrPort(conn.RemoteAddr()).Addr(), f.Report)
		defer settle()
		_ = conn.SetReadDeadline(time.Now().Add(HelloTimeout))
		hello, consumed := Peek(conn)
		_ = conn.SetReadDeadline(time.Time{})
		if len(consumed) == 0 {
			return // a load balancer's health check
		}
		f.mu.Lock()
		api, plain := f.api, f.plain[consumed[0]]
		var own Handler
		if len(hello.Protocols) == 1 {
			own = f.protocols[hello.Protocols[0]]
		}
		f.mu.Unlock()
		switch {
		case plain != nil:
			plain(Call{Conn: conn.(*net.TCPConn), Consumed: consumed})
		case own != nil:
			own(ctx, &wire.Replayed{Conn: conn, Consumed: consumed}, func() { settle() })
		case api != nil && settle():
			api(ctx, Call{conn.(*net.TCPConn), consumed, hello.ServerName})
		}
	})
}

// Hello is what a ClientHello asks for.
type Hello struct {
	ServerName string
	Protocols  []string
}

// Peek reads a ClientHello, and returns the bytes that it took. For anything else, Hello is zero.
func Peek(r io.Reader) (hello Hello, consumed []byte) {
	var taken bytes.Buffer
	_ = tls.Server(mute{reader: io.TeeReader(io.LimitReader(r, MaxConsumed), &taken)}, &tls.Config{
		GetConfigForClient: func(info *tls.ClientHelloInfo) (*tls.Config, error) {
			hello = Hello{info.ServerName, info.SupportedProtos}
			return nil, errors.ErrUnsupported
		},
	}).Handshake()
	return hello, taken.Bytes()
}

// mute lets crypto/tls parse a ClientHello without answering it.
type mute struct {
	net.Conn
	reader io.Reader
}

func (m mute) Read(p []byte) (int, error) { return m.reader.Read(p) }
func (mute) Write([]byte) (int, error)    { return 0, io.ErrClosedPipe }
