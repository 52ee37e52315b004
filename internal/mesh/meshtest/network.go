package meshtest

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/host/nodeip"
)

// lanBits is the size of every LAN. Routers pass all but broadcasts between them.
const lanBits = 24

// network is an IPv4 network in memory, with no delay and no loss.
type network struct {
	// mu guards the network, and all of its hosts and sockets.
	mu      sync.Mutex
	changed *sync.Cond
	hosts   []*host
	names   map[string]netip.Addr
}

func newNetwork() *network {
	n := &network{names: map[string]netip.Addr{}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

// change edits the network, and wakes whoever waits on a socket.
func (n *network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	n.changed.Broadcast()
}

// host is a machine's place on the network. It implements wire.Transport.
type host struct {
	*network
	// snapshot is what the machine's kernel would report.
	snapshot observe.Value[nodeip.Snapshot]

	addr netip.Addr
	// side is the host's side of a partition. Only hosts on one side reach each other.
	side     int
	lastPort uint16
	listener *listener
	socket   *socket
}

func (n *network) plug(addr netip.Addr) *host {
	h := &host{network: n, lastPort: 32768}
	n.change(func() { n.hosts = append(n.hosts, h) })
	h.renumber(addr)
	return h
}

func (h *host) renumber(addr netip.Addr) {
	h.change(func() { h.addr = addr })
	eth0 := nodeip.Interface{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.PrefixFrom(addr, lanBits)}}}
	h.snapshot.Set(nodeip.Snapshot{Interfaces: []nodeip.Interface{eth0}})
}

func (h *host) address() netip.Addr {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.addr
}

func (h *host) broadcast() netip.Addr {
	return wellknown.Nth(netip.PrefixFrom(h.addr, lanBits).Masked(), 1<<(32-lanBits)-1)
}

// Holds implements wire.Transport.
func (h *host) Holds(addr netip.Addr) bool { return h.address() == addr }

// Resolve implements wire.Transport.
func (h *host) Resolve(_ context.Context, target string) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(target); err == nil {
		return []netip.AddrPort{literal}, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	name, portText, _ := net.SplitHostPort(target)
	addr, known := h.names[name]
	port, err := strconv.ParseUint(portText, 10, 16)
	if !known || err != nil {
		return nil, fmt.Errorf("no such host: %s", target)
	}
	return []netip.AddrPort{netip.AddrPortFrom(addr, uint16(port))}, nil
}

// Connect implements wire.Transport.
func (h *host) Connect(ctx context.Context, to netip.AddrPort, limit time.Duration) (net.Conn, error) {
	conn, err := h.connect(to)
	if os.IsTimeout(err) {
		observe.Sleep(ctx, limit)
	}
	return conn, err
}

func (h *host) connect(to netip.AddrPort) (net.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := slices.IndexFunc(h.hosts, func(other *host) bool { return other.addr == to.Addr() && other.side == h.side })
	if i < 0 {
		return nil, os.ErrDeadlineExceeded
	}
	server := h.hosts[i]
	if server.listener == nil || server.listener.closed || server.listener.port != to.Port() {
		return nil, syscall.ECONNREFUSED
	}
	h.lastPort++
	near := &conn{host: h, local: netip.AddrPortFrom(h.addr, h.lastPort)}
	near.peer = &conn{host: server, local: to, peer: near}
	server.listener.backlog = append(server.listener.backlog, near.peer)
	h.changed.Broadcast()
	return near, nil
}
