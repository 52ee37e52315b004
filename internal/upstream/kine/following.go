package kine

import (
	"context"
	"errors"
	"time"

	"github.com/k3s-io/kine/pkg/server"

	"rove/internal/base/observe"
)

// errLeftBehind ends kine. Once it has started afresh, a watch that resumes is told that its revision was compacted,
// and its client lists again.
var errLeftBehind = errors.New("the database was compacted while this server was cut off from it; starting afresh, so that caches are filled again")

// checkEvery is how often the database is asked whether it still has what the poll has yet to read.
const checkEvery = 5 * time.Second

// following is a backend that knows how far kine's poll has come, and whether it has missed anything.
//
// kine caches the current revision, and after a write of its own moves it on only if a poll happens to end there.
// Watches then report no progress until the next write, which an API server that is waiting for its caches
// never makes.
//
// Its poll also takes rows that a compaction has removed for writes that were given up, and goes on after them. The
// deletions among those would reach no watch.
type following struct {
	server.Backend
	// polled is the revision up to which the poll has read everything.
	polled observe.Value[int64]
	stop   context.CancelCauseFunc
}

// follow calls stop with errLeftBehind if the poll can no longer catch up.
func follow(ctx context.Context, backend server.Backend, stop context.CancelCauseFunc) *following {
	f := &following{Backend: backend, stop: stop}
	go func() {
		for observe.Sleep(ctx, 100*time.Millisecond) {
			f.keepUp(ctx)
		}
	}()
	// The poll says nothing while it crosses a gap, one row at a time, which after a long outage would take hours.
	go func() {
		for observe.Sleep(ctx, checkEvery) {
			_ = f.checkHistory(ctx)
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
	f.advance(ctx, server.EventBatch{CurrentRev: newest})
	for batch := range batches {
		f.advance(ctx, batch)
	}
}

// advance moves polled past a batch. If that lacks a revision, it first makes sure that no compaction took it.
func (f *following) advance(ctx context.Context, batch server.EventBatch) {
	polled := f.polled.Get()
	hasGap := batch.CurrentRev-polled > int64(len(batch.After(polled).Events))
	if hasGap && observe.Poll(ctx, f.checkHistory) != nil {
		return
	}
	f.polled.Set(max(polled, batch.CurrentRev))
}

// checkHistory returns nil if the database has every revision after polled, and stops kine if it has not.
func (f *following) checkHistory(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkEvery)
	defer cancel()
	_, err := f.listNothing(ctx, f.polled.Get())
	if errors.Is(err, server.ErrCompacted) {
		f.stop(errLeftBehind)
	}
	return err
}

// newest asks the database for its last revision. That also wakes the poll.
func (f *following) newest(ctx context.Context) (int64, error) { return f.listNothing(ctx, 0) }

func (f *following) listNothing(ctx context.Context, revision int64) (newest int64, err error) {
	newest, _, err = f.List(ctx, "/nothing/", "/nothing0", 1, revision, true)
	return newest, err
}

// await returns once the poll has read everything up to a revision.
func (f *following) await(ctx context.Context, revision int64) error {
	return observe.Until(ctx, func() bool { return f.polled.Get() >= revision }, &f.polled)
}

// CurrentRevision implements server.Backend.
func (f *following) CurrentRevision(ctx context.Context) (int64, error) {
	cached, err := f.Backend.CurrentRevision(ctx)
	return max(cached, f.polled.Get()), err
}
