package worker

import (
	"context"
	"errors"
	"os"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/host/nft"
)

// Proxy runs kube-proxy.
type Proxy struct {
	Restarter
	// Marker is a file that exists once rove's own kube-proxy may have made rules.
	Marker string
}

// Run runs it until ctx ends.
func (p Proxy) Run(ctx context.Context) {
	table := "kube-proxy"
	if p.Node.Host.ProxyMode != "nftables" {
		table = "nat"
	}
	p.supervise(ctx, nft.Deletions(ctx, table))
}

// supervise starts kube-proxy afresh whenever its table is deleted. Left alone, it may not notice for an hour.
func (p Proxy) supervise(ctx context.Context, deletions observe.Reader[int]) {
	mark := func(context.Context) error { return os.WriteFile(p.Marker, nil, fsutil.Private) }
	observe.Follow(ctx, deletions.Get, func(ctx context.Context, count int) {
		if count > 0 {
			p.Log.Info("restarting, since its rules were deleted", "component", programs.Proxy)
		}
		p.run(ctx, programs.Proxy, p.Node.ProxyArgs(), mark, p.mayRestart)
	}, deletions)
}

// mayRestart does not wait for the Node. kube-proxy would exit by itself on seeing that change, which would look
// like a failure. Its rules stay.
func (p Proxy) mayRestart(context.Context) error {
	if p.Address.Get().Lost {
		return errors.New("the address may come back")
	}
	return nil
}

// CleanUp removes kube-proxy's rules if rove's own made them, and not those of one that replaces it.
func (p Proxy) CleanUp(ctx context.Context) error {
	if !fsutil.Exists(p.Marker) {
		return nil
	}
	if err := p.Children.Job(ctx, programs.Proxy, nil, nil, "--cleanup"); err != nil {
		p.Log.Warn("kube-proxy left some of its rules", "error", err) // as it says whenever a host lacks one kind
	}
	return os.Remove(p.Marker)
}
