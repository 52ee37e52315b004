package datapath

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/mesh/apilb"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
)

// call is a client's connection, in a state in which another process can go on with it.
type call struct {
	client *net.TCPConn
	// server is nil until one has answered.
	server *net.TCPConn

	// Said is what the client has said, as long as no server has answered it.
	Said []byte `json:"said,omitempty"`
	// Addr is the server's.
	Addr netip.AddrPort `json:"address,omitzero"`
}

func (c call) close() {
	c.client.Close()
	if c.server != nil {
		c.server.Close()
	}
}

// relay carries calls.
type relay struct {
	paths *paths
	calls sync.WaitGroup
	// yielding ends when the calls are to go to heir.
	yielding      context.Context
	startYielding context.CancelFunc
	heir          func(call)
}

func newRelay(paths *paths) *relay {
	r := &relay{paths: paths}
	r.yielding, r.startYielding = context.WithCancel(context.Background())
	return r
}

// yield gives every call to heir, but for those that are stuck in a write.
func (r *relay) yield(heir func(call)) {
	r.heir = heir
	r.startYielding()
	done := make(chan struct{})
	go func() {
		r.calls.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(yieldLimit):
	}
}

func (r *relay) balancer() apilb.Balancer {
	return apilb.Balancer{Backends: r.paths.all, Inputs: []observe.Source{r.paths}}
}

// accept takes calls until the listener is closed.
func (r *relay) accept(listener *net.TCPListener) {
	for {
		client, err := listener.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // out of descriptors, most likely
		default:
			r.take(call{client: client})
		}
	}
}

func (r *relay) take(c call) {
	r.calls.Go(func() {
		defer func() { c.close() }()
		goesOn := c.server != nil || r.connect(&c)
		if goesOn && c.server != nil {
			goesOn = r.carry(c)
		}
		if goesOn && r.yielding.Err() != nil {
			r.heir(c)
		}
	})
}

// connect finds the call a server, unless it is time to yield. It reports whether the call goes on.
func (r *relay) connect(c *call) bool {
	_ = c.client.SetReadDeadline(time.Now().Add(portmux.HelloTimeout))
	stop := r.interrupt(c.client)
	c.Said = apilb.Hello(&wire.Replayed{Conn: c.client, Consumed: c.Said})
	if stop() {
		_ = c.client.SetReadDeadline(time.Time{})
	}
	if len(c.Said) == 0 {
		return r.yielding.Err() != nil
	}
	server, err := r.balancer().Connect(r.yielding, c.Said)
	if err != nil {
		return r.yielding.Err() != nil
	}
	c.server, c.Addr, c.Said = server.Conn.(*net.TCPConn), server.Backend.Addr, nil
	_, err = c.client.Write(server.Answer)
	return err == nil
}

// interrupt fails reads once it is time to yield. Nothing that has been read is lost by that.
func (r *relay) interrupt(conn net.Conn) (stop func() bool) {
	return context.AfterFunc(r.yielding, func() { _ = conn.SetReadDeadline(time.Now()) })
}

// carry copies in both directions, and reports whether the call goes on.
func (r *relay) carry(c call) bool {
	backend, known := find(r.paths.all(), c.Addr)
	if !known {
		return false
	}
	life, cut := r.balancer().While(backend)
	defer cut()
	defer context.AfterFunc(life, c.close)()

	var toServer error
	var wg sync.WaitGroup
	wg.Go(func() { toServer = r.pour(c.server, c.client, cut) })
	toClient := r.pour(c.client, c.server, cut)
	wg.Wait()
	return life.Err() == nil && errors.Is(errors.Join(toServer, toClient), os.ErrDeadlineExceeded)
}

// pour copies in one direction. Unless that was only interrupted, it cuts the call once the other has had its last words.
func (r *relay) pour(to, from *net.TCPConn, cut func()) error {
	stop := r.interrupt(from)
	defer stop()
	_, err := io.Copy(to, from)
	switch {
	case err == nil:
		_ = to.CloseWrite()
		time.AfterFunc(wire.LastWords, cut)
	case !errors.Is(err, os.ErrDeadlineExceeded):
		cut()
	}
	return err
}
