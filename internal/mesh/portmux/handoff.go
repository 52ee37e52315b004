package portmux

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/mesh/wire"
)

// MaxConsumed is how much of a connection may have been read before it is handed over.
const MaxConsumed = 32 << 10

// Give hands conn, and what was read of it, to the listener at path. The API server so sees real client addresses,
// and rove copies none of the traffic. The caller still closes its own copy.
func Give(path string, conn *net.TCPConn, consumed []byte) error {
	carrier, err := net.DialUnix("unixpacket", nil, &net.UnixAddr{Name: path, Net: "unixpacket"})
	if err != nil {
		return err
	}
	defer carrier.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { _, _, sendErr = carrier.WriteMsgUnix(consumed, unix.UnixRights(int(fd)), nil) })
	return errors.Join(err, sendErr)
}

// Listener yields the connections that are handed to it.
type Listener struct {
	carriers net.Listener
	public   *net.TCPAddr
	mu       sync.Mutex
	buffer   [MaxConsumed]byte
}

// Listen listens at path. The listener's address is public, where rove takes the connections.
func Listen(path string, public *net.TCPAddr) (*Listener, error) {
	carriers, err := wire.ListenUnix("unixpacket", path)
	return &Listener{carriers: carriers, public: public}, err
}

// Accept fails only once the listener is closed, since the API server panics on any other error.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		carrier, err := l.carriers.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		} else if err != nil {
			time.Sleep(100 * time.Millisecond)
		} else if conn, err := l.take(carrier.(*net.UnixConn)); err == nil {
			return conn, nil
		}
	}
}

func (l *Listener) take(carrier *net.UnixConn) (net.Conn, error) {
	defer carrier.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = carrier.SetDeadline(time.Now().Add(5 * time.Second))
	control := make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := carrier.ReadMsgUnix(l.buffer[:], control)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no descriptor came")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fds[0]), "handed over")
	defer file.Close()
	conn, err := net.FileConn(file)
	return &wire.Replayed{Conn: conn, Consumed: append([]byte(nil), l.buffer[:n]...)}, err
}

// Close implements net.Listener.
func (l *Listener) Close() error { return l.carriers.Close() }

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return l.public }
