package router

import (
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/net/ipv4"
)

// The kernel splits a write into at most this many packets, of this many bytes in all.
const maxSegments, maxTrain = 64, 65000

// outbox gathers what one read gives rise to, so that it takes few system calls. Packets then reach WireGuard in the
// bursts that it sent them in, which is most of its speed. It is for one goroutine.
type outbox struct {
	port   *port
	v4, v6 datagrams

	// train is packets for one stand-in to deliver. All but the last are of one size.
	standIn *standIn
	train   []byte
	size    int
}

// datagrams keeps its messages' buffers from one use to the next.
type datagrams []ipv4.Message

// udp queues a datagram from WireGuard's port. fill appends its payload.
func (o *outbox) udp(to netip.AddrPort, fill func([]byte) []byte) {
	queue := &o.v4
	if to.Addr().Is6() {
		queue = &o.v6
	}
	m := queue.add()
	*m.Addr.(*net.IPAddr) = net.IPAddr{IP: to.Addr().AsSlice()}
	var header [udpHeaderSize]byte
	datagram := fill(append(m.Buffers[0][:0], header[:]...))
	// IPv4 needs no checksum, and all that is sent is authenticated. The kernel fills in IPv6's.
	binary.BigEndian.PutUint16(datagram[0:], o.port.number)
	binary.BigEndian.PutUint16(datagram[2:], to.Port())
	binary.BigEndian.PutUint16(datagram[4:], uint16(len(datagram)))
	m.Buffers[0] = datagram
}

func (d *datagrams) add() *ipv4.Message {
	if len(*d) == cap(*d) {
		*d = append(*d, ipv4.Message{})
	} else {
		*d = (*d)[:len(*d)+1]
	}
	m := &(*d)[len(*d)-1]
	if m.Buffers == nil {
		*m = ipv4.Message{Buffers: make([][]byte, 1), Addr: &net.IPAddr{}}
	}
	return m
}

// deliver queues a packet, which is not empty, for WireGuard.
func (o *outbox) deliver(s *standIn, packet []byte) {
	fits := s == o.standIn && len(packet) <= o.size && len(o.train)%o.size == 0 && len(o.train)/o.size < maxSegments && len(o.train)+len(packet) <= maxTrain
	if !fits {
		o.flushTrain()
		o.standIn, o.size = s, len(packet)
	}
	o.train = append(o.train, packet...)
}

func (o *outbox) flushTrain() {
	if o.standIn != nil {
		o.standIn.deliver(o.train, o.size)
	}
	o.standIn, o.train = nil, o.train[:0]
}

// flush sends all, or loses it. It never waits for the network.
func (o *outbox) flush() {
	o.flushTrain()
	if len(o.v4) > 0 {
		o.port.v4.send(o.v4)
	}
	if len(o.v6) > 0 && o.port.v6 != nil {
		o.port.v6.send(o.v6)
	}
	o.v4, o.v6 = o.v4[:0], o.v6[:0]
}
