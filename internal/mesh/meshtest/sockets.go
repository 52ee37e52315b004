package meshtest

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"rove/internal/base/wellknown"
)

// conn is one end of a TCP connection. While the path is cut nothing arrives, not even the news that the peer has closed.
type conn struct {
	host  *host
	local netip.AddrPort
	peer  *conn

	inbox    bytes.Buffer
	closed   bool
	deadline time.Time
	alarm    *time.Timer
}

func (c *conn) connected() bool {
	return c.host.addr == c.local.Addr() && c.peer.host.addr == c.peer.local.Addr() && c.host.side == c.peer.host.side
}

func (c *conn) Read(p []byte) (int, error) {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	for {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case !c.deadline.IsZero() && !time.Now().Before(c.deadline):
			return 0, os.ErrDeadlineExceeded
		case c.connected() && c.inbox.Len() > 0:
			return c.inbox.Read(p)
		case c.connected() && c.peer.closed:
			return 0, io.EOF
		}
		c.host.changed.Wait()
	}
}

// Write never blocks.
func (c *conn) Write(p []byte) (int, error) {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	if c.closed {
		return 0, net.ErrClosed
	}
	c.host.changed.Broadcast()
	return c.peer.inbox.Write(p)
}

func (c *conn) Close() error {
	c.host.change(func() { c.closed = true })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.host.mu.Lock()
	defer c.host.mu.Unlock()
	c.deadline = t
	if c.alarm != nil {
		c.alarm.Stop()
	}
	if !t.IsZero() {
		c.alarm = time.AfterFunc(time.Until(t), func() { c.host.change(func() {}) })
	}
	return nil
}

func (c *conn) SetDeadline(t time.Time) error  { return c.SetReadDeadline(t) }
func (*conn) SetWriteDeadline(time.Time) error { return nil }
func (c *conn) LocalAddr() net.Addr            { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr           { return c.peer.LocalAddr() }

// listener is a host's one TCP port.
type listener struct {
	host    *host
	port    uint16
	backlog []*conn
	closed  bool
}

func (h *host) listen(port uint16) net.Listener {
	l := &listener{host: h, port: port}
	h.change(func() { h.listener = l })
	return l
}

func (l *listener) Accept() (net.Conn, error) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	for !l.closed && len(l.backlog) == 0 {
		l.host.changed.Wait()
	}
	if l.closed {
		return nil, net.ErrClosed
	}
	next := l.backlog[0]
	l.backlog = l.backlog[1:]
	return next, nil
}

// Close resets the connections that were never accepted, as a kernel does.
func (l *listener) Close() error {
	l.host.change(func() {
		l.closed = true
		for _, c := range l.backlog {
			c.closed = true
		}
	})
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{Port: int(l.port)} }

// socket is a host's UDP port for beacons. It implements wire.PacketConn.
type socket struct {
	host   *host
	inbox  []packet
	closed bool
}

type packet struct {
	from netip.AddrPort
	data []byte
}

func (h *host) listenForBeacons() *socket {
	s := &socket{host: h}
	h.change(func() { h.socket = s })
	return s
}

func (s *socket) ReadFromUDPAddrPort(p []byte) (int, netip.AddrPort, error) {
	s.host.mu.Lock()
	defer s.host.mu.Unlock()
	for !s.closed && len(s.inbox) == 0 {
		s.host.changed.Wait()
	}
	if s.closed {
		return 0, netip.AddrPort{}, net.ErrClosed
	}
	next := s.inbox[0]
	s.inbox = s.inbox[1:]
	return copy(p, next.data), next.from, nil
}

func (s *socket) WriteToUDPAddrPort(p []byte, to netip.AddrPort) (int, error) {
	sender := s.host
	sender.change(func() {
		sent := packet{netip.AddrPortFrom(sender.addr, wellknown.BeaconPort), slices.Clone(p)}
		for _, h := range sender.hosts {
			addressed := to.Addr() == h.addr || to.Addr() == h.broadcast() && to.Addr() == sender.broadcast()
			if addressed && h.side == sender.side && h.socket != nil && !h.socket.closed {
				h.socket.inbox = append(h.socket.inbox, sent)
			}
		}
	})
	return len(p), nil
}

func (*socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) Close() error {
	s.host.change(func() { s.closed = true })
	return nil
}
