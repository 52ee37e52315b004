package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

type agent struct {
	crowd    *crowd
	self     identity.Self
	book     *addrbook.Book
	commands wire.Mux[wire.None]

	// stay lasts while the agent keeps its address, which endpoint calls from.
	stay     context.Context
	leave    context.CancelFunc
	endpoint *link.Endpoint

	mu sync.Mutex
	// heard holds the serial of each node info that it was told of.
	heard map[identity.ID]uint64
}

// from is the network as one of the host's addresses has it.
type from struct {
	wire.Transport
	address netip.Addr
}

func (f from) Connect(ctx context.Context, to netip.AddrPort, limit time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: limit, LocalAddr: &net.TCPAddr{IP: f.address.AsSlice()}}
	return dialer.DialContext(ctx, "tcp", to.String())
}

// moveTo ends the agent's links, and makes none.
func (a *agent) moveTo(address netip.Addr) {
	if a.leave != nil {
		a.leave()
	}
	a.stay, a.leave = context.WithCancel(context.Background())
	check(a.book.Publish(addrbook.NodeInfo{Build: version.This(), Address: address, Addresses: []netip.Addr{address}}))
	a.hear(a.crowd.reader.learn(a.book.Own(), a.crowd.book))
	a.endpoint = must(link.NewEndpoint(a.self, a.book, from{wire.OrSystem(nil), address}, func(link.Peer, link.Purpose) *cluster.Refusal { return nil }))
}

// keepLinked dials as often as a real agent does.
func (a *agent) keepLinked(ctx context.Context, endpoint *link.Endpoint, server netip.AddrPort, linked func()) {
	for more := true; more; more = observe.Sleep(ctx, 300*time.Millisecond) {
		a.crowd.dialling <- struct{}{}
		conn, err := endpoint.Dial(ctx, server, link.Control)
		<-a.crowd.dialling
		if err != nil {
			continue
		}
		if l, err := link.New(ctx, conn, true); err == nil {
			go a.serve(l)
			a.listen(l, linked)
			l.Close()
		}
	}
}

// listen returns when the link fails.
func (a *agent) listen(l *link.Link, linked func()) {
	_, stream, err := mesh.Gossip.Stream(l.Life(), l, wire.None{})
	if err != nil {
		return
	}
	linked()
	opening := addrbook.Offer{Digest: []byte(rand.Text())} // its book is like no other
	if wire.Send(stream, mesh.Bulletin{Offer: opening}) != nil {
		return
	}
	for {
		frame, err := readFrame(stream)
		if err != nil {
			return
		}
		a.hear(a.crowd.reader.stamps(frame, a.crowd.book)...)
		if bytes.Contains(frame, serialsMark) && wire.Send(stream, mesh.Bulletin{Offer: addrbook.Offer{Has: a.serials()}}) != nil {
			return
		}
	}
}

func (a *agent) serials() map[identity.ID]uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.heard)
}

func (a *agent) hear(stamps ...stamp) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range stamps {
		a.heard[s.id] = max(a.heard[s.id], s.serial)
	}
}

func (a *agent) hasHeard(serials map[identity.ID]uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, serial := range serials {
		if a.heard[id] < serial {
			return false
		}
	}
	return true
}
