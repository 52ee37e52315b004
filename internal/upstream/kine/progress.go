package kine

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"rove/internal/observe"
)

// following is a backend whose current revision keeps up with other servers' writes.
//
// kine caches that revision, and after a write of its own moves it on only if a poll happens to end there.
// Watches then report no progress until the next write, which an API server that is waiting for its caches
// never makes.
type following struct {
	server.Backend
	polled atomic.Int64
}

func follow(ctx context.Context, backend server.Backend) *following {
	f := &following{Backend: backend}
	go func() {
		for observe.Sleep(ctx, 100*time.Millisecond) {
			for batch := range backend.Watch(ctx, 0).Eventc {
				f.polled.Store(max(f.polled.Load(), batch.CurrentRev))
			}
		}
	}()
	return f
}

// CurrentRevision implements server.Backend.
func (f *following) CurrentRevision(ctx context.Context) (int64, error) {
	cached, err := f.Backend.CurrentRevision(ctx)
	return max(cached, f.polled.Load()), err
}
