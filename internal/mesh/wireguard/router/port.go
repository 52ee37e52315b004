package router

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"

	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard/frame"
)

const (
	udpHeaderSize, maxIPv4Header = 8, 60
	batchSize                    = 64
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
	// batches has the same calls for either family.
	batches *ipv4.PacketConn
}

type option struct{ level, name, value int }

// wideBuffers are above the host's limit, so they may be refused.
var wideBuffers = []option{{unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer}, {unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer}}

func openPort(number uint16) (p *port, err error) {
	p = &port{number: number}
	// An IPv4 socket sees the IP header, and an IPv6 one does not.
	p.v4, err = openRaw("ip4:udp", onlyFrames(bpf.RawInstruction{Op: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, number),
		option{unix.IPPROTO_IP, unix.IP_TTL, hopLimit}, option{unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DONT})
	if err != nil {
		return nil, fmt.Errorf("open a raw socket: %w", err)
	}
	const checksumOffset = 6
	p.v6, err = openRaw("ip6:udp", onlyFrames(bpf.RawInstruction{Op: unix.BPF_LDX | unix.BPF_IMM}, number),
		option{unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, hopLimit}, option{unix.IPPROTO_IPV6, unix.IPV6_CHECKSUM, checksumOffset})
	if err != nil && !errors.Is(err, unix.EAFNOSUPPORT) {
		p.v4.Close()
		return nil, fmt.Errorf("open a raw IPv6 socket: %w", err)
	}
	return p, nil
}

// onlyFrames returns a filter for the frames to a port. locate puts the offset of the UDP header in register X.
func onlyFrames(locate bpf.RawInstruction, number uint16) []bpf.RawInstruction {
	return []bpf.RawInstruction{
		locate,
		{Op: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: 2},
		{Op: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: uint32(number), Jf: 3},
		{Op: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: udpHeaderSize},
		{Op: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: frame.Magic, Jf: 1},
		{Op: unix.BPF_RET | unix.BPF_K, K: 1 << 17},
		{Op: unix.BPF_RET | unix.BPF_K},
	}
}

func openRaw(network string, filter []bpf.RawInstruction, options ...option) (*rawSocket, error) {
	conn, err := net.ListenIP(network, nil)
	if err != nil {
		return nil, err
	}
	s := &rawSocket{conn, ipv4.NewPacketConn(conn)}
	_ = setOptions(conn, wideBuffers...)
	if err := errors.Join(s.batches.SetBPF(filter), setOptions(conn, options...)); err != nil {
		conn.Close()
		return nil, err
	}
	return s, nil
}

func setOptions(conn syscall.Conn, options ...option) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	for _, o := range options {
		err = errors.Join(err, wire.SetOption(o.level, o.name, o.value)("", "", raw))
	}
	return err
}

// send passes over a datagram that has no route. It never waits, since one dead neighbour would then hold up every peer.
func (s *rawSocket) send(messages []ipv4.Message) {
	for len(messages) > 0 {
		sent, _ := s.batches.WriteBatch(messages, unix.MSG_DONTWAIT)
		messages = messages[max(sent, 1):]
	}
}

// listen gives take each frame that arrives, until the port is closed. The frame's body lasts only for the call.
func (p *port) listen(take func(_ *outbox, from netip.AddrPort, _ frame.Frame)) {
	go p.read(p.v4, take)
	if p.v6 != nil {
		go p.read(p.v6, take)
	}
}

func (p *port) read(s *rawSocket, take func(*outbox, netip.AddrPort, frame.Frame)) {
	messages := make([]ipv4.Message, batchSize)
	for i := range messages {
		// The kernel may have joined frames, unless they are IPv4's, which have no checksum.
		size := 1 << 16
		if s == p.v4 {
			size = maxIPv4Header + udpHeaderSize + frame.MaxSize
		}
		messages[i].Buffers = [][]byte{make([]byte, size)}
	}
	out := &outbox{port: p}
	for {
		n, err := s.batches.ReadBatch(messages, 0)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		for _, m := range messages[:max(n, 0)] {
			datagram := m.Buffers[0][:m.N]
			if s == p.v4 && m.N > 0 {
				datagram = datagram[min(int(datagram[0]&0xf)*4, m.N):]
			}
			sender, _ := m.Addr.(*net.IPAddr)
			// The filter came a moment after the socket.
			if sender == nil || len(datagram) < udpHeaderSize || binary.BigEndian.Uint16(datagram[2:]) != p.number {
				continue
			}
			addr, _ := netip.AddrFromSlice(sender.IP)
			from := netip.AddrPortFrom(addr.Unmap(), binary.BigEndian.Uint16(datagram))
			for f, rest, ok := frame.Cut(datagram[udpHeaderSize:]); ok; f, rest, ok = frame.Cut(rest) {
				take(out, from, f)
			}
		}
		out.flush()
	}
}

func (p *port) close() {
	p.v4.Close()
	if p.v6 != nil {
		p.v6.Close()
	}
}
