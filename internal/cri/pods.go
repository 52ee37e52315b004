package cri

import (
	"context"
	"net/netip"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func (r *Runtime) running(ctx context.Context) (map[string]*runtimeapi.PodSandboxStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	ready := &runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}}
	list, err := r.pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: ready})
	if err != nil {
		return nil, err
	}
	statuses := map[string]*runtimeapi.PodSandboxStatus{}
	for _, pod := range list.Items {
		if statuses[pod.Id] = r.known[pod.Id]; statuses[pod.Id] == nil {
			response, err := r.pods.PodSandboxStatus(ctx, &runtimeapi.PodSandboxStatusRequest{PodSandboxId: pod.Id})
			if err != nil {
				return nil, err
			}
			statuses[pod.Id] = response.Status
		}
	}
	r.known = statuses
	return statuses, nil
}

// HasHostNetworkPods reports whether any running pod uses the host's address.
func (r *Runtime) HasHostNetworkPods(ctx context.Context) (bool, error) {
	statuses, err := r.running(ctx)
	for _, status := range statuses {
		if status.GetLinux().GetNamespaces().GetOptions().GetNetwork() == runtimeapi.NamespaceMode_NODE {
			return true, nil
		}
	}
	return false, err
}

// Addresses returns those of the running pods, by namespace/name.
func (r *Runtime) Addresses(ctx context.Context) (map[string][]netip.Addr, error) {
	statuses, err := r.running(ctx)
	addrs := map[string][]netip.Addr{}
	for _, status := range statuses {
		key := status.GetMetadata().GetNamespace() + "/" + status.GetMetadata().GetName()
		for _, ip := range append([]*runtimeapi.PodIP{{Ip: status.GetNetwork().GetIp()}}, status.GetNetwork().GetAdditionalIps()...) {
			if addr, err := netip.ParseAddr(ip.Ip); err == nil {
				addrs[key] = append(addrs[key], addr)
			}
		}
	}
	return addrs, err
}
