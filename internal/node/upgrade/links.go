package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/node/upgrade/rollout"
	"rove/internal/store/blobs"
)

// The calls on links.
const (
	// installerMethod leads a server to a node's installer, for one call.
	installerMethod wire.Method[wire.None, wire.None] = "upgrade"
	tryingMethod    wire.Method[wire.None, bool]      = "upgrade-trying"
	confirmMethod   wire.Method[string, wire.None]    = "upgrade-confirm"
	fileMethod      blobs.Method                      = "upgrade-file"
)

// Links is the mesh, as an upgrade uses it. It implements Nodes.
type Links struct {
	*mesh.Mesh
	// Installer is this node's.
	Installer *Installer

	calls wire.Mux[wire.None]
}

func answer[Request, Response any](mux *wire.Mux[wire.None], method wire.Method[Request, Response], f func(context.Context, Request) (Response, error)) {
	wire.Handle(mux, method, func(ctx context.Context, _ wire.None, request Request) (Response, error) { return f(ctx, request) })
}

// handle has a mux answer the installer's calls.
func (i *Installer) handle(mux *wire.Mux[wire.None]) {
	mux.Timeout = examineLimit
	answer(mux, factsMethod, i.facts)
	answer(mux, fetchMethod, i.accept(&i.fetches))
	answer(mux, switchMethod, i.accept(&i.switches))
	answer(mux, examineMethod, i.examine)
}

// ServeInstaller lets servers, and no other member, call this node's installer.
func (l *Links) ServeInstaller() {
	l.Installer.handle(&l.calls)
	wire.HandleStream(&l.Calls, installerMethod, func(_ context.Context, from *link.Link, _ wire.None) (wire.None, func(net.Conn), error) {
		if !from.Peer.IsServer() {
			return wire.None{}, nil, errors.New("only a server may upgrade a node")
		}
		return wire.None{}, func(stream net.Conn) { l.calls.Serve(from.Life(), wire.None{}, stream) }, nil
	})
	wire.Handle(&l.Calls, tryingMethod, func(context.Context, *link.Link, wire.None) (bool, error) { return l.Installer.Trying(), nil })
}

// ServeCoordinator lets members fetch a server's files, and ask whether it is their turn.
func (l *Links) ServeCoordinator(c *Coordinator) {
	blobs.Serve(&l.Calls, fileMethod, func(*link.Link) blobs.Source { return c.Files })
	wire.Handle(&l.Calls, confirmMethod, func(ctx context.Context, from *link.Link, id string) (wire.None, error) {
		return wire.None{}, c.Confirm(ctx, id, from.ID)
	})
}

// Files returns the servers, as a source of binaries.
func (l *Links) Files() blobs.Source { return blobs.OnServers(l.Mesh, fileMethod) }

// Confirm is an agent's Installer.Confirm.
func (l *Links) Confirm(ctx context.Context, id string) error {
	_, err := mesh.AskServer(ctx, l.Mesh, confirmMethod, id)
	return err
}

// OthersSteady returns why no further server should restart: another is doing so.
func (l *Links) OthersSteady(ctx context.Context) error {
	for _, server := range l.Links() {
		if !server.Peer.IsServer() || !server.Peer.Capabilities.Has(cluster.TakesUpgrades) {
			continue
		}
		limit, cancel := context.WithTimeout(ctx, server.Patience())
		trying, err := tryingMethod.Call(limit, server, wire.None{})
		cancel()
		if err != nil || trying {
			return fmt.Errorf("the server %s is restarting", server.Peer.Name)
		}
	}
	return nil
}

// Leads is whether this server is serving, and joined before every other that is and could lead an upgrade.
func (l *Links) Leads() observe.Reader[bool] {
	return observe.View(func() bool {
		own := l.Book.Own().Seat
		return l.Serving.Get() && !slices.ContainsFunc(l.Servers(), func(other mesh.Linked) bool {
			return other.Serving && other.Peer.Seat < own && other.Peer.Capabilities.Has(cluster.TakesUpgrades)
		})
	}, l.Mesh, l.Serving)
}

// Describe implements Nodes.
func (l *Links) Describe(m cluster.Member) rollout.Target {
	t := rollout.Target{ID: m.ID(), Name: m.Name, Role: m.Role, State: rollout.Waiting}
	peer, known := l.Book.Peer(m.ID())
	if !known {
		return t
	}
	t.From = peer.Build
	if peer.Node != nil {
		t.Arch = peer.Node.Arch
	}
	if !peer.Capabilities.Has(cluster.TakesUpgrades) {
		t.State = rollout.Skipped
		t.Detail = "its rove is from before rove upgrade, so replace that on the machine"
	}
	return t
}

// Reach implements Nodes.
func (l *Links) Reach(id identity.ID) (wire.Opener, bool) {
	if id == l.Self.Key.ID() {
		return inProcess{&l.calls}, true
	}
	linked, has := l.To(id)
	return overLink{linked}, has
}

type overLink struct{ to wire.Opener }

func (o overLink) Open(ctx context.Context) (net.Conn, error) {
	_, conn, err := installerMethod.Stream(ctx, o.to, wire.None{})
	return conn, err
}

type inProcess struct{ mux *wire.Mux[wire.None] }

func (p inProcess) Open(ctx context.Context) (net.Conn, error) {
	near, far := net.Pipe()
	go p.mux.Serve(ctx, wire.None{}, far)
	return near, nil
}
