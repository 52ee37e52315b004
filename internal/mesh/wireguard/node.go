package wireguard

import (
	"context"
	"path/filepath"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/host/payload"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wireguard/plan"
)

// Node is a member's WireGuard on this machine.
type Node struct {
	Settings cluster.Settings
	DataDir  datadir.Dir
	Private  wgtypes.Key
	Book     *addrbook.Book
	Network  observe.Reader[nodeip.Snapshot]
}

// Run keeps the process in step with the address book until ctx ends.
func (n Node) Run(ctx context.Context, report func(error)) {
	Keeper{Dir: plan.Host, Plan: observe.View(n.plan, n.Book, n.Network), Digest: payload.Digest(payload.WireGuard), Unpack: n.unpack}.Run(ctx, report)
}

func (n Node) plan() plan.Plan {
	p := NewPlan(n.Settings, n.Book.Own(), n.Book.Peers(), n.Network.Get().Networks())
	p.Private = n.Private
	return p
}

func (n Node) unpack() (path string, err error) {
	bin := n.DataDir.Bin()
	if err := payload.Unpack(bin, payload.WireGuard); err != nil {
		return "", err
	}
	return filepath.Join(bin, payload.WireGuard), payload.AllowExec(bin)
}
