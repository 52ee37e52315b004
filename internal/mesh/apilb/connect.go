package apilb

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"rove/internal/base/observe"
	"rove/internal/mesh/wire"
)

const (
	// patience is how long a connection is held for a server. Clients that were refused would back off for
	// up to a minute; most give up on a silent handshake well before this.
	patience = time.Minute
	// headStart is how long a backend has to itself. It is not given up after that, since it may only be far away.
	headStart = time.Second
	// readyHeadStart is that of those which are ready over a fallback, at whose address a stranger may answer.
	readyHeadStart = 10 * time.Second
)

// Server is a backend that has begun to answer a client's hello.
type Server struct {
	Backend Backend
	Conn    net.Conn
	// Answer is what has been read of Conn.
	Answer []byte
}

// Connect says a client's hello to one backend after another, and returns the first that answers. So a server that
// goes away before it has answered costs the client nothing but time.
func (b Balancer) Connect(ctx context.Context, hello []byte) (Server, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	changed, unsubscribe := observe.Wake(b.Inputs...)
	defer unsubscribe()
	r := race{Balancer: b, hello: hello, won: make(chan Server)}
	entered := map[context.Context]bool{}
	for {
		var failed <-chan struct{}
		var overdue <-chan time.Time
		var news <-chan struct{}
		order := ranked(b.Backends())
		if next := slices.IndexFunc(order, func(b Backend) bool { return !entered[b.Life] }); next >= 0 {
			entered[order[next].Life] = true
			failed, overdue = r.enter(ctx, order[next]), time.After(headStartOf(order[next:]))
		} else {
			news = changed
		}
		select {
		case server := <-r.won:
			return server, nil
		case <-ctx.Done():
			return Server{}, ctx.Err()
		case <-failed:
		case <-overdue:
		case <-news:
		}
	}
}

// headStartOf returns that of the first backend over the second.
func headStartOf(order []Backend) time.Duration {
	if len(order) > 1 && order[0].Ready && !order[1].Ready {
		return readyHeadStart
	}
	return headStart
}

// race is one client's search for a server.
type race struct {
	Balancer
	hello []byte
	won   chan Server
}

// enter tries a backend until it answers, or the race or its path ends. The channel tells of a try that has failed.
func (r race) enter(ctx context.Context, backend Backend) <-chan struct{} {
	failed := make(chan struct{}, 1)
	go func() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(backend.Life, cancel)()
		retry := observe.Backoff{Min: 50 * time.Millisecond, Max: time.Second}
		for r.try(ctx, backend) != nil {
			if len(failed) == 0 {
				failed <- struct{}{}
			}
			if !observe.Sleep(ctx, retry.Next()) {
				return
			}
		}
	}()
	return failed
}

func (r race) try(ctx context.Context, backend Backend) error {
	// Two servers that are not ready must not relay a client to each other.
	isCandidate := func() bool {
		return slices.ContainsFunc(ranked(r.Backends()), func(b Backend) bool { return b.Life == backend.Life })
	}
	if err := observe.Until(ctx, isCandidate, r.Inputs...); err != nil {
		return err
	}
	conn, err := wire.ConnectWithin(ctx, backend.Addr, wire.SlowConnectTimeout)
	if err != nil {
		return err
	}
	answer, err := greet(ctx, conn, r.hello)
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	select {
	case r.won <- Server{backend, conn, answer}:
		return nil
	case <-ctx.Done():
		return conn.Close()
	}
}

// greet returns the first byte of the answer to hello.
func greet(ctx context.Context, conn net.Conn, hello []byte) ([]byte, error) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	defer stop()
	if _, err := conn.Write(hello); err != nil {
		return nil, err
	}
	answer := make([]byte, 1)
	_, err := conn.Read(answer)
	return answer, err
}
