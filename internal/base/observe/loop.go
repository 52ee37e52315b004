package observe

import (
	"context"
	"sync"
	"time"
)

// Loop is a reconciler: one step that makes the world agree with its declared inputs.
type Loop struct {
	Inputs []Source
	// Every, if set, also runs the step this often, for drift that nothing announces.
	Every time.Duration
	Step  func(context.Context) error
	// Report, if set, is told the result of each step.
	Report func(error)
}

// Run runs the step now, whenever an input changes, and again soon after it fails, until ctx ends.
func (l Loop) Run(ctx context.Context) {
	wake, cancel := Wake(l.Inputs...)
	defer cancel()
	retry := Backoff{Min: 100 * time.Millisecond, Max: 2 * time.Second}
	for {
		err := l.Step(ctx)
		if ctx.Err() != nil {
			return
		}
		if l.Report != nil {
			l.Report(err)
		}
		var again <-chan time.Time
		if err != nil {
			again = time.After(retry.Next())
		} else {
			retry.Reset()
			if l.Every > 0 {
				again = time.After(InStep(l.Every))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-again:
		}
	}
}

// InStep makes a wait of a second or more end on a whole second. Waking costs an idle process more than its steps do,
// and so it wakes once for all of them.
func InStep(wait time.Duration) time.Duration {
	if wait < time.Second {
		return wait
	}
	now := time.Now()
	return now.Add(wait).Round(time.Second).Sub(now)
}

// Until blocks until holds, which depends on the inputs alone, is true.
func Until(ctx context.Context, holds func() bool, inputs ...Source) error {
	wake, cancel := Wake(inputs...)
	defer cancel()
	for !holds() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-wake:
		}
	}
	return nil
}

// Follow runs work with get's value, which depends on the inputs alone. Whenever that changes, work is ended,
// waited for, and run again.
func Follow[T comparable](ctx context.Context, get func() T, work func(context.Context, T), inputs ...Source) {
	for ctx.Err() == nil {
		value := get()
		term, end := context.WithCancel(ctx)
		var wg sync.WaitGroup
		wg.Go(func() { work(term, value) })
		_ = Until(ctx, func() bool { return get() != value }, inputs...)
		end()
		wg.Wait()
	}
}

// Poll blocks until try succeeds, for things that announce nothing. It tries often at first, since
// start-up time is the sum of such waits.
func Poll(ctx context.Context, try func(context.Context) error) error {
	began := time.Now()
	for try(ctx) != nil {
		if !Sleep(ctx, min(50*time.Millisecond+time.Since(began)/50, time.Second)) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Backoff is a delay that doubles from Min to Max.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the next delay.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.Min), b.Max)
	return b.last
}

// Reset starts again from Min.
func (b *Backoff) Reset() { b.last = 0 }
