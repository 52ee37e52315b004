package wire

import (
	"net"
	"time"
)

// Impatient returns a connection that fails once a read or a write has stood still for so long.
func Impatient(conn net.Conn, stall time.Duration) net.Conn { return impatient{conn, stall} }

type impatient struct {
	net.Conn
	stall time.Duration
}

func (c impatient) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.stall))
	return c.Conn.Read(p)
}

func (c impatient) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(p)
}
