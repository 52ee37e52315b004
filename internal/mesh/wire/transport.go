package wire

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"time"
)

// Transport is the network as one node has it. Tests simulate one.
type Transport interface {
	// Connect opens a plain TCP connection.
	Connect(ctx context.Context, to netip.AddrPort, limit time.Duration) (net.Conn, error)
	// Resolve looks up host:port afresh.
	Resolve(ctx context.Context, target string) ([]netip.AddrPort, error)
	// Holds reports whether the host has an address at this moment.
	Holds(netip.Addr) bool
}

// PacketConn is the part of a net.UDPConn that beacons need.
type PacketConn interface {
	ReadFromUDPAddrPort([]byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort([]byte, netip.AddrPort) (int, error)
	SetWriteDeadline(time.Time) error
	Close() error
}

// OrSystem returns t, or the machine's own network if t is nil.
func OrSystem(t Transport) Transport {
	if t == nil {
		return system{}
	}
	return t
}

type system struct{}

func (system) Connect(ctx context.Context, to netip.AddrPort, limit time.Duration) (net.Conn, error) {
	return ConnectWithin(ctx, to, limit)
}

func (system) Resolve(ctx context.Context, target string) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(target); err == nil && literal.Addr().Zone() != "" {
		return []netip.AddrPort{literal}, nil // a resolver would drop the zone
	}
	host, portText, err := net.SplitHostPort(target)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	found := make([]netip.AddrPort, len(addrs))
	for i, addr := range addrs {
		found[i] = netip.AddrPortFrom(addr.Unmap(), uint16(port))
	}
	return found, err
}

func (system) Holds(addr netip.Addr) bool {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 0)))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
