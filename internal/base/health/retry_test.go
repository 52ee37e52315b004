package health

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
)

func TestRetryShowsAFailureOnlyWhileItTries(t *testing.T) {
	for _, succeeds := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			var conditions Conditions
			var result observe.Value[error]
			result.Set(errors.New("the disk is full"))
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			done := make(chan struct{})
			go func() {
				conditions.Retry(ctx, "saving", func(context.Context) error { return result.Get() })
				close(done)
			}()
			time.Sleep(time.Minute)
			if c := conditions.List(); len(c) != 1 || c[0].Code != Reconcile || c[0].Subject != "saving" || c[0].Message != "saving: the disk is full" {
				t.Errorf("got %+v", c)
			}
			if succeeds {
				result.Set(nil)
			} else {
				stop()
			}
			<-done
			if c := conditions.List(); len(c) != 0 {
				t.Errorf("still shown: %+v", c)
			}
		})
	}
}
