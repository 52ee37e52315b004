package router

import (
	"bufio"
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/pathfinder"
)

const (
	// A stream loses packets, as a router would, once this much waits or it has waited this long.
	maxBacklog, maxDelay = 1 << 20, 200 * time.Millisecond
	// maxStreams is above one for each node of a large cluster.
	maxStreams = 4096
)

// streams are the TCP connections that carry frames, by their far ends. What they carry is encrypted already.
type streams struct {
	port *port
	// take is given each frame, whose body lasts only for the call. It reports whether that was a member's probe.
	take func(_ *outbox, from netip.AddrPort, _ frame.Frame) (probed bool)
	// proved reports whether a member has lately answered on a stream.
	proved func(from netip.AddrPort, member frame.Tag) bool

	mu  sync.Mutex
	all map[netip.AddrPort]*stream
}

type stream struct {
	life context.Context
	end  context.CancelFunc
	wake chan struct{}

	mu      sync.Mutex
	backlog []byte
	oldest  time.Time
}

// send queues a frame. With no stream to that end, it dials one if it may.
func (ss *streams) send(to netip.AddrPort, f frame.Frame, mayDial bool) {
	ss.mu.Lock()
	s := ss.all[to]
	if s == nil && mayDial {
		s = ss.add(to)
		go ss.dial(to, s)
	}
	ss.mu.Unlock()
	if s != nil {
		s.queue(f)
	}
}

// add needs the lock.
func (ss *streams) add(far netip.AddrPort) *stream {
	s := &stream{wake: make(chan struct{}, 1)}
	s.life, s.end = context.WithCancel(context.Background())
	if old := ss.all[far]; old != nil {
		old.end()
	}
	ss.all[far] = s
	return s
}

func (ss *streams) drop(far netip.AddrPort, s *stream) {
	s.end()
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.all[far] == s {
		delete(ss.all, far)
	}
}

// closeAll is for a move, after which no connection works and none says so.
func (ss *streams) closeAll() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	for _, s := range ss.all {
		s.end()
	}
	clear(ss.all)
}

func (ss *streams) dial(far netip.AddrPort, s *stream) {
	defer ss.drop(far, s)
	if conn, err := wire.ConnectWithin(s.life, far, wire.SlowConnectTimeout); err == nil {
		ss.carry(far, s, conn)
	}
}

// accept serves a connection that another node has made, until it ends.
func (ss *streams) accept(conn net.Conn) {
	far := wire.AddrPort(conn.RemoteAddr())
	ss.mu.Lock()
	if len(ss.all) >= maxStreams {
		ss.mu.Unlock()
		conn.Close()
		return
	}
	s := ss.add(far)
	ss.mu.Unlock()
	defer ss.drop(far, s)
	ss.carry(far, s, conn)
}

// carry ends a stream that does not begin with a member's probe, or on which pings go unanswered. So one that is no
// longer needed lapses.
func (ss *streams) carry(far netip.AddrPort, s *stream, conn net.Conn) {
	context.AfterFunc(s.life, func() { conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(pathfinder.Trust))
	go s.write(conn)
	var buffer [frame.MaxSize]byte
	out := &outbox{port: ss.port}
	if first, err := frame.Read(conn, &buffer); err != nil || !ss.take(out, far, first) {
		return
	}
	reader := bufio.NewReaderSize(flushing{conn, out}, 64<<10)
	for f, err := frame.Read(reader, &buffer); err == nil; f, err = frame.Read(reader, &buffer) {
		if ss.take(out, far, f) && ss.proved(far, f.From) {
			_ = conn.SetReadDeadline(time.Now().Add(pathfinder.Trust))
		}
	}
}

// flushing empties an outbox before each read, which may wait.
type flushing struct {
	net.Conn
	out *outbox
}

func (f flushing) Read(p []byte) (int, error) {
	f.out.flush()
	return f.Conn.Read(p)
}

func (s *stream) queue(f frame.Frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.backlog) == 0 {
		s.oldest = time.Now()
	}
	// Probes have room of their own, or a busy stream would pass for dead.
	congested := len(s.backlog) > maxBacklog || time.Since(s.oldest) > maxDelay
	if congested && (!f.Has(frame.HoldsProbe) || len(s.backlog) > 2*maxBacklog) {
		return
	}
	s.backlog = f.Append(s.backlog)
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) write(conn net.Conn) {
	defer s.end()
	var batch []byte
	var last time.Time
	for {
		select {
		case <-s.life.Done():
			return
		case <-s.wake:
		}
		s.mu.Lock()
		batch, s.backlog = s.backlog, batch[:0]
		s.mu.Unlock()
		if _, err := conn.Write(batch); err != nil {
			return
		}
		if time.Since(last) > time.Second {
			batch = nil // it may have grown under load
		}
		last = time.Now()
	}
}
