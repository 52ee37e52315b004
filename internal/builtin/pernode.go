package builtin

import (
	"context"
	"net/netip"

	"rove/internal/base/observe"
	"rove/internal/builtin/netpol"
	"rove/internal/cluster"
	"rove/internal/host/nft"
	"rove/internal/kube/component"
	"rove/internal/kube/worker"
)

// Policy enforces NetworkPolicy on a node.
type Policy struct {
	// Exempt is as for netpol.Enforcer.
	Exempt       []netip.Addr
	Node         component.Node
	Registration worker.Registration
	Runtime      netpol.Runtime

	// Guarded becomes true once the rules are in place, or none are wanted.
	Guarded observe.Value[bool]
}

// Addon returns the enforcer.
func (p *Policy) Addon() Addon {
	return Addon{Name: cluster.NetworkPolicy, Provide: p.enforce, Withdraw: p.withdraw}
}

func (p *Policy) enforce(ctx context.Context, report func(error)) {
	client, err := p.Registration.Await(ctx)
	if err != nil {
		return
	}
	enforcer := netpol.Enforcer{Client: *client, Member: p.Node.Member, Settings: p.Node.Settings, Runtime: p.Runtime, Report: func(err error) {
		report(err)
		if err == nil {
			p.Guarded.Set(true)
		}
	}}
	enforcer.Exempt = p.Exempt
	enforcer.IPVS = p.Node.Host.ProxyMode == "ipvs"
	enforcer.Run(ctx)
}

func (p *Policy) withdraw(ctx context.Context) error {
	p.Guarded.Set(true)
	return nft.Table{Name: netpol.Table}.Apply(ctx)
}

// KubeProxy returns the add-on that runs kube-proxy.
func KubeProxy(p worker.Proxy) Addon {
	return Addon{Name: cluster.KubeProxy, Provide: func(ctx context.Context, _ func(error)) { p.Run(ctx) }, Withdraw: p.CleanUp}
}
