package cri

import (
	"fmt"
	"testing"
	"time"

	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestStopPodsRemovesNothing(t *testing.T) {
	pods := &fakePods{sandboxes: []*runtimeapi.PodSandboxStatus{sandbox("stuck", "a", ready, ""), sandbox("ended", "b", ended, "")}}
	err := (&Runtime{pods: pods}).StopPods(t.Context())
	if got := fmt.Sprint(pods.calls); err == nil || got != "[stop:container stop:stuck]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestGraceIsThePodsWithinLimits(t *testing.T) {
	for noted, want := range map[string]time.Duration{"30": 30 * time.Second, "": minGrace, "0": minGrace, "3600": maxGrace, "99999999999999": maxGrace} {
		if got := graceOf(&runtimeapi.Container{Annotations: map[string]string{graceAnnotation: noted}}); got != want {
			t.Errorf("%q: got %s, want %s", noted, got, want)
		}
	}
}
