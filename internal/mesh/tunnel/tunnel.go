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
	"slices"
	"strconv"
	"time"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

const dialTimeout = 10 * time.Second

// dialMethod asks a node for a connection to host:port.
const dialMethod wire.Method[string, wire.None] = "tunnel"

// Offer lets servers reach this node and its pods, and nothing else, through it.
func Offer(m *mesh.Mesh) {
	wire.HandleStream(&m.Calls, dialMethod, func(ctx context.Context, l *link.Link, target string) (wire.None, func(net.Conn), error) {
		conn, err := dialFor(ctx, m, l, target)
		return wire.None{}, func(stream net.Conn) { wire.Splice(l.Life(), stream, conn) }, err
	})
	(&resumables{mesh: m, open: map[resumableID]*resumable{}}).offer()
}

// dialFor does so on behalf of a peer.
func dialFor(ctx context.Context, m *mesh.Mesh, l *link.Link, target string) (net.Conn, error) {
	if len(owners(target, []addrbook.Entry{m.Book.Own()})) == 0 || !l.Peer.IsServer() {
		return nil, errors.New("the tunnel leads only from a server to this node and its pods")
	}
	return dialHere(ctx, m.Book.Own(), target)
}

// Connect serves one HTTP CONNECT request of the API server's egress selector. With direct, an address is called
// from here rather than through its node.
func Connect(ctx context.Context, m *mesh.Mesh, client net.Conn, direct bool) {
	// The API server sends nothing more until it is answered, so the reader holds nothing back.
	request, err := http.ReadRequest(bufio.NewReader(client))
	if err != nil || request.Method != http.MethodConnect {
		return
	}
	carry, err := dial(ctx, m, request.URL.Host, direct)
	if err != nil {
		// The API server shows the status line to the user, and not the body.
		fmt.Fprintf(client, "HTTP/1.1 502 %q\r\n\r\n", err.Error())
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	carry(client)
}

// dial returns what carries a client to the target.
func dial(ctx context.Context, m *mesh.Mesh, target string, direct bool) (carry func(client net.Conn), _ error) {
	nodes := owners(target, m.Book.Entries())
	if _, err := netip.ParseAddrPort(target); err == nil && direct {
		nodes = nil
	}
	if len(nodes) > 1 {
		return nil, fmt.Errorf("both %s and %s have the address of %s", nodes[0].Name, nodes[1].Name, target)
	}
	if len(nodes) == 0 || nodes[0].ID() == m.Self.Key.ID() {
		conn, err := dialHere(ctx, m.Book.Own(), target)
		return func(client net.Conn) { wire.Splice(ctx, client, conn) }, err
	}
	node := nodes[0]
	l, linked := m.To(node.ID())
	if !linked {
		return nil, fmt.Errorf("the node %s has no link to this server", node.Name)
	}
	limit, cancel := context.WithTimeout(ctx, max(dialTimeout, l.Patience()))
	defer cancel()
	// A person's exec or logs cannot be made again. A call to a webhook can, and should soon go to its next pod.
	if _, port, _ := net.SplitHostPort(target); port == strconv.Itoa(wellknown.KubeletPort) && l.Peer.Capabilities.Has(cluster.ResumesTunnels) {
		return dialResumable(ctx, limit, m, l.Link, target)
	}
	_, conn, err := dialMethod.Stream(limit, l, target)
	return func(client net.Conn) { wire.Splice(l.Life(), client, conn) }, err
}

// dialHere takes the node's name, and the node-local address, for loopback: a server with no pods has only that.
func dialHere(ctx context.Context, own addrbook.Entry, target string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	if host, port, _ := net.SplitHostPort(target); host == own.Name || host == wellknown.NodeLocal.String() || host == wellknown.NodeLocal6.String() {
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(wellknown.Loopback.String(), port))
		if err == nil || host != own.Name {
			return conn, err
		}
		target = net.JoinHostPort(own.Address.String(), port) // a kubelet with a bind-address
	}
	return dialer.DialContext(ctx, "tcp", target)
}

// owners returns the nodes that host:port may be on: by name, by a pod's address, or by their own.
func owners(target string, entries []addrbook.Entry) (found []addrbook.Entry) {
	host, _, _ := net.SplitHostPort(target)
	addr, _ := netip.ParseAddr(host)
	for _, p := range entries {
		switch {
		case p.Node == nil:
		case p.Name == host || p.Hosts(addr):
			return []addrbook.Entry{p} // the roster gave these, so they outrank what a node says of itself
		case slices.Contains(p.Chosen(), addr) && !wellknown.IsNodeLocal(addr):
			found = append(found, p)
		}
	}
	return found
}
