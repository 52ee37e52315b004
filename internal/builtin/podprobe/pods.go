package podprobe

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/vishvananda/netlink"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/mesh/beacon"
)

const (
	// Hosts that keep their network managers off pods' devices know those by the name veth.
	askerDevice, answererDevice = "vethrove0", "vethrove1"
	// echoPort is the answerer's. Firewalls often forward pings and nothing else, so the echo is UDP.
	echoPort = 6455
	resend   = 200 * time.Millisecond
)

// Pods stands in for two pods on this node. One asks, and the other answers it and other nodes' askers.
type Pods struct {
	Settings cluster.Settings
	Site     podnet.Site
	Key      token.Key

	asker, answerer []netip.Prefix
	leaseErr        error
	plugged         atomic.Pointer[sandboxes]
}

type sandboxes struct {
	asker, answerer *sandbox
	questions       *net.UDPConn
}

// Lease takes the pods' addresses, and returns them. It has to come first. If it fails, or the pod network is not rove's,
// there are none, and the host asks in their stead.
func (p *Pods) Lease() []netip.Addr {
	if p.Settings.Backend == cluster.NoBackend {
		return nil
	}
	asker, askerErr := lease(leases, askerDevice, p.Site.Pods)
	answerer, answererErr := lease(leases, answererDevice, p.Site.Pods)
	if p.leaseErr = errors.Join(askerErr, answererErr); p.leaseErr != nil {
		return nil
	}
	p.asker, p.answerer = asker, answerer
	return append(addrsOf(asker), addrsOf(answerer)...)
}

func addrsOf(prefixes []netip.Prefix) (addrs []netip.Addr) {
	for _, prefix := range prefixes {
		addrs = append(addrs, prefix.Addr())
	}
	return addrs
}

func (p *Pods) answersAt() ([]netip.Addr, error) { return addrsOf(p.answerer), p.leaseErr }

func (p *Pods) plug() error {
	bridge, err := netlink.LinkByName(wellknown.Bridge)
	if err != nil {
		return err
	}
	if s := p.plugged.Load(); s != nil && s.asker.isOn(bridge) && s.answerer.isOn(bridge) {
		return nil
	}
	p.unplug()
	// With the same hardware addresses as at the last start, what the host remembers of them stays true.
	asker, err := newSandbox(bridge, askerDevice, p.Site.MAC(askerDevice), p.asker)
	if err != nil {
		return err
	}
	answerer, err := newSandbox(bridge, answererDevice, p.Site.MAC(answererDevice), p.answerer)
	if err != nil {
		asker.close()
		return err
	}
	questions, err := answerer.listenUDP(echoPort)
	if err != nil {
		asker.close()
		answerer.close()
		return err
	}
	go answer(questions, p.Key)
	p.plugged.Store(&sandboxes{asker, answerer, questions})
	return nil
}

func (p *Pods) unplug() {
	if s := p.plugged.Swap(nil); s != nil {
		s.questions.Close()
		s.asker.close()
		s.answerer.close()
	}
}

func (p *Pods) tryNode(ctx context.Context, addons cluster.Addons, patience time.Duration) error {
	if p.asker == nil {
		return tryServices(ctx, hostDial, services(p.Settings, addons), patience)
	}
	s := p.plugged.Load()
	if s == nil {
		return errors.New("waiting for the probe's pods")
	}
	limit, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !p.reaches(limit, addrsOf(p.answerer)) {
		return fault.Errorf("pods on this node cannot reach each other: the host drops what crosses the bridge %s", wellknown.Bridge).
			Remedy("let the host's firewall forward all that is from or to %s; nft list ruleset shows its forward chains", cluster.Commas(p.Settings.PodRanges))
	}
	return tryServices(ctx, s.asker.dial, services(p.Settings, addons), patience)
}

func (p *Pods) reaches(ctx context.Context, addrs []netip.Addr) bool {
	s := p.plugged.Load()
	if s == nil {
		return false
	}
	// A new socket is a new connection, which a firewall judges by its rules of now.
	conn, err := s.asker.listenUDP(0)
	if err != nil {
		return false
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for _, addr := range addrs {
		if !ask(ctx, conn, p.Key, netip.AddrPortFrom(addr, echoPort)) {
			return false
		}
	}
	return true
}

// ask sends an echo until it is answered or ctx ends.
func ask(ctx context.Context, conn *net.UDPConn, key token.Key, to netip.AddrPort) bool {
	filling := make([]byte, beacon.MinEcho)
	rand.Read(filling)
	question := beacon.Echo(key, filling)
	packet := make([]byte, beacon.MaxSize)
	for ctx.Err() == nil {
		_, _ = conn.WriteToUDPAddrPort(question, to)
		_ = conn.SetReadDeadline(time.Now().Add(resend))
		for n, err := conn.Read(packet); err == nil; n, err = conn.Read(packet) {
			if _, answered := beacon.Echoed(packet[:n], question, key); answered {
				return true
			}
		}
	}
	return false
}

// answer answers members' echoes until conn is closed.
func answer(conn *net.UDPConn, key token.Key) {
	packet := make([]byte, beacon.MaxSize)
	for {
		n, from, err := conn.ReadFromUDPAddrPort(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply, asked := beacon.AnswerEcho(packet[:max(n, 0)], key, clock.Now()); asked {
			_, _ = conn.WriteToUDPAddrPort(reply, from)
		}
	}
}
