// Package pathmtu finds the largest packet that reaches a member, with no help from ICMP.
package pathmtu

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
	"rove/internal/cluster/token"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/wire"
)

const (
	// least is what every IPv4 host has to take. A path that loses it has another fault.
	least = 576
	// sizesAtOnce takes a search over any usual MTU three rounds.
	sizesAtOnce = 12
	tries       = 3
	firstWait   = 9 * time.Second
)

// ErrSilent is a path on which even small packets are lost.
var ErrSilent = errors.New("no echo was answered")

// options are a family's numbers for what the kernel is told and asked.
var options = [...]struct {
	network                              string
	level, discover, probe, mtu, headers int
}{
	wellknown.IPv4: {"udp4", unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_PROBE, unix.IP_MTU, 28},
	wellknown.IPv6: {"udp6", unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_PROBE, unix.IPV6_MTU, 48},
}

// Measure returns the size, up to limit, of the largest echo that is answered. None is sent in fragments.
func Measure(ctx context.Context, key token.Key, to netip.AddrPort, limit int) (int, error) {
	option := options[wellknown.FamilyOf(to.Addr())]
	// It is not connected, since a host may answer from another of its addresses.
	config := net.ListenConfig{Control: wire.SetOption(option.level, option.discover, option.probe)}
	conn, err := config.ListenPacket(ctx, option.network, "")
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	e := echoer{conn.(*net.UDPConn), to, key, option.headers}
	// Only the second is timed, since the first may wait for the path to come up.
	var began time.Time
	for range 2 {
		began = time.Now()
		if e.largest([]int{least}, firstWait) == 0 {
			return 0, ErrSilent
		}
	}
	wait := 600*time.Millisecond + 3*time.Since(began)
	size := search(least, limit, func(sizes []int) int { return e.largest(sizes, wait) })
	// An outage that began meanwhile would look like a narrow path.
	if size < limit && e.largest([]int{size}, wait) == 0 {
		return 0, ErrSilent
	}
	return size, nil
}

// search narrows down from a size that is known to pass. largest returns that of the sizes which pass, or zero.
func search(passes, limit int, largest func(sizes []int) int) int {
	fails := limit + 1
	for sizes := []int{limit}; passes+1 < fails; sizes = between(passes, fails) {
		passes = max(passes, largest(sizes))
		if i := slices.IndexFunc(sizes, func(size int) bool { return size > passes }); i >= 0 {
			fails = sizes[i]
		}
	}
	return passes
}

func between(low, high int) (sizes []int) {
	step := (high-low)/sizesAtOnce + 1
	for size := low + step; size < high; size += step {
		sizes = append(sizes, size)
	}
	return sizes
}

// Assumed returns what the kernel takes for a path's MTU, by its routes and by ICMP.
func Assumed(to netip.AddrPort) (mtu int, err error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(to))
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	option := options[wellknown.FamilyOf(to.Addr())]
	controlErr := raw.Control(func(fd uintptr) { mtu, err = unix.GetsockoptInt(int(fd), option.level, option.mtu) })
	return mtu, errors.Join(controlErr, err)
}

type echoer struct {
	conn    *net.UDPConn
	to      netip.AddrPort
	key     token.Key
	headers int
}

// largest returns the largest of some ascending sizes that is answered, or zero.
func (e echoer) largest(sizes []int, wait time.Duration) int {
	var questions [][]byte
	for _, size := range sizes {
		filling := make([]byte, size-e.headers-len(beacon.Echo(e.key, nil)))
		rand.Read(filling)
		questions = append(questions, beacon.Echo(e.key, filling))
	}
	best := -1
	for try := 0; try < tries && best < len(sizes)-1; try++ {
		for _, question := range questions[best+1:] {
			_, _ = e.conn.WriteToUDPAddrPort(question, e.to) // one that is refused is not answered
		}
		best = e.listen(questions, best, wait/tries)
	}
	if best < 0 {
		return 0
	}
	return sizes[best]
}

// listen returns the index of the last question that is answered, if that is above best.
func (e echoer) listen(questions [][]byte, best int, wait time.Duration) int {
	_ = e.conn.SetReadDeadline(time.Now().Add(wait))
	packet := make([]byte, beacon.MaxSize)
	for best < len(questions)-1 {
		n, err := e.conn.Read(packet)
		if err != nil {
			break
		}
		best = max(best, slices.IndexFunc(questions, func(question []byte) bool {
			_, answered := beacon.Echoed(packet[:n], question, e.key)
			return answered
		}))
	}
	return best
}
