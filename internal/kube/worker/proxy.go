package worker

import (
	"context"
	"errors"
	"os"

	"rove/internal/base/fsutil"
	"rove/internal/kube/component"
)

// Proxy runs kube-proxy.
type Proxy struct {
	Restarter
	// Marker is a file that exists once rove's own kube-proxy may have made rules.
	Marker string
}

// Run runs it until ctx ends.
func (p Proxy) Run(ctx context.Context) {
	mark := func(context.Context) error { return os.WriteFile(p.Marker, nil, fsutil.Private) }
	p.run(ctx, component.Proxy, p.Node.ProxyArgs(), mark, p.mayRestart)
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
	if err := p.Children.Job(ctx, component.Proxy, nil, nil, "--cleanup"); err != nil {
		p.Log.Warn("kube-proxy left some of its rules", "error", err) // as it says whenever a host lacks one kind
	}
	return os.Remove(p.Marker)
}
