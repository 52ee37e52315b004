package node

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"slices"

	core "k8s.io/api/core/v1"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/kube"
	"rove/internal/kube/component"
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
	if w.config.InCloud() {
		return kube.NodeShowing(ctx, *client, w.spec.Member.Name, nil)
	}
	return kube.NodeShowing(ctx, *client, w.spec.Member.Name, state.Chosen())
}

// tied runs a component that reads the Node's addresses only as it starts, until ctx ends. It is started once
// the Node shows the host's, and again whenever those change and restartNow agrees.
func (w *workloads) tied(ctx context.Context, program string, args []string, needs, restartNow func(context.Context) error) {
	var startedWith observe.Value[[]netip.Addr]
	child := w.supervise(program, args, func(ctx context.Context) error {
		startedWith.Set(nil)
		addrs := w.host.Address.Get().Chosen()
		if err := needs(ctx); err != nil {
			return err
		}
		if err := w.registered(ctx); err != nil {
			return err
		}
		startedWith.Set(addrs)
		return nil
	})
	defer w.children.Dismiss(child)
	stale := func() bool {
		state, addrs := w.host.Address.Get(), startedWith.Get()
		return addrs != nil && (!slices.Equal(state.Chosen(), addrs) || state.Lost)
	}
	for observe.Until(ctx, stale, &w.host.Address, &startedWith) == nil && ctx.Err() == nil {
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
}

func (w *workloads) runKubelet(ctx context.Context) {
	w.tied(ctx, component.Kubelet, w.spec.KubeletArgs(),
		func(ctx context.Context) error {
			if !w.imported.Get() || !w.wired.Get() || !w.guarded.Get() {
				return errors.New("waiting for images, the pod network and its policies")
			}
			return errors.Join(w.runtime.Answers(ctx), w.dropTornCheckpoints())
		},
		func(ctx context.Context) error {
			// A running kubelet would probe host-network pods at the old address, and kill them. With none of
			// those, it is better left to look after its pods until a server has heard of the move.
			if exposed, _ := w.runtime.HasHostNetworkPods(ctx); exposed {
				return nil
			}
			return w.registered(ctx)
		})
}

func (w *workloads) runProxy(ctx context.Context) {
	w.tied(ctx, component.Proxy, w.spec.ProxyArgs(),
		func(context.Context) error { return os.WriteFile(datadir.ProxyRan, nil, 0o600) },
		// It would exit by itself on seeing the Node change, which would look like a failure. Its rules stay.
		func(context.Context) error {
			if w.host.Address.Get().Lost {
				return errors.New("the address may come back")
			}
			return nil
		})
}
