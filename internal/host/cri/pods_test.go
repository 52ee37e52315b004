package cri

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// fakePods is a runtime with one container, in the pod apps/web. It notes each call that is about one thing.
type fakePods struct {
	runtimeapi.RuntimeServiceClient
	sandboxes []*runtimeapi.PodSandboxStatus

	mu    sync.Mutex
	calls []string
}

// note fails for whatever is named "stuck".
func (f *fakePods) note(verb, id string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, verb+":"+id)
	if id == "stuck" {
		return errors.New("cannot " + verb)
	}
	return nil
}

func (f *fakePods) ListPodSandbox(_ context.Context, r *runtimeapi.ListPodSandboxRequest, _ ...grpc.CallOption) (*runtimeapi.ListPodSandboxResponse, error) {
	list := &runtimeapi.ListPodSandboxResponse{}
	for _, s := range f.sandboxes {
		if only := r.GetFilter().GetState(); only == nil || only.State == s.State {
			list.Items = append(list.Items, &runtimeapi.PodSandbox{Id: s.Id})
		}
	}
	return list, nil
}

func (f *fakePods) PodSandboxStatus(_ context.Context, r *runtimeapi.PodSandboxStatusRequest, _ ...grpc.CallOption) (*runtimeapi.PodSandboxStatusResponse, error) {
	response := &runtimeapi.PodSandboxStatusResponse{}
	for _, s := range f.sandboxes {
		if s.Id == r.PodSandboxId {
			response.Status = s
		}
	}
	return response, f.note("status", r.PodSandboxId)
}

func (f *fakePods) StopPodSandbox(_ context.Context, r *runtimeapi.StopPodSandboxRequest, _ ...grpc.CallOption) (*runtimeapi.StopPodSandboxResponse, error) {
	return nil, f.note("stop", r.PodSandboxId)
}

func (f *fakePods) RemovePodSandbox(_ context.Context, r *runtimeapi.RemovePodSandboxRequest, _ ...grpc.CallOption) (*runtimeapi.RemovePodSandboxResponse, error) {
	return nil, f.note("remove", r.PodSandboxId)
}

func (*fakePods) ListContainers(context.Context, *runtimeapi.ListContainersRequest, ...grpc.CallOption) (*runtimeapi.ListContainersResponse, error) {
	labels := map[string]string{"io.kubernetes.pod.namespace": "apps", "io.kubernetes.pod.name": "web"}
	return &runtimeapi.ListContainersResponse{Containers: []*runtimeapi.Container{{Id: "container", Labels: labels}}}, nil
}

func (*fakePods) ContainerStatus(context.Context, *runtimeapi.ContainerStatusRequest, ...grpc.CallOption) (*runtimeapi.ContainerStatusResponse, error) {
	return &runtimeapi.ContainerStatusResponse{Info: map[string]string{"info": `{"runtimeSpec": {"process": {"env": ["A=1"]}}}`}}, nil
}

func (f *fakePods) StopContainer(_ context.Context, r *runtimeapi.StopContainerRequest, _ ...grpc.CallOption) (*runtimeapi.StopContainerResponse, error) {
	return nil, f.note("stop", r.ContainerId)
}

func sandbox(id, name string, state runtimeapi.PodSandboxState, address string) *runtimeapi.PodSandboxStatus {
	return &runtimeapi.PodSandboxStatus{
		Id: id, State: state, Metadata: &runtimeapi.PodSandboxMetadata{Namespace: "apps", Name: name}, Network: &runtimeapi.PodSandboxNetworkStatus{Ip: address},
	}
}

const ready, ended = runtimeapi.PodSandboxState_SANDBOX_READY, runtimeapi.PodSandboxState_SANDBOX_NOTREADY

func TestAddressesAreThoseOfRunningSandboxes(t *testing.T) {
	pods := &fakePods{sandboxes: []*runtimeapi.PodSandboxStatus{sandbox("old", "web", ended, "10.42.0.9"), sandbox("new", "web", ready, "10.42.0.2")}}
	pods.sandboxes[1].Network.AdditionalIps = []*runtimeapi.PodIP{{Ip: "fd00::2"}}
	r := Runtime{pods: pods}
	for range 2 {
		if got, err := r.Addresses(t.Context()); err != nil || fmt.Sprint(got) != "map[apps/web:[10.42.0.2 fd00::2]]" {
			t.Errorf("got %v, %v", got, err)
		}
	}
	if got := fmt.Sprint(pods.calls); got != "[status:new]" {
		t.Errorf("it asked %s", got)
	}
}

func TestHasHostNetworkPods(t *testing.T) {
	for state, want := range map[runtimeapi.PodSandboxState]bool{ready: true, ended: false} {
		onHost := sandbox("b", "host", state, "")
		onHost.Linux = &runtimeapi.LinuxPodSandboxStatus{Namespaces: &runtimeapi.Namespace{Options: &runtimeapi.NamespaceOption{Network: runtimeapi.NamespaceMode_NODE}}}
		r := Runtime{pods: &fakePods{sandboxes: []*runtimeapi.PodSandboxStatus{sandbox("a", "web", ready, "10.42.0.2"), onHost}}}
		if got, err := r.HasHostNetworkPods(t.Context()); got != want || err != nil {
			t.Errorf("%s: got %v, %v", state, got, err)
		}
	}
}

func TestEnvironments(t *testing.T) {
	if got, err := (&Runtime{pods: &fakePods{}}).Environments(t.Context()); err != nil || fmt.Sprint(got) != "[{apps/web [A=1]}]" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestRemovePodsGoesOnAfterAFailure(t *testing.T) {
	pods := &fakePods{sandboxes: []*runtimeapi.PodSandboxStatus{sandbox("stuck", "a", ready, ""), sandbox("ended", "b", ended, "")}}
	err := (&Runtime{pods: pods}).RemovePods(t.Context())
	if got := fmt.Sprint(pods.calls); err == nil || got != "[stop:container stop:stuck remove:stuck stop:ended remove:ended]" {
		t.Errorf("got %s, %v", got, err)
	}
}
