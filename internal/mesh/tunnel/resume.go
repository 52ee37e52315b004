package tunnel

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// stallLimit is how long a connection waits for another link. kubectl gives up on an exec after as long.
const stallLimit = time.Minute

const (
	// openMethod is dialMethod for a connection that can be resumed.
	openMethod wire.Method[opening, wire.None] = "tunnel-open"
	// resumeMethod answers with how much the node has received.
	resumeMethod wire.Method[resuming, int64] = "tunnel-resume"
)

type opening struct {
	Name   string `json:"name"`
	Target string `json:"target"`
}

type resuming struct {
	Name     string `json:"name"`
	Received int64  `json:"received"`
}

// dialResumable is the server's side. limit bounds the dial, and ctx the rest.
func dialResumable(ctx, limit context.Context, m *mesh.Mesh, l *link.Link, target string) (carry func(client net.Conn), _ error) {
	name := rand.Text()
	_, stream, err := openMethod.Stream(limit, l, opening{name, target})
	return func(client net.Conn) {
		r := &resumable{conn: client}
		for from := int64(0); err == nil && !r.carry(l, stream, from); {
			l, from, stream, err = resume(ctx, m, l.Peer, resuming{name, r.suspend()})
		}
	}, err
}

// resume goes on over the next link to a peer. One that has started again refuses.
func resume(ctx context.Context, m *mesh.Mesh, peer link.Peer, request resuming) (_ *link.Link, from int64, stream net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, stallLimit)
	defer cancel()
	for {
		var l mesh.Linked
		linked := func() (has bool) {
			l, has = m.To(peer.ID())
			return has && l.Life().Err() == nil
		}
		if err := observe.Until(ctx, linked, m); err != nil {
			return nil, 0, nil, err
		}
		if from, stream, err = resumeMethod.Stream(ctx, l, request); err == nil || l.Answers() {
			return l.Link, from, stream, err
		}
	}
}

// resumables is a node's side.
type resumables struct {
	mesh *mesh.Mesh

	mu   sync.Mutex
	open map[resumableID]*resumable
}

type resumableID struct {
	server identity.ID
	name   string
}

func (rs *resumables) offer() {
	wire.HandleStream(&rs.mesh.Calls, openMethod, func(ctx context.Context, l *link.Link, o opening) (wire.None, func(net.Conn), error) {
		conn, err := dialFor(ctx, rs.mesh, l, o.Target)
		if err != nil {
			return wire.None{}, nil, err
		}
		id, r := resumableID{l.ID, o.Name}, &resumable{conn: conn}
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.open[id] = r
		return wire.None{}, func(stream net.Conn) { rs.carry(id, r, l, stream, 0) }, nil
	})
	wire.HandleStream(&rs.mesh.Calls, resumeMethod, func(_ context.Context, l *link.Link, request resuming) (int64, func(net.Conn), error) {
		id := resumableID{l.ID, request.Name}
		rs.mu.Lock()
		r := rs.open[id]
		rs.mu.Unlock()
		if r == nil {
			return 0, nil, errors.New("the connection has ended")
		}
		return r.suspend(), func(stream net.Conn) { rs.carry(id, r, l, stream, request.Received) }, nil
	})
}

// carry closes the connection once that is finished, or has not been resumed in time.
func (rs *resumables) carry(id resumableID, r *resumable, l *link.Link, stream net.Conn, from int64) {
	turn := r.turns.Add(1)
	finish := func() {
		if r.turns.Load() != turn {
			return
		}
		r.conn.Close()
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.open, id)
	}
	if r.carry(l, stream, from) {
		finish()
	} else {
		time.AfterFunc(stallLimit, finish)
	}
}
