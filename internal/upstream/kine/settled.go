package kine

import (
	"cmp"
	"context"
	"slices"

	"github.com/k3s-io/kine/pkg/server"
)

// settled is a backend whose lists and watches have no holes.
//
// In MySQL and PostgreSQL, a write takes its revision first and commits later, so the newest row may be visible before
// an older one. kine's poll waits for the older, but its lists, and a watch's catching up, do not: a cache that starts
// from one never learns of that write. Here they read only as far as the poll has come.
type settled struct{ *following }

// settle returns the newest revision, once every write up to it has committed or been given up.
func (s settled) settle(ctx context.Context) (int64, error) {
	newest, err := s.newest(ctx)
	if err != nil {
		return 0, err
	}
	return newest, s.await(ctx, newest)
}

// List implements server.Backend.
func (s settled) List(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) (int64, []*server.KeyValue, error) {
	newest, err := s.settle(ctx)
	if err != nil {
		return 0, nil, err
	}
	_, items, err := s.Backend.List(ctx, key, end, limit, cmp.Or(revision, newest), keysOnly)
	return newest, items, err
}

// ListStream implements server.Backend.
func (s settled) ListStream(ctx context.Context, key, end string, limit, revision int64, keysOnly bool) server.ListResult {
	newest, err := s.settle(ctx)
	if err != nil {
		return server.ListResult{KVc: holding[*server.KeyValue](), Errorc: holding(err)}
	}
	list := s.Backend.ListStream(ctx, key, end, limit, cmp.Or(revision, newest), keysOnly)
	list.CurrentRevision = newest
	return list
}

// Watch implements server.Backend. The first batch of kine's own is the past, and the rest come from the poll.
func (s settled) Watch(ctx context.Context, revision int64) server.WatchResult {
	whole := s.polled.Get()
	watch := s.Backend.Watch(ctx, revision)
	if failed(watch) {
		return watch
	}
	past := <-watch.Eventc
	if revision == 0 || watch.CurrentRevision <= whole {
		watch.Eventc = s.relay(ctx, past, watch.Eventc)
		return watch
	}
	if _, err := s.settle(ctx); err != nil {
		return server.WatchResult{Eventc: holding[server.EventBatch](), Errorc: holding(err)}
	}
	brief, end := context.WithCancel(ctx)
	defer end()
	again := s.Backend.Watch(brief, revision)
	if failed(again) {
		return again
	}
	past.Events = slices.DeleteFunc((<-again.Eventc).Events, func(e *server.Event) bool { return e.KV.ModRevision > past.CurrentRev })
	watch.Eventc = s.relay(ctx, past, watch.Eventc)
	return watch
}

func failed(watch server.WatchResult) bool {
	return watch.CompactRevision != 0 || len(watch.Errorc) > 0
}

// relay passes on the past, and then each of the poll's batches once it is known that nothing before it was missed.
func (s settled) relay(ctx context.Context, past server.EventBatch, batches <-chan server.EventBatch) <-chan server.EventBatch {
	out := make(chan server.EventBatch, cap(batches))
	out <- past
	go func() {
		defer close(out)
		for batch := range batches {
			if s.await(ctx, batch.CurrentRev) != nil {
				return
			}
			select {
			case out <- batch:
			case <-ctx.Done():
				return
			}
		}
	}()
	return out
}

// holding returns a closed channel with these values in it.
func holding[T any](values ...T) <-chan T {
	ch := make(chan T, len(values))
	for _, v := range values {
		ch <- v
	}
	close(ch)
	return ch
}
