package kine

import (
	"context"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"rove/internal/base/observe"
)

// following is a backend whose current revision keeps up with other servers' writes.
//
// kine caches that revision, and after a write of its own moves it on only if a poll happens to end there.
// Watches then report no progress until the next write, which an API server that is waiting for its caches
// never makes.
type following struct {
	server.Backend
	// polled is how far kine's poll has come.
	polled observe.Value[int64]
}

func follow(ctx context.Context, backend server.Backend) *following {
	f := &following{Backend: backend}
	go func() {
		for observe.Sleep(ctx, 100*time.Millisecond) {
			f.keepUp(ctx)
		}
	}()
	return f
}

func (f *following) keepUp(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	batches := f.Backend.Watch(ctx, 0).Eventc
	// The poll may have passed this already, and then would not speak of it.
	newest, err := f.newest(ctx)
	if err != nil {
		return
	}
	f.polled.Set(max(f.polled.Get(), newest))
	for batch := range batches {
		f.polled.Set(max(f.polled.Get(), batch.CurrentRev))
	}
}

// newest asks the database for its last revision, by listing nothing. A list also wakes the poll.
func (f *following) newest(ctx context.Context) (int64, error) {
	revision, _, err := f.List(ctx, "/nothing/", "/nothing0", 1, 0, true)
	return revision, err
}

// CurrentRevision implements server.Backend.
func (f *following) CurrentRevision(ctx context.Context) (int64, error) {
	cached, err := f.Backend.CurrentRevision(ctx)
	return max(cached, f.polled.Get()), err
}
