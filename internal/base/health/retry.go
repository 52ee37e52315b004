package health

import (
	"context"
	"fmt"

	"rove/internal/base/observe"
)

// Retrying returns a Reporter for work that is tried again by itself.
func (cs *Conditions) Retrying(subject string) func(error) {
	report := cs.Reporter(Reconcile, subject)
	return func(err error) {
		if err != nil {
			err = fmt.Errorf("%s: %w", subject, err)
		}
		report(err)
	}
}

// Retry tries a step until it succeeds or ctx ends, and meanwhile shows its failure.
func (cs *Conditions) Retry(ctx context.Context, subject string, step func(context.Context) error) {
	report := cs.Retrying(subject)
	defer report(nil)
	_ = observe.Poll(ctx, func(ctx context.Context) error {
		err := step(ctx)
		report(err)
		return err
	})
}
