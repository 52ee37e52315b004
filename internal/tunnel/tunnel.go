// Package tunnel lets the API server reach kubelets and pods back through the links that their nodes
// dialled, so it needs no route to them.
package tunnel

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"rove/internal/book"
	"rove/internal/link"
	"rove/internal/mesh"
	"rove/internal/network"
	"rove/internal/wire"
)

const dialTimeout = 10 * time.Second

// dialMethod asks a node for a connection to host:port.
const dialMethod wire.Method[string, wire.None] = "tunnel"

// Offer lets servers reach this node and its pods, and nothing else, through it.
func Offer(m *mesh.Mesh) {
	wire.HandleStream(&m.Calls, dialMethod, func(ctx context.Context, l *link.Link, target string) (wire.None, func(net.Conn), error) {
		if _, own := owner(target, []book.Page{m.Book.Own()}); !own || !l.Peer.IsServer() {
			return wire.None{}, nil, errors.New("the tunnel leads only from a server to this node and its pods")
		}
		conn, err := dialHere(ctx, m.Book.Own(), target)
		return wire.None{}, func(stream net.Conn) { wire.Splice(l.Life(), stream, conn) }, err
	})
}

// Connect serves one HTTP CONNECT request of the API server's egress selector.
func Connect(ctx context.Context, m *mesh.Mesh, client net.Conn) {
	// The API server sends nothing more until it is answered, so the reader holds nothing back.
	request, err := http.ReadRequest(bufio.NewReader(client))
	if err != nil || request.Method != http.MethodConnect {
		return
	}
	life, conn, err := dial(ctx, m, request.URL.Host)
	if err != nil {
		// The API server shows the status line to the user, and not the body.
		fmt.Fprintf(client, "HTTP/1.1 502 %q\r\n\r\n", err.Error())
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	wire.Splice(life, client, conn)
}

func dial(ctx context.Context, m *mesh.Mesh, target string) (life context.Context, conn net.Conn, err error) {
	limit, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	node, found := owner(target, m.Book.Pages())
	if !found || node.ID() == m.Self.Key.ID() {
		conn, err = dialHere(limit, m.Book.Own(), target)
		return ctx, conn, err
	}
	l, linked := m.To(node.ID())
	if !linked {
		return nil, nil, fmt.Errorf("the node %s has no link to this server", node.Name)
	}
	_, conn, err = dialMethod.Stream(limit, l, target)
	return l.Life(), conn, err
}

func dialHere(ctx context.Context, own book.Page, target string) (net.Conn, error) {
	if host, port, _ := net.SplitHostPort(target); host == own.Name {
		target = net.JoinHostPort(network.Loopback.String(), port)
	}
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", target)
}

// owner finds the node that host:port is on: by its name, a pod's address, or its own.
func owner(target string, pages []book.Page) (book.Page, bool) {
	host, _, _ := net.SplitHostPort(target)
	addr, _ := netip.ParseAddr(host)
	// What the roster gave goes before what a node says of itself, so none can draw another's pods' traffic.
	for _, claims := range []func(book.Page) bool{
		func(p book.Page) bool { return p.Name == host || p.PodRange().Contains(addr) },
		func(p book.Page) bool { return addr.IsValid() && p.Address == addr },
	} {
		for _, p := range pages {
			if p.Node != nil && claims(p) {
				return p, true
			}
		}
	}
	return book.Page{}, false
}
