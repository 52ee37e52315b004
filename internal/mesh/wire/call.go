package wire

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const maxMethodName = 256

// None is the request or the response of a method that needs none.
type None struct{}

// Method names a call, and fixes its types. Each call has a connection of its own.
type Method[Request, Response any] string

// An Opener makes connections to whoever serves a Mux.
type Opener interface {
	Open(context.Context) (net.Conn, error)
}

// Refusal is the error that whoever served a call has answered with.
type Refusal string

func (r Refusal) Error() string { return string(r) }

type reply[Response any] struct {
	Error    string   `json:"error,omitempty"`
	Response Response `json:"response"`
}

// Call makes the call.
func (m Method[Request, Response]) Call(ctx context.Context, to Opener, request Request) (Response, error) {
	response, conn, err := m.Stream(ctx, to, request)
	if err == nil {
		conn.Close()
	}
	return response, err
}

// Stream makes the call, and returns its connection for further use. ctx bounds only the call.
func (m Method[Request, Response]) Stream(ctx context.Context, to Opener, request Request) (response Response, _ net.Conn, _ error) {
	conn, err := to.Open(ctx)
	if err != nil {
		return response, nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	var r reply[Response]
	if err = errors.Join(Send(conn, string(m)), Send(conn, request)); err == nil {
		r, err = Receive[reply[Response]](conn, FromMember)
	}
	if err == nil && r.Error != "" {
		err = Refusal(r.Error)
	}
	if err != nil {
		conn.Close()
		return response, nil, err
	}
	return r.Response, conn, nil
}

// Mux serves methods to callers that a Caller describes. The zero value is ready for use.
type Mux[Caller any] struct {
	// Timeout bounds the work that one call can cause. Zero is a minute.
	Timeout time.Duration

	mu       sync.RWMutex
	handlers map[string]func(context.Context, Caller, net.Conn)
}

// Handle makes answer serve a method.
func Handle[Caller, Request, Response any](mux *Mux[Caller], m Method[Request, Response], answer func(context.Context, Caller, Request) (Response, error)) {
	HandleStream(mux, m, func(ctx context.Context, caller Caller, request Request) (Response, func(net.Conn), error) {
		response, err := answer(ctx, caller, request)
		return response, nil, err
	})
}

// HandleStream makes answer serve a method. The function that it returns, if any, gets the connection.
func HandleStream[Caller, Request, Response any](mux *Mux[Caller], m Method[Request, Response], answer func(context.Context, Caller, Request) (Response, func(net.Conn), error)) {
	mux.mu.Lock()
	defer mux.mu.Unlock()
	if mux.handlers == nil {
		mux.handlers = map[string]func(context.Context, Caller, net.Conn){}
	}
	mux.handlers[string(m)] = func(ctx context.Context, caller Caller, conn net.Conn) {
		request, err := Receive[Request](conn, FromStranger)
		if err != nil {
			return
		}
		response, then, err := answer(ctx, caller, request)
		if err != nil {
			_ = Send(conn, reply[*None]{Error: err.Error()})
			return
		}
		// If this fails, then finds out at once, and it may have something to release.
		_ = Send(conn, reply[Response]{Response: response})
		if then != nil {
			_ = conn.SetDeadline(time.Time{})
			then(conn)
		}
	}
}

// Serve answers the call on conn, and closes it.
func (mux *Mux[Caller]) Serve(ctx context.Context, caller Caller, conn net.Conn) {
	defer conn.Close()
	timeout := cmp.Or(mux.Timeout, time.Minute)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_ = conn.SetDeadline(time.Now().Add(timeout + time.Second))
	name, err := Receive[string](conn, maxMethodName)
	if err != nil {
		return
	}
	mux.mu.RLock()
	handler := mux.handlers[name]
	mux.mu.RUnlock()
	if handler != nil {
		handler(ctx, caller, conn)
	} else {
		refuseRequest(conn, fmt.Errorf("this node does not answer %q: it is still starting, is not a server, or is an older version", name))
	}
}

// Refuse answers the call on conn with an error, whatever its method.
func Refuse(conn net.Conn, why error) {
	if _, err := Receive[string](conn, maxMethodName); err == nil {
		refuseRequest(conn, why)
	}
}

func refuseRequest(conn net.Conn, why error) {
	if _, err := Receive[json.RawMessage](conn, FromStranger); err == nil {
		_ = Send(conn, reply[*None]{Error: why.Error()})
	}
}
