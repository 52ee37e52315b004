package wire

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"time"

	"rove/internal/base/observe"
)

// Connect opens a plain TCP connection.
func Connect(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	return ConnectWithin(ctx, to, ConnectTimeout)
}

// ConnectWithin is Connect with another time limit.
func ConnectWithin(ctx context.Context, to netip.AddrPort, limit time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: limit}
	if !to.Addr().IsLoopback() {
		dialer.Control = limitSegments
	}
	return dialer.DialContext(ctx, "tcp", to.String())
}

// Listens returns why no TCP connection can be made.
func Listens(ctx context.Context, at netip.AddrPort) error {
	conn, err := Connect(ctx, at)
	if err != nil {
		return err
	}
	return conn.Close()
}

// AddrPort returns one end of a TCP connection.
func AddrPort(a net.Addr) netip.AddrPort {
	tcp, _ := a.(*net.TCPAddr)
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}

// ListenUnix listens at path, in place of whatever an earlier process left there.
func ListenUnix(network, path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return net.Listen(network, path)
}

// Socket is the path of a Unix socket. It is an Opener.
type Socket string

// Open implements Opener.
func (s Socket) Open(ctx context.Context) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "unix", string(s))
}

// Serve gives each connection to handle, and closes it afterwards, until ctx ends.
func Serve(ctx context.Context, l net.Listener, handle func(net.Conn)) {
	defer l.Close() // the loop may see that ctx has ended before the function below has been started
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for ctx.Err() == nil {
		conn, err := l.Accept()
		if err != nil {
			observe.Sleep(ctx, 100*time.Millisecond) // out of descriptors, most likely
			continue
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

// LastWords is how long one direction of a spliced connection may outlast the other.
const LastWords = 5 * time.Second

// Splice copies between a and b until they or ctx end, and closes both.
func Splice(ctx context.Context, a, b net.Conn) {
	done := make(chan struct{}, 2)
	pour := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if err != nil || CloseWrite(to) != nil {
			to.Close()
		}
		done <- struct{}{}
	}
	go pour(a, b)
	go pour(b, a)
	defer a.Close()
	defer b.Close()
	select {
	case <-ctx.Done():
		return
	case <-done:
	}
	select {
	case <-ctx.Done():
	case <-done:
	case <-time.After(LastWords):
	}
}

// CloseWrite ends one direction of a connection that can do so.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// Replayed is a connection whose first bytes were read already.
type Replayed struct {
	net.Conn
	Consumed []byte
}

func (c *Replayed) Read(p []byte) (int, error) {
	if len(c.Consumed) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.Consumed)
	c.Consumed = c.Consumed[n:]
	return n, nil
}
