package mdns

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"reflect"
	"slices"

	pion "github.com/pion/mdns/v2"
	"golang.org/x/sys/unix"
)

// ttl is in seconds. It is short, so that no cache has an address for long after a move or a node's death.
const ttl = 3

// Answer is the names that lead to one address, on one interface.
type Answer struct {
	Interface string
	Addr      netip.Addr
	Names     []string
	// Node is listed at the address, unless it is zero.
	Node Node
}

// Responder gives answers. The zero value gives none.
type Responder struct{ running []running }

type running struct {
	Answer
	// index is the interface's, which changes if it is unplugged and comes back.
	index int
	conn  *pion.Conn
}

// Apply makes these the only answers.
func (r *Responder) Apply(answers []Answer) (err error) {
	r.running = slices.DeleteFunc(r.running, func(old running) bool {
		iface, absent := net.InterfaceByName(old.Interface)
		isWanted := absent == nil && iface.Index == old.index && slices.ContainsFunc(answers, old.equal)
		if !isWanted {
			old.conn.Close()
		}
		return !isWanted
	})
	for _, a := range answers {
		if !slices.ContainsFunc(r.running, func(old running) bool { return old.equal(a) }) {
			err = errors.Join(err, r.add(a))
		}
	}
	return err
}

func (a Answer) equal(other Answer) bool { return reflect.DeepEqual(a, other) }

func (r *Responder) add(a Answer) error {
	iface, err := net.InterfaceByName(a.Interface)
	if err != nil || iface.Flags&net.FlagMulticast == 0 {
		return err
	}
	socket, err := listen(iface, groups[a.Addr.Is4()])
	if err != nil {
		return fmt.Errorf("answer .local names on %s: %w", a.Interface, err)
	}
	names := a.Names
	options := []pion.ServerOption{pion.WithInterfaces(*iface), pion.WithLocalAddress(a.Addr.AsSlice()), pion.WithResponseTTL(ttl)}
	if a.Node != (Node{}) {
		names = append(slices.Clone(names), a.Node.instance()+".local")
		options = append(options, pion.WithService(a.Node.record()))
	}
	v4, v6 := socket, net.PacketConn(nil)
	if a.Addr.Is6() {
		v4, v6 = v6, v4
	}
	conn, err := start(v4, v6, append(options, pion.WithLocalNames(names...))...)
	if err == nil {
		r.running = append(r.running, running{a, iface.Index, conn})
	}
	return err
}

// listen binds to the group itself, which package net will not do. So the socket takes no packet away from avahi or
// systemd-resolved. The library also listens on a port of its own at every address, but sends all answers through this
// socket. With a hop limit of 1, none leaves the LAN.
func listen(iface *net.Interface, group netip.AddrPort) (net.PacketConn, error) {
	domain, at := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Addr: group.Addr().As16(), Port: int(group.Port()), ZoneId: uint32(iface.Index)})
	level, multicastHops, unicastHops := unix.IPPROTO_IPV6, unix.IPV6_MULTICAST_HOPS, unix.IPV6_UNICAST_HOPS
	if group.Addr().Is4() {
		domain, at = unix.AF_INET, &unix.SockaddrInet4{Addr: group.Addr().As4(), Port: int(group.Port())}
		level, multicastHops, unicastHops = unix.IPPROTO_IP, unix.IP_MULTICAST_TTL, unix.IP_TTL
	}
	fd, err := unix.Socket(domain, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "mdns")
	defer file.Close()
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		unix.SetsockoptInt(fd, level, multicastHops, 255), unix.SetsockoptInt(fd, level, unicastHops, 1),
		unix.BindToDevice(fd, iface.Name), unix.Bind(fd, at),
	); err != nil {
		return nil, err
	}
	return net.FilePacketConn(file)
}
