package node

import (
	"context"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/advertise"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wireguard"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

// resumeNetwork puts the node's WireGuard key in its book. It returns the private key, or nil if the node has no use for one.
func (m *member) resumeNetwork(book *addrbook.Book) (*wgtypes.Key, error) {
	book.ResumeNetwork(nil, 0)
	if s := m.spec.Settings; s.Backend == cluster.NoBackend || s.VPN != cluster.NoVPN {
		return nil, nil
	}
	// With a key, its peers would count on it whenever VXLAN failed.
	if m.Config.RunsPods() && !podnet.CanTunnel() {
		m.Log.Info("this kernel has neither WireGuard nor TUN, so pod traffic cannot be encrypted or cross NAT")
		return nil, nil
	}
	private, err := wireguard.EnsureKey(plan.Host, m.Self.Key.ID())
	if err != nil && m.Config.RunsPods() {
		return nil, err
	} else if err != nil {
		// Such a server needs no root.
		m.Log.Info("this server relays no pod traffic", "error", err)
		return nil, nil
	}
	public := private.PublicKey()
	book.ResumeNetwork(public[:], m.Config.WireGuardPort)
	return &private, nil
}

// startWireGuard keeps the node's paths and, on a server, its relay. server is nil on an agent.
func (m *member) startWireGuard(private *wgtypes.Key, server *serverBase) {
	book := m.mesh.Book
	m.Go(observe.Loop{Inputs: []observe.Source{m.mesh, book}, Report: m.Conditions.Retrying("this node's part in the pod network"), Step: func(context.Context) error {
		outside, known := m.mesh.Outside()
		return advertise.PodNetwork(book, outside, known)
	}}.Run)
	if private == nil {
		return
	}
	node := wireguard.Node{Settings: m.spec.Settings, DataDir: m.Config.DataDir, Private: *private, Book: book, Network: &m.host.Network}
	m.Go(func(ctx context.Context) { node.Run(ctx, m.Conditions.Reporter(health.WireGuard, "")) })
	if server != nil {
		server.port.Mux.HandlePlain(frame.Magic, func(c portmux.Call) { wireguard.Pass(plan.Host, c.Conn, c.Consumed) })
	}
}
