package observe

import (
	"context"
	"errors"
	"iter"
)

// Workers keeps one worker for each key of a set that changes. It maps a key to what ends its worker.
type Workers[K comparable] map[K]context.CancelFunc

// Keep ends the workers whose keys are not wanted, and calls start for each wanted key that has none. The worker
// lasts as long as the context that start is given. If start fails, the next call tries again.
func (w Workers[K]) Keep(ctx context.Context, wanted iter.Seq[K], start func(context.Context, K) error) error {
	keys := map[K]bool{}
	for key := range wanted {
		keys[key] = true
	}
	for key, stop := range w {
		if !keys[key] {
			stop()
			delete(w, key)
		}
	}
	var errs []error
	for key := range keys {
		if w[key] != nil {
			continue
		}
		life, stop := context.WithCancel(ctx)
		if err := start(life, key); err != nil {
			stop()
			errs = append(errs, err)
			continue
		}
		w[key] = stop
	}
	return errors.Join(errs...)
}
