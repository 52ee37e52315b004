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
	"rove/internal/mesh/wire"
)

// patience is how long a connection is held for a server. Clients that were refused would back off for
// up to a minute; most give up on a silent handshake well before this.
const patience = time.Minute

// drain lets a server that is stopping finish the requests that it has.
const drain = 2 * time.Second

// Backend is a way to an API server.
type Backend struct {
	Addr  netip.AddrPort
	Ready bool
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

// Relay carries client to a ready server, holding it until there is one. It cuts the connection when the
// path dies, or when the server fails and another is ready, since the client would take 45 s to notice.
func (b Balancer) Relay(ctx context.Context, client net.Conn) {
	backend, server, err := b.connect(ctx)
	if err != nil {
		return
	}
	life, cut := context.WithCancel(backend.Life)
	defer cut()
	go func() {
		_ = observe.Until(life, func() bool { return outdone(backend, b.Backends()) }, b.Inputs...)
		observe.Sleep(life, drain)
		cut()
	}()
	wire.Splice(life, client, server)
}

func (b Balancer) connect(ctx context.Context) (backend Backend, server net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = observe.Poll(ctx, func(ctx context.Context) (err error) {
		var order []Backend
		some := func() bool {
			order = ranked(b.Backends())
			return len(order) > 0
		}
		if err := observe.Until(ctx, some, b.Inputs...); err != nil {
			return err
		}
		for _, backend = range order {
			if server, err = wire.Connect(ctx, backend.Addr); err == nil {
				break
			}
		}
		return err
	})
	return backend, server, err
}

// ranked returns the ready backends: the local one, then the rest in any order.
func ranked(all []Backend) (order []Backend) {
	for _, i := range rand.Perm(len(all)) {
		if b := all[i]; b.Ready && b.Local {
			order = slices.Insert(order, 0, b)
		} else if b.Ready {
			order = append(order, b)
		}
	}
	return order
}

// outdone reports whether used is no longer ready while another backend is.
func outdone(used Backend, all []Backend) bool {
	ready := ranked(all)
	return len(ready) > 0 && !slices.ContainsFunc(ready, func(b Backend) bool { return b.Life == used.Life })
}

// Ready reports whether any server is.
func (b Balancer) Ready() bool { return len(ranked(b.Backends())) > 0 }
