// Package remote is how a command reaches any node by way of a server, also from a machine that is no member.
package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
)

// ALPN tells commands from other connections to a server's port. The server shows the API's certificate.
const ALPN = "rove-client"

// The calls that a server answers for an administrator, on its port as on its control socket.
const (
	// ListNodes returns every member, by name. It needs neither the API nor quorum.
	ListNodes wire.Method[wire.None, []Node] = "list-nodes"
	// Reach takes a node's name. The connection then leads to that node, for one call.
	Reach wire.Method[string, wire.None] = "reach"
)

// Node is a member, as a server has it.
type Node struct {
	Name string       `json:"name"`
	ID   identity.ID  `json:"id"`
	Role cluster.Role `json:"role"`
	// Reached is whether it is that server, or is linked to it.
	Reached bool `json:"reached"`
	// Self is whether it is that server.
	Self bool `json:"self,omitempty"`
	// The rest is what the node last said of itself. Outside is the address that servers see it at, if NAT hides its own.
	Address netip.Addr `json:"address,omitzero"`
	Outside netip.Addr `json:"outside,omitzero"`
	Version string     `json:"version,omitempty"`
}

// Servers returns those among the nodes.
func Servers(nodes []Node) []Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Role != cluster.Server })
}

// On returns what opens connections to the node with this name, through a server.
func On(server wire.Opener, name string) wire.Opener { return forwarded{server, name} }

type forwarded struct {
	server wire.Opener
	name   string
}

func (f forwarded) Open(ctx context.Context) (net.Conn, error) {
	_, conn, err := Reach.Stream(ctx, f.server, f.name)
	return conn, err
}

// Answer is one node's.
type Answer[Response any] struct {
	Node     Node
	Response Response
	Err      error
}

// Silence is a node that did not answer, and why.
type Silence struct {
	Node  string `json:"node"`
	Error string `json:"error"`
}

// Silences returns one for each answer that is an error. It is never nil.
func Silences[Response any](answers []Answer[Response]) []Silence {
	silences := []Silence{}
	for _, a := range answers {
		if a.Err != nil {
			silences = append(silences, Silence{a.Node.Name, a.Err.Error()})
		}
	}
	return silences
}

// atOnce bounds the connections that one command has a server hold.
const atOnce = 32

// AskEach makes a call on each node, and returns their answers in the same order. Each has limit to answer.
func AskEach[Request, Response any](ctx context.Context, server wire.Opener, nodes []Node, limit time.Duration, method wire.Method[Request, Response], request Request) []Answer[Response] {
	answers := make([]Answer[Response], len(nodes))
	var calls errgroup.Group
	calls.SetLimit(atOnce)
	for i, node := range nodes {
		calls.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, limit)
			defer cancel()
			response, err := method.Call(ctx, On(server, node.Name), request)
			if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
				err = fmt.Errorf("it was silent for %s", limit)
			}
			answers[i] = Answer[Response]{node, response, err}
			return nil
		})
	}
	_ = calls.Wait()
	return answers
}

// Server is a server's port, as a machine that is no member has it. It is an Opener.
type Server struct {
	// Target is host:port.
	Target string
	// TLS has the cluster's CA, and the caller's certificate if it has one.
	TLS *tls.Config
}

// Open implements wire.Opener.
func (s Server) Open(ctx context.Context) (net.Conn, error) {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 2 * wire.SlowConnectTimeout}, Config: s.TLS.Clone()}
	dialer.Config.NextProtos = []string{ALPN}
	conn, err := dialer.DialContext(ctx, "tcp", s.Target)
	if err != nil {
		return nil, fmt.Errorf("no server of this cluster takes commands at %s: %w", s.Target, err)
	}
	if conn.(*tls.Conn).ConnectionState().NegotiatedProtocol != ALPN {
		conn.Close()
		return nil, fmt.Errorf("what answers at %s takes no commands: it is not rove, or is an older version", s.Target)
	}
	return conn, nil
}
