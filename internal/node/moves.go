package node

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	core "k8s.io/api/core/v1"

	"rove/internal/component"
	"rove/internal/kube"
	"rove/internal/observe"
)

// ownNode returns this node's Node, once that shows the address which the host holds.
func (w *workloads) ownNode(ctx context.Context) (*core.Node, error) {
	client, state := w.client.Load(), w.host.Address.Get()
	switch {
	case client == nil:
		return nil, errors.New("waiting for this node's certificates")
	case !state.Held():
		return nil, errors.New("waiting for the host's address to settle")
	case !w.balancer.Ready():
		return nil, errors.New("waiting for an API server")
	}
	return kube.NodeShowing(ctx, *client, w.spec.Member.Name, state.Chosen())
}

// tied runs a component that reads the Node's address only as it starts. It is started once the Node shows
// the host's address, and again whenever that changes and restartNow agrees.
func (w *workloads) tied(program string, args []string, needs func(context.Context) error, restartNow func(context.Context) error) {
	var startedWith observe.Value[[]netip.Addr]
	child := w.supervise(program, args, func(ctx context.Context) error {
		startedWith.Set(nil)
		if err := needs(ctx); err != nil {
			return err
		}
		node, err := w.ownNode(ctx)
		if err == nil {
			startedWith.Set(kube.InternalIPs(node))
		}
		return err
	})
	w.spawn(func(ctx context.Context) {
		stale := func() bool {
			state, addrs := w.host.Address.Get(), startedWith.Get()
			return addrs != nil && (!slices.Equal(state.Chosen(), addrs) || state.Lost)
		}
		for observe.Until(ctx, stale, &w.host.Address, &startedWith) == nil {
			_ = observe.Poll(ctx, func(ctx context.Context) error {
				if !stale() {
					return nil
				}
				err := restartNow(ctx)
				if err == nil && stale() {
					w.log.Info("restarting for the new address", "component", program)
					startedWith.Set(nil)
					child.Restart()
				}
				return err
			})
		}
	})
}

func (w *workloads) startKubelet() {
	w.tied(component.Kubelet, w.spec.KubeletArgs(),
		func(ctx context.Context) error {
			if !w.imported.Get() || !w.wired.Get() {
				return errors.New("waiting for images and the pod network")
			}
			return w.runtime.Answers(ctx)
		},
		func(ctx context.Context) error {
			// A running kubelet would probe host-network pods at the old address, and kill them. With none of
			// those, it is better left to look after its pods until a server has heard of the move.
			if exposed, _ := w.runtime.HasHostNetworkPods(ctx); exposed {
				return nil
			}
			_, err := w.ownNode(ctx)
			return err
		})
}

func (w *workloads) startProxy() {
	w.tied(component.Proxy, w.spec.ProxyArgs(),
		func(context.Context) error { return nil },
		// It would exit by itself on seeing the Node change, which would look like a failure. Its rules stay.
		func(context.Context) error {
			if w.host.Address.Get().Lost {
				return errors.New("the address may come back")
			}
			return nil
		})
}
