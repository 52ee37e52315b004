package status

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/worker"
)

// PodCheck tries whether a pod would work on this node.
type PodCheck struct {
	Registration worker.Registration
	// Wired is whether the host has the pod network.
	Wired    observe.Reader[bool]
	Children *supervisor.Supervisor
	// Probe tries the network as a pod would.
	Probe func(context.Context) error
}

// Ready returns why it would not.
func (c PodCheck) Ready(ctx context.Context) error {
	return c.ready(ctx, wellknown.Local(wellknown.KubeletHealthPort))
}

func (c PodCheck) ready(ctx context.Context, kubeletHealth netip.AddrPort) error {
	node, err := c.Registration.Node(ctx)
	if err != nil {
		return err
	}
	if !c.Wired.Get() {
		return errors.New("waiting for the pod network")
	}
	if err := errors.Join(allRunning(c.Children), kube.Schedulable(node)); err != nil {
		return err
	}
	if err := kube.AdmitsPodsWithin(ctx, c.Registration.Client(), c.Registration.Limit()); err != nil {
		return err
	}
	// The Node says Ready for a while after its kubelet has gone, as after a reboot.
	if err := worker.Healthy(ctx, kubeletHealth); err != nil {
		return fmt.Errorf("waiting for the kubelet: %w", err)
	}
	return c.Probe(ctx)
}
