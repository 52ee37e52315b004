package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-yamux/v5"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
)

// Window is the most that a stream's writer may be ahead of its reader.
const Window = 256 << 10

const (
	heartbeat = time.Second
	// LeastPatience is that of a link on a LAN.
	LeastPatience = 3 * time.Second
	mostPatience  = 40 * time.Second
)

// patienceFor allows for a queue that is still growing, and for a packet that it drops.
func patienceFor(roundTrip time.Duration) time.Duration {
	return min(max(2*time.Second+8*roundTrip, LeastPatience), mostPatience)
}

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
	// handshake stands in for the round trip until a heartbeat has measured one.
	handshake time.Duration
	life      context.Context
	die       context.CancelFunc
}

func sessionConfig() *yamux.Config {
	c := yamux.DefaultConfig()
	// The pings that measure the path are the heartbeat. Keep-alives pause while data comes in, so that the sender of a
	// long transfer would hear nothing.
	c.EnableKeepAlive, c.MeasureRTTInterval = false, heartbeat
	// A wider window would queue more data ahead of a heartbeat.
	c.InitialStreamWindowSize, c.MaxStreamWindowSize = Window, Window
	c.MaxIncomingStreams, c.LogOutput = math.MaxUint32, io.Discard
	c.ReadBufSize = 0 // TLS has a buffer
	// A write may get only half of this.
	c.ConnectionWriteTimeout = 2 * mostPatience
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
	path := &carrier{Conn: conn, die: die, began: time.Now()}
	session, err := start(path, sessionConfig(), nil)
	if err != nil {
		die()
		return nil, err
	}
	l := &Link{
		Peer: conn.Peer, ID: conn.Peer.ID(), Local: wire.AddrPort(conn.LocalAddr()), Remote: wire.AddrPort(conn.RemoteAddr()),
		Outbound: outbound, Since: time.Now(), session: session, handshake: conn.Handshake, life: life, die: die,
	}
	go l.dieOfSilence(path)
	return l, nil
}

func (l *Link) dieOfSilence(path *carrier) {
	defer l.die()
	for {
		left := l.Patience() - path.silence()
		if left <= 0 || !observe.Sleep(l.life, min(left, LeastPatience)) {
			return
		}
	}
}

// RoundTrip is how long the path has lately taken.
func (l *Link) RoundTrip() time.Duration { return cmp.Or(l.session.RTT(), l.handshake) }

// Patience is how long an answer may take on this path. A link that hears nothing for so long dies.
func (l *Link) Patience() time.Duration { return patienceFor(l.RoundTrip()) }

// Life ends when the link does. Whatever travels the same path should end with it.
func (l *Link) Life() context.Context { return l.life }

// Open implements wire.Opener.
func (l *Link) Open(ctx context.Context) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, err // yamux may register a stream first, and then keep it
	}
	return asConn(l.session.OpenStream(ctx))
}

// Accept waits for the peer to open a stream.
func (l *Link) Accept() (net.Conn, error) { return asConn(l.session.AcceptStream()) }

// Answers reports whether the peer is there right now. It may take as long as the link takes to die.
func (l *Link) Answers() bool {
	// The first may join a heartbeat that is under way, and whose answer was sent before the peer went.
	for range 2 {
		if _, err := l.session.Ping(); err != nil {
			return false
		}
	}
	return true
}

// Close ends the link.
func (l *Link) Close() { l.die() }

// stream closes as a TCP connection does: the peer can read what was written, and its own writes fail. Left to yamux,
// they would wait for ever.
type stream struct{ *yamux.Stream }

func (s stream) Close() error { return errors.Join(s.CloseWrite(), s.Reset()) }

func asConn(s *yamux.Stream, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return stream{s}, nil
}

// carrier is the connection as its session has it.
type carrier struct {
	net.Conn
	die   context.CancelFunc
	began time.Time
	// heard is when the peer last was, from began.
	heard atomic.Int64
}

// Close does not wait, since streams end only once it has returned.
func (c *carrier) Close() error {
	c.die()
	return nil
}

func (c *carrier) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.heard.Store(int64(time.Since(c.began)))
	if errors.Is(err, io.EOF) {
		return n, io.ErrUnexpectedEOF // yamux may pass this on to a stream, which has not ended well
	}
	return n, err
}

func (c *carrier) silence() time.Duration { return time.Since(c.began) - time.Duration(c.heard.Load()) }
