package router

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"rove/internal/mesh/wireguard/frame"
)

const (
	udpHeaderSize = 8
	// socketBuffer holds the bursts in which WireGuard sends.
	socketBuffer = 4 << 20
	// hopLimit differs from WireGuard's, so that a receiver's kernel never joins a frame to the end of WireGuard's packets.
	hopLimit = 63
)

// port shares WireGuard's UDP port, so that a hole which a probe has punched serves WireGuard too. The kernel's
// WireGuard shares no socket, so these are raw ones. WireGuard gets a copy of each frame, and drops that.
type port struct {
	number uint16
	// v6 is nil on a host without IPv6.
	v4, v6 *rawSocket
}

type rawSocket struct {
	*net.IPConn
	raw syscall.RawConn
}

type option struct{ level, name, value int }

func openPort(number uint16) (p *port, err error) {
	p = &port{number: number}
	// An IPv4 socket sees the IP header, and an IPv6 one does not.
	p.v4, err = openRaw("ip4:udp", onlyFrames(unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, number),
		option{unix.IPPROTO_IP, unix.IP_TTL, hopLimit}, option{unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DONT})
	if err != nil {
		return nil, fmt.Errorf("open a raw socket: %w", err)
	}
	const checksumOffset = 6
	p.v6, err = openRaw("ip6:udp", onlyFrames(unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM}, number),
		option{unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, hopLimit}, option{unix.IPPROTO_IPV6, unix.IPV6_CHECKSUM, checksumOffset})
	if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
		p.v4.Close()
		return nil, fmt.Errorf("open a raw IPv6 socket: %w", err)
	}
	return p, nil
}

// onlyFrames returns a filter for the frames to a port. locate puts the offset of the UDP header in register X.
func onlyFrames(locate unix.SockFilter, number uint16) []unix.SockFilter {
	return []unix.SockFilter{
		locate,
		{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: 2},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(number), Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: udpHeaderSize},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: frame.Magic, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 1 << 17},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
}

func openRaw(network string, filter []unix.SockFilter, options ...option) (*rawSocket, error) {
	conn, err := net.ListenIP(network, nil)
	if err != nil {
		return nil, err
	}
	s := &rawSocket{IPConn: conn}
	if s.raw, err = conn.SyscallConn(); err == nil {
		widen(s.raw)
		controlErr := s.raw.Control(func(fd uintptr) {
			err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
			for _, o := range options {
				err = errors.Join(err, unix.SetsockoptInt(int(fd), o.level, o.name, o.value))
			}
		})
		err = errors.Join(err, controlErr)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

// widen gives a socket larger buffers than the host's limit, where it may. Small ones only cost speed.
func widen(raw syscall.RawConn) {
	_ = raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer)
		_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer)
	})
}

// send sends a datagram, or loses it. It never waits, since one dead neighbour would then hold up every peer.
func (p *port) send(to netip.AddrPort, payload []byte) {
	var buffer [udpHeaderSize + frame.MaxSize]byte
	binary.BigEndian.PutUint16(buffer[0:], p.number)
	binary.BigEndian.PutUint16(buffer[2:], to.Port())
	binary.BigEndian.PutUint16(buffer[4:], uint16(udpHeaderSize+len(payload)))
	// IPv4 needs no checksum, and all that is sent is authenticated.
	datagram := append(buffer[:udpHeaderSize], payload...)
	if to.Addr().Is4() {
		p.v4.send(datagram, &unix.SockaddrInet4{Addr: to.Addr().As4()})
	} else if p.v6 != nil {
		p.v6.send(datagram, &unix.SockaddrInet6{Addr: to.Addr().As16()})
	}
}

func (s *rawSocket) send(datagram []byte, to unix.Sockaddr) {
	_ = s.raw.Control(func(fd uintptr) { _ = unix.Sendto(int(fd), datagram, unix.MSG_DONTWAIT, to) })
}

// listen gives take each frame that arrives, until the port is closed. The frame's body lasts only for the call.
func (p *port) listen(take func(from netip.AddrPort, f frame.Frame)) {
	go p.v4.listen(p.number, take)
	if p.v6 != nil {
		go p.v6.listen(p.number, take)
	}
}

func (s *rawSocket) listen(number uint16, take func(netip.AddrPort, frame.Frame)) {
	buffer := make([]byte, 1<<16)
	for {
		n, sender, err := s.ReadFromIP(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		// The filter came a moment after the socket.
		if err != nil || n < udpHeaderSize || binary.BigEndian.Uint16(buffer[2:]) != number {
			continue
		}
		addr, _ := netip.AddrFromSlice(sender.IP)
		from := netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(buffer))
		for f, rest, ok := frame.Cut(buffer[udpHeaderSize:n]); ok; f, rest, ok = frame.Cut(rest) {
			take(from, f)
		}
	}
}

func (p *port) close() {
	p.v4.Close()
	if p.v6 != nil {
		p.v6.Close()
	}
}
