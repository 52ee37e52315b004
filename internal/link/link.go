package link

import (
	"context"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/hashicorp/yamux"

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
}

// New runs a link on conn until it dies or ctx ends.
func New(ctx context.Context, conn *Conn, outbound bool) (*Link, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval, config.LogOutput = heartbeat, io.Discard
	start := yamux.Server
	if outbound {
		start = yamux.Client
	}
	session, err := start(impatient{conn}, config)
	if err != nil {
		conn.Close()
		return nil, err
	}
	life, die := context.WithCancel(ctx)
	go func() {
		select {
		case <-session.CloseChan():
		case <-life.Done():
		}
		die()
		session.Close()
	}()
	return &Link{
		Peer: conn.Peer, ID: conn.Peer.ID(), Local: wire.AddrPort(conn.LocalAddr()), Remote: wire.AddrPort(conn.RemoteAddr()),
		Outbound: outbound, Since: time.Now(), session: session, life: life,
	}, nil
}

// Life ends when the link does. Whatever travels the same path should end with it.
func (l *Link) Life() context.Context { return l.life }

// Open implements wire.Opener.
func (l *Link) Open(context.Context) (net.Conn, error) { return l.session.Open() }

// Accept waits for the peer to open a stream.
func (l *Link) Accept() (net.Conn, error) { return l.session.Accept() }

// Answers reports whether the peer is there right now. It may take as long as the link takes to die.
func (l *Link) Answers() bool {
	_, err := l.session.Ping()
	return err == nil
}

// Close ends the link.
func (l *Link) Close() { l.session.Close() }

// impatient is a connection that fails when it hears nothing.
type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(silence))
	return c.Conn.Read(p)
}
