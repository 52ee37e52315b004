package router

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
)

// standIn is a socket on loopback that WireGuard takes for a peer which it cannot reach by itself.
type standIn struct{ conn *net.UDPConn }

// newStandIn gives carry each burst of packets that WireGuard sends to it. They last only for the call.
func newStandIn(wireGuard uint16, carry func(packets [][]byte)) (*standIn, error) {
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(wellknown.Local(wireGuard)))
	if err != nil {
		return nil, err
	}
	// Without these it is only slower.
	_ = setOptions(conn, slices.Concat(wideBuffers, []option{{unix.IPPROTO_UDP, unix.UDP_GRO, 1}})...)
	s := &standIn{conn}
	go s.listen(carry)
	return s, nil
}

func (s *standIn) listen(carry func(packets [][]byte)) {
	buffer, control := make([]byte, 1<<16), make([]byte, unix.CmsgSpace(4))
	var packets [][]byte
	for {
		n, controlSize, _, _, err := s.conn.ReadMsgUDPAddrPort(buffer, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// Any other error tells of a packet that came before WireGuard had its port.
		if err != nil || n == 0 {
			continue
		}
		size := n
		if controlSize > 0 {
			size = int(binary.NativeEndian.Uint32(control[unix.CmsgLen(0):]))
		}
		packets = slices.AppendSeq(packets[:0], slices.Chunk(buffer[:n], max(size, 1)))
		carry(packets)
	}
}

func (s *standIn) endpoint() netip.AddrPort {
	return wellknown.Local(s.conn.LocalAddr().(*net.UDPAddr).AddrPort().Port())
}

// deliver gives WireGuard packets from the peer, or loses them. All but the last are of one size.
func (s *standIn) deliver(train []byte, size int) {
	var control []byte
	if len(train) > size {
		header := unix.Cmsghdr{Level: unix.IPPROTO_UDP, Type: unix.UDP_SEGMENT}
		header.SetLen(unix.CmsgLen(2))
		control = make([]byte, unix.CmsgSpace(2))
		_, _ = binary.Encode(control, binary.NativeEndian, header)
		binary.NativeEndian.PutUint16(control[unix.CmsgLen(0):], uint16(size))
	}
	_, _, _ = s.conn.WriteMsgUDP(train, control, nil)
}
