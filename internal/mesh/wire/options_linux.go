package wire

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// segmentSize keeps packets, in both directions, within the 1280 bytes that any path carries. A path that drops larger
// ones often drops the ICMP that would say so too.
const segmentSize = 1220

var limitSegments = SetOption(syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, segmentSize)

// SetOption returns a Control function, for a dialer or a listener, that sets a socket option.
func SetOption(level, option, value int) func(_, _ string, _ syscall.RawConn) error {
	return func(_, _ string, socket syscall.RawConn) error {
		var setErr error
		err := socket.Control(func(fd uintptr) { setErr = syscall.SetsockoptInt(int(fd), level, option, value) })
		return errors.Join(err, setErr)
	}
}

// ListenAhead listens for TCP at host:port, even if the host does not have that address yet.
func ListenAhead(ctx context.Context, at string) (net.Listener, error) {
	config := net.ListenConfig{Control: SetOption(syscall.IPPROTO_IP, syscall.IP_FREEBIND, 1)}
	return config.Listen(ctx, "tcp", at)
}
