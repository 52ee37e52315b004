package worker

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordination "k8s.io/client-go/applyconfigurations/coordination/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/kube"
)

const (
	renewEvery = 5 * time.Second
	renewLimit = 20 * time.Second
)

// Heartbeat renews the Node's lease for a healthy kubelet while the uplink is slow. The kubelet gives each try of its
// own only the period of its status updates, which has to be short.
type Heartbeat struct {
	Name string
	// Client has the kubelet's identity.
	Client        func() (kube.Client, error)
	Slow          func() bool
	KubeletHealth netip.AddrPort
}

// Run renews until ctx ends. A failure is no condition: the Node shows it, if it lasts.
func (h Heartbeat) Run(ctx context.Context) {
	var client kubernetes.Interface
	for observe.Sleep(ctx, renewEvery) {
		if !h.Slow() || Healthy(ctx, h.KubeletHealth) != nil {
			continue
		}
		if client == nil {
			made, err := h.Client()
			if err != nil {
				continue
			}
			client = made
		}
		_ = h.renew(ctx, client)
	}
}

func (h Heartbeat) renew(ctx context.Context, client kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, renewLimit)
	defer cancel()
	lease := coordination.Lease(h.Name, core.NamespaceNodeLease).WithSpec(coordination.LeaseSpec().WithHolderIdentity(h.Name).WithRenewTime(meta.NowMicro()))
	_, err := client.CoordinationV1().Leases(core.NamespaceNodeLease).Apply(ctx, lease, meta.ApplyOptions{FieldManager: "rove", Force: true})
	return err
}

// Healthy returns why the kubelet that answers at an address is not.
func Healthy(ctx context.Context, at netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(ctx, kube.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+at.String()+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return errors.New("it does not answer")
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}
