package cri

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"sync"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	// The kubelet notes these on each container, so that it can stop one whose pod it no longer knows.
	graceAnnotation   = "io.kubernetes.pod.terminationGracePeriod"
	preStopAnnotation = "io.kubernetes.container.preStopHandler"

	// A container has the kubelet's minimum even after a slow hook, and never so long that the host seems to hang.
	minGrace, maxGrace = 2 * time.Second, time.Minute
	// teardown is for what comes after the grace period: killing containers, and taking networks down.
	teardown = 20 * time.Second
)

// StopPods stops every pod as the kubelet would, all at once, so that no shim is left. It removes none: the next
// kubelet reports how each container ended.
func (r *Runtime) StopPods(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxGrace+teardown)
	defer cancel()
	containers, err := r.containers(ctx)
	if err != nil {
		return err
	}
	var wg sync.WaitGroup
	for _, c := range containers {
		wg.Go(func() { r.stopGracefully(ctx, c) })
	}
	wg.Wait()

	// Another CNI's plugin may wait for its agent, which has just stopped.
	ctx, cancel = context.WithTimeout(ctx, teardown)
	defer cancel()
	ready := &runtimeapi.PodSandboxFilter{State: &runtimeapi.PodSandboxStateValue{State: runtimeapi.PodSandboxState_SANDBOX_READY}}
	list, err := r.pods.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{Filter: ready})
	if err != nil {
		return err
	}
	errs := make([]error, len(list.Items))
	for i, pod := range list.Items {
		wg.Go(func() {
			_, errs[i] = r.pods.StopPodSandbox(ctx, &runtimeapi.StopPodSandboxRequest{PodSandboxId: pod.Id})
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// stopGracefully runs a container's preStop command, and then signals it. If that fails, it is killed with its pod.
func (r *Runtime) stopGracefully(ctx context.Context, c *runtimeapi.Container) {
	grace := graceOf(c)
	var preStop struct{ Exec struct{ Command []string } }
	if json.Unmarshal([]byte(c.Annotations[preStopAnnotation]), &preStop) == nil && len(preStop.Exec.Command) > 0 {
		began := time.Now()
		_, _ = r.pods.ExecSync(ctx, &runtimeapi.ExecSyncRequest{ContainerId: c.Id, Cmd: preStop.Exec.Command, Timeout: int64(grace.Seconds())})
		grace = max(grace-time.Since(began).Truncate(time.Second), minGrace)
	}
	_, _ = r.pods.StopContainer(ctx, &runtimeapi.StopContainerRequest{ContainerId: c.Id, Timeout: int64(grace.Seconds())})
}

func graceOf(c *runtimeapi.Container) time.Duration {
	seconds, _ := strconv.ParseInt(c.Annotations[graceAnnotation], 10, 32)
	return min(max(time.Duration(seconds)*time.Second, minGrace), maxGrace)
}
