package router

import (
	"errors"
	"net"
	"net/netip"

	"rove/internal/base/wellknown"
	"rove/internal/mesh/wireguard/frame"
)

// standIn is a socket on loopback that WireGuard takes for a peer which it cannot reach by itself.
type standIn struct{ conn *net.UDPConn }

// newStandIn gives carry each packet that WireGuard sends to it. The packet lasts only for the call.
func newStandIn(wireGuard uint16, carry func(packet []byte)) (*standIn, error) {
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(wellknown.Local(wireGuard)))
	if err != nil {
		return nil, err
	}
	if raw, err := conn.SyscallConn(); err == nil {
		widen(raw)
	}
	go func() {
		buffer := make([]byte, frame.MaxSize-frame.HeaderSize)
		for {
			// Any other error tells of a packet that came before WireGuard had its port.
			if n, err := conn.Read(buffer); err == nil {
				carry(buffer[:n])
			} else if errors.Is(err, net.ErrClosed) {
				return
			}
		}
	}()
	return &standIn{conn}, nil
}

func (s *standIn) endpoint() netip.AddrPort {
	return wellknown.Local(s.conn.LocalAddr().(*net.UDPAddr).AddrPort().Port())
}

// deliver gives WireGuard a packet from the peer, or loses it.
func (s *standIn) deliver(packet []byte) { _, _ = s.conn.Write(packet) }
