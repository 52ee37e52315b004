// Package apilb carries connections to whichever API server is ready.
package apilb

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/observe"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
)

// drain lets a server that is stopping finish the requests that it has.
const drain = 2 * time.Second

// Backend is a way to an API server.
type Backend struct {
	Addr  netip.AddrPort
	Ready bool
	// Fallback is worth a try, after those that are ready, since what is known of it may be old.
	Fallback bool
	// Local is this node's own, which is preferred.
	Local bool
	// Life ends when the path does.
	Life context.Context
}

// Balancer chooses among backends.
type Balancer struct {
	Backends func() []Backend
	// Inputs are what Backends depends on.
	Inputs []observe.Source
}

// Relay carries client to a ready server, holding it until there is one.
func (b Balancer) Relay(ctx context.Context, client net.Conn) {
	_ = client.SetReadDeadline(time.Now().Add(portmux.HelloTimeout))
	hello := Hello(client)
	_ = client.SetReadDeadline(time.Time{})
	if len(hello) == 0 {
		return
	}
	server, err := b.Connect(ctx, hello)
	if err != nil {
		return
	}
	life, cut := b.While(server.Backend)
	defer cut()
	_, _ = client.Write(server.Answer) // if it fails, so does the splice
	wire.Splice(life, client, server.Conn)
}

// Hello reads what a client says before it waits for an answer, which can therefore be said to several servers.
func Hello(client net.Conn) []byte {
	_, consumed := portmux.Peek(client)
	return consumed
}

// While returns the life of a connection to a backend. It ends when the path dies, or when the server fails and
// another is ready, since the client would take 45 s to notice.
func (b Balancer) While(used Backend) (context.Context, context.CancelFunc) {
	life, cut := context.WithCancel(used.Life)
	isOutdone := func() bool { return outdone(used, b.Backends()) }
	news, unsubscribe := observe.Wake(b.Inputs...)
	go func() {
		defer cut()
		defer unsubscribe()
		// That a fallback has answered is newer than what is known of it.
		if !used.Ready {
			select {
			case <-news:
			case <-life.Done():
			}
		}
		for observe.Until(life, isOutdone, b.Inputs...) == nil && observe.Sleep(life, drain) {
			if isOutdone() {
				return
			}
		}
	}()
	return life, cut
}

// ranked returns the backends to try: those that are ready, the local one first, and then the fallbacks, the local one
// last. Others are in any order.
func ranked(all []Backend) []Backend {
	order := slices.DeleteFunc(slices.Clone(all), func(b Backend) bool { return !b.Ready && !b.Fallback })
	rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	slices.SortStableFunc(order, func(a, b Backend) int { return a.rank() - b.rank() })
	return order
}

func (b Backend) rank() int {
	switch {
	case b.Ready && b.Local:
		return 0
	case b.Ready:
		return 1
	case !b.Local:
		return 2
	}
	return 3
}

func isReady(b Backend) bool { return b.Ready }

// outdone reports whether used is no longer ready while another backend is.
func outdone(used Backend, all []Backend) bool {
	return slices.ContainsFunc(all, isReady) && !slices.ContainsFunc(all, func(b Backend) bool { return b.Ready && b.Life == used.Life })
}

// Ready reports whether any server is.
func (b Balancer) Ready() bool { return slices.ContainsFunc(b.Backends(), isReady) }
