package cri

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"rove/internal/base/observe"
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
		statuses[pod.Id] = r.known[pod.Id]
		if statuses[pod.Id] == nil {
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

// WatchPods calls changed whenever a pod may have started or stopped, until ctx ends. While the runtime
// sends no events, because it is down or has them turned off, that is once a second.
func (r *Runtime) WatchPods(ctx context.Context, changed func()) {
	for {
		events, err := r.pods.GetContainerEvents(ctx, &runtimeapi.GetEventsRequest{})
		changed() // for what happened while nobody listened
		for err == nil {
			if _, err = events.Recv(); err == nil {
				changed()
			}
		}
		if !observe.Sleep(ctx, time.Second) {
			return
		}
	}
}

// Environment is a running container's variables.
type Environment struct {
	Pod     string
	Environ []string
}

func (r *Runtime) containers(ctx context.Context) ([]*runtimeapi.Container, error) {
	running := &runtimeapi.ContainerFilter{State: &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING}}
	list, err := r.pods.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: running})
	return list.GetContainers(), err
}

// Environments returns one for each running container.
func (r *Runtime) Environments(ctx context.Context) (all []Environment, err error) {
	containers, err := r.containers(ctx)
	for _, c := range containers {
		status, statusErr := r.pods.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: c.Id, Verbose: true})
		var info struct {
			RuntimeSpec struct{ Process struct{ Env []string } }
		}
		if statusErr == nil && json.Unmarshal([]byte(status.Info["info"]), &info) == nil {
			all = append(all, Environment{c.Labels["io.kubernetes.pod.namespace"] + "/" + c.Labels["io.kubernetes.pod.name"], info.RuntimeSpec.Process.Env})
		}
	}
	return all, err
}

// stopGrace is how many seconds a container has to end by itself.
const stopGrace = 10

// RemovePods stops every container, and takes every pod's network and mounts down.
func (r *Runtime) RemovePods(ctx context.Context) error {
	containers, err := r.containers(ctx)
	if err != nil {
		return err
	}
	var wg sync.WaitGroup
	for _, c := range containers {
		// One that fails is killed with its pod, below.
		wg.Go(func() {
			_, _ = r.pods.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: c.Id, Timeout: stopGrace})
		})
	}
	wg.Wait()
	list, err := r.pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{})
	for _, pod := range list.GetItems() {
		_, stopErr := r.pods.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: pod.Id})
		_, removeErr := r.pods.RemovePodSandbox(ctx, &runtimeapi.RemovePodSandboxRequest{PodSandboxId: pod.Id})
		err = errors.Join(err, stopErr, removeErr)
	}
	return err
}
