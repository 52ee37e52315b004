package cri

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// fakeEvents is a runtime and its stream, which has an event for each nil that it is sent, and ends at an error.
type fakeEvents struct {
	runtimeapi.RuntimeServiceClient
	grpc.ClientStream
	next chan error
}

func (f fakeEvents) GetContainerEvents(context.Context, *runtimeapi.GetEventsRequest, ...grpc.CallOption) (runtimeapi.RuntimeService_GetContainerEventsClient, error) {
	return f, nil
}

func (f fakeEvents) Recv() (*runtimeapi.ContainerEventResponse, error) { return nil, <-f.next }

func TestWatchPodsIsQuietBetweenEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := fakeEvents{next: make(chan error)}
		var calls atomic.Int32
		ctx, stop := context.WithCancel(t.Context())
		go (&Runtime{pods: events}).WatchPods(ctx, func() { calls.Add(1) })
		once := func(when string) {
			t.Helper()
			time.Sleep(time.Hour)
			if got := calls.Swap(0); got != 1 {
				t.Errorf("%s: %d calls", when, got)
			}
		}
		once("at first")
		events.next <- nil
		once("after an event")
		events.next <- io.EOF
		once("after the runtime's restart")
		stop()
		events.next <- ctx.Err()
	})
}
