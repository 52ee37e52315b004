package worker

import (
	"context"
	"errors"
	"time"

	core "k8s.io/api/core/v1"

	"rove/internal/base/observe"
	"rove/internal/host/nodeip"
	"rove/internal/kube"
)

// Registration finds this node's Node, which a server makes.
type Registration struct {
	Name string
	// InCloud leaves the Node's addresses to a cloud controller.
	InCloud bool
	// Client returns nil until the node has its certificates.
	Client   func() *kube.Client
	Address  observe.Reader[nodeip.State]
	APIReady func() bool
	// Patience, if set, is how long the way to a server may take.
	Patience func() time.Duration
}

// Limit is how long a request may take.
func (r Registration) Limit() time.Duration {
	if r.Patience == nil {
		return kube.Patience
	}
	return r.Patience()
}

// Node returns the Node, once that shows the address which the host holds.
func (r Registration) Node(ctx context.Context) (*core.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, r.Limit())
	defer cancel()
	client, state := r.Client(), r.Address.Get()
	switch {
	case client == nil:
		return nil, errors.New("waiting for this node's certificates")
	case !state.Held():
		return nil, errors.New("waiting for the host's address to settle")
	case !r.APIReady():
		return nil, errors.New("waiting for an API server")
	case r.InCloud:
		return kube.NodeShowing(ctx, client, r.Name, nil)
	}
	return kube.NodeShowing(ctx, client, r.Name, state.Chosen())
}

// Check succeeds once the node has its Node, and may read it.
func (r Registration) Check(ctx context.Context) error {
	_, err := r.Node(ctx)
	return err
}

// Await returns a client once Check succeeds.
func (r Registration) Await(ctx context.Context) (*kube.Client, error) {
	if err := observe.Poll(ctx, r.Check); err != nil {
		return nil, err
	}
	return r.Client(), nil
}
