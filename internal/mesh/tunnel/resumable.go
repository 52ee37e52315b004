package tunnel

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// keep is more than the other end can have missed: a stream's window, and what is being copied at each end.
const keep = link.Window + 128<<10

// resumable is one end of a connection that is carried by one stream after another. Each end keeps what it has last
// sent, and tells the other how much it has received, so the streams need no framing.
type resumable struct {
	conn net.Conn

	// reading guards sent, and writing guards received. Each is held for as long as its call on conn lasts.
	reading, writing sync.Mutex
	// sent is the end of the total bytes that were read from conn.
	sent     []byte
	total    int64
	received int64

	mu      sync.Mutex
	current *leg
	// turns counts the streams, on a node.
	turns atomic.Int64
}

// leg is conn as one stream has it.
type leg struct {
	net.Conn
	of *resumable
	// next is the offset of the next byte to send.
	next int64
	// over is set under both of the resumable's locks.
	over bool
}

// carry splices a stream to the connection, for an end that has received so much. It reports whether the connection
// is finished. If not, that waits for another stream.
func (r *resumable) carry(via *link.Link, stream net.Conn, from int64) (finished bool) {
	l := &leg{Conn: r.conn, of: r, next: from}
	r.mu.Lock()
	r.end()
	r.current = l
	r.mu.Unlock()

	wire.Splice(via.Life(), unclosed{stream}, l)
	// A stream can fail a moment before its link is known to have.
	if !via.Answers() {
		return false
	}
	stream.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current == l
}

// unclosed is a stream whose other end hears of no end but the connection's own.
type unclosed struct{ net.Conn }

func (unclosed) Close() error { return nil }

func (u unclosed) CloseWrite() error { return wire.CloseWrite(u.Conn) }

// suspend takes the connection from its stream, and returns how much it has received.
func (r *resumable) suspend() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.received
}

func (r *resumable) end() {
	if r.current != nil {
		r.interrupt(r.current)
		r.current = nil
	}
}

// interrupt returns once none of the leg's calls is under way, and no other will be. The caller holds mu.
func (r *resumable) interrupt(l *leg) {
	_ = r.conn.SetDeadline(time.Now())
	r.reading.Lock()
	defer r.reading.Unlock()
	r.writing.Lock()
	defer r.writing.Unlock()
	l.over = true
	_ = r.conn.SetDeadline(time.Time{})
}

// Close leaves the connection open.
func (l *leg) Close() error {
	r := l.of
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current == l {
		r.interrupt(l)
	}
	return nil
}

// CloseWrite passes on the end of the stream.
func (l *leg) CloseWrite() error { return wire.CloseWrite(l.Conn) }

func (l *leg) Read(p []byte) (n int, err error) {
	r := l.of
	r.reading.Lock()
	defer r.reading.Unlock()
	switch missed := r.total - l.next; {
	case l.over:
		return 0, net.ErrClosed
	case missed < 0 || missed > int64(len(r.sent)):
		return 0, errors.New("the other end asks for what was not kept")
	case missed > 0:
		n = copy(p, r.sent[int64(len(r.sent))-missed:])
	default:
		n, err = r.conn.Read(p)
		r.remember(p[:n])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			err = io.EOF // TLS, inside, tells a reset from an end
		}
	}
	l.next += int64(n)
	return n, err
}

func (r *resumable) remember(p []byte) {
	if len(r.sent) > 2*keep {
		r.sent = r.sent[:copy(r.sent, r.sent[len(r.sent)-keep:])]
	}
	r.sent = append(r.sent, p...)
	r.total += int64(len(p))
}

func (l *leg) Write(p []byte) (int, error) {
	r := l.of
	r.writing.Lock()
	defer r.writing.Unlock()
	if l.over {
		return 0, net.ErrClosed
	}
	n, err := r.conn.Write(p)
	r.received += int64(n)
	return n, err
}
