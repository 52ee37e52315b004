package link

import (
	"context"
	"io"
	"math"
	"net"
	"net/netip"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"rove/internal/identity"
	"rove/internal/wire"
)

const (
	heartbeat = time.Second
	// silence is how long a link may hear nothing before its path is taken for dead.
	silence = 3 * time.Second
)

// Link is a control connection, on which either end can open streams.
type Link struct {
	Peer Peer
	// ID is the peer's, worked out once.
	ID            identity.ID
	Local, Remote netip.AddrPort
	// Outbound links were dialled by this node, so Remote can be dialled again.
	Outbound bool
	Since    time.Time

	session *yamux.Session
	life    context.Context
	die     context.CancelFunc
}

func sessionConfig() *yamux.Config {
	c := yamux.DefaultConfig()
	// The pings that measure the path are the heartbeat. Keep-alives pause while data comes in, so that the sender of a
	// long transfer would hear nothing.
	c.EnableKeepAlive, c.MeasureRTTInterval = false, heartbeat
	// A wider window would queue more data ahead of a heartbeat.
	c.MaxStreamWindowSize = c.InitialStreamWindowSize
	c.MaxIncomingStreams, c.LogOutput = math.MaxUint32, io.Discard
	c.ReadBufSize = 0 // TLS has a buffer
	return c
}

// New runs a link on conn until it dies or ctx ends.
func New(ctx context.Context, conn *Conn, outbound bool) (*Link, error) {
	start := yamux.Server
	if outbound {
		start = yamux.Client
	}
	life, die := context.WithCancel(ctx)
	// The session ends when its read fails. TLS's goodbye is left out, since it would wait on a dead path.
	context.AfterFunc(life, func() { conn.NetConn().Close() })
	session, err := start(carrier{conn, die}, sessionConfig(), nil)
	if err != nil {
		die()
		return nil, err
	}
	return &Link{
		Peer: conn.Peer, ID: conn.Peer.ID(), Local: wire.AddrPort(conn.LocalAddr()), Remote: wire.AddrPort(conn.RemoteAddr()),
		Outbound: outbound, Since: time.Now(), session: session, life: life, die: die,
	}, nil
}

// Life ends when the link does. Whatever travels the same path should end with it.
func (l *Link) Life() context.Context { return l.life }

// Open implements wire.Opener.
func (l *Link) Open(ctx context.Context) (net.Conn, error) { return l.session.Open(ctx) }

// Accept waits for the peer to open a stream.
func (l *Link) Accept() (net.Conn, error) { return l.session.Accept() }

// Answers reports whether the peer is there right now. It may take as long as the link takes to die.
func (l *Link) Answers() bool {
	_, err := l.session.Ping()
	return err == nil
}

// Close ends the link.
func (l *Link) Close() { l.die() }

// carrier is the connection as its session has it.
type carrier struct {
	net.Conn
	die context.CancelFunc
}

// Close does not wait, since streams end only once it has returned.
func (c carrier) Close() error {
	c.die()
	return nil
}

// Read fails when it hears nothing.
func (c carrier) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}
